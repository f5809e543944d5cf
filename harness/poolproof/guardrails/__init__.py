"""The experiments of the guardrails scenario."""
