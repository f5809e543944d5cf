"""Preflight, record, plan, run, confirm. Scenario scripts use it through `poolproof.api`."""
