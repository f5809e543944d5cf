"""From a case's verdict to a test's outcome."""

import warnings
from collections.abc import Sequence

import pytest

from poolproof.history.findings import Finding
from poolproof.history.result import CaseResult
from poolproof.pytest_plugin import PoolproofWarning
from poolproof.report import digest
from poolproof.report.junit import describe
from poolproof.report.text import console_lines

MOOT = "this fault does not apply to the service"


def complaints(case: CaseResult, findings: Sequence[Finding], problems: Sequence[str]) -> str:
    """Why the test fails. Empty if it does not."""
    texts = [describe(found, case.id) for found in findings if found.severity == "error"]
    if case.verdict == "inconclusive" or (case.verdict == "fail" and not texts):
        texts.append(f"inconclusive: {case.reason or 'the run ended before this was confirmed'}")
    texts += [f"inconclusive: {problem}" for problem in problems]
    return _shown("\n\n".join(texts))


def conclude(case: CaseResult, findings: Sequence[Finding], problems: Sequence[str]) -> None:
    __tracebackhide__ = True
    if text := complaints(case, findings, problems):
        pytest.fail(text, pytrace=False)
    for found in findings:
        if found.cases[:1] == [case.id]:
            text = f"{digest.title(found)}: {found.summary}. {found.accepted or found.fix}"
            warnings.warn_explicit(_shown(text), PoolproofWarning, case.id, 0)
    if case.verdict == "skipped":
        pytest.skip(_shown(case.reason or MOOT))


def _shown(text: str) -> str:
    return "\n".join(console_lines(text))
