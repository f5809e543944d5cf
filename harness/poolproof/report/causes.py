"""Recognise one cause in the findings of two runs."""

import re

from poolproof.history.findings import Finding

_FIGURE = re.compile(r"\d[\d.,]*(?: ?m?s\b)?")


def cause(finding: Finding) -> tuple[str, str | None, str]:
    """Pids, ages and counts differ from run to run, so they are no part of it."""
    return finding.kind, finding.operation, _FIGURE.sub("#", finding.summary)


def same_cause(one: Finding, other: Finding) -> bool:
    if cause(one) == cause(other):
        return True
    # The wording follows a finding's first case. Warnings differ in wording alone: one case
    # can show several guardrails to be missing.
    return (
        (one.kind, one.operation) == (other.kind, other.operation)
        and (one.severity == "error" or one.accepted is not None)
        and not set(one.cases).isdisjoint(other.cases)
    )
