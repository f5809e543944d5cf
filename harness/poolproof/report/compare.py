"""What changed between two runs: findings new and fixed, and what got slower."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from poolproof.durations import format_duration
from poolproof.errors import SetupError
from poolproof.history.findings import Finding
from poolproof.history.result import Result, Table
from poolproof.report import digest
from poolproof.report.causes import cause
from poolproof.report.text import plural

# Both must be exceeded: most cases take milliseconds, and double on a busy machine.
SLOWER_BY_FACTOR = 2.0
SLOWER_BY_SECONDS = 0.5
WAIT_SLOWER_BY_SECONDS = 0.025
_WAIT = re.compile(r"(?:wait|latency|\bp\d\d).*seconds$")
CHANGES = ("new", "not checked", "slower", "fixed", "remains")
_TITLE = "Changes since the earlier run"


class Change(NamedTuple):
    change: str
    what: str
    detail: str


def compare(result: Result, earlier: Result) -> Result:
    """Return the result with its changes added as a table, a note and measures."""
    if result.command != earlier.command:
        raise SetupError(
            f"a report of `poolproof {result.command}` cannot be compared with "
            f"one of `poolproof {earlier.command}`"
        )
    changes = [*_present(result, earlier), *_slower(result, earlier)]
    problems = list(result.problems)
    for finding in digest.ranked(earlier):
        if any(cause(finding) == cause(current) for current in result.findings):
            continue
        doubt = _doubt(finding, result, earlier)
        change = "not checked" if doubt else "fixed"
        changes.append(Change(change, digest.title(finding), doubt or finding.summary))
        if doubt and finding.severity == "error":
            problems.append(f"{digest.title(finding)} is not known to be fixed: {doubt}")
    changes.sort(key=lambda change: CHANGES.index(change.change))
    counts = Counter(change.change for change in changes)
    tally = ", ".join(f"{count} {change}" for change, count in counts.items()) or "none"
    tables = (
        [Table(_TITLE, list(Change._fields), [list(row) for row in changes])] if changes else []
    )
    return replace(
        result,
        tables=tables + [table for table in result.tables if table.title != _TITLE],
        notes=[
            *(note for note in result.notes if not note.startswith(_TITLE)),
            f"{_TITLE}: {tally}",
        ],
        problems=list(dict.fromkeys(problems)),
        measures={**result.measures, "changes": [change._asdict() for change in changes]},
    )


def _present(result: Result, earlier: Result) -> Iterator[Change]:
    for finding in digest.ranked(result):
        before = [old for old in earlier.findings if cause(old) == cause(finding)]
        added = set(finding.cases).difference(*(old.cases for old in before))
        spread = f" (in {plural(len(added), 'more case')})" if before and added else ""
        change = "remains" if before else "new"
        yield Change(change, digest.title(finding), finding.summary + spread)


def _doubt(finding: Finding, result: Result, earlier: Result) -> str | None:
    """Why the absence of an earlier finding shows nothing, if it does not."""
    verdicts = {case.id: case.verdict for case in result.cases}
    needed = finding.cases or [case.id for case in earlier.cases if case.verdict != "skipped"]
    for case_id in needed:
        match verdicts.get(case_id):
            case None | "skipped":
                return f"{case_id} did not run"
            case "inconclusive":
                return f"{case_id} was inconclusive"
            case "fail" if finding.cases and finding.severity == "error":
                return f"{case_id} fails in another way, which may hide it"
    return None


def _slower(result: Result, earlier: Result) -> Iterator[Change]:
    before = {name: seconds for name, seconds, _ in _times(earlier)}
    for name, seconds, margin in _times(result):
        old = before.get(name)
        if old is not None and seconds > max(old * SLOWER_BY_FACTOR, old + margin):
            yield Change("slower", name, f"{format_duration(seconds)}, from {format_duration(old)}")


def _times(result: Result) -> Iterator[tuple[str, float, float]]:
    """Each name, its seconds, and the growth that is still noise."""
    for case in result.cases:
        if case.verdict == "pass":
            yield case.id, case.seconds, SLOWER_BY_SECONDS
    for name, value in _leaves(result.measures):
        if _WAIT.search(name) and isinstance(value, int | float):
            yield name, value, WAIT_SLOWER_BY_SECONDS


def _leaves(measures: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in measures.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
