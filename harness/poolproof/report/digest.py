"""What every format says about a result, worded once."""

from collections import Counter, defaultdict
from typing import NamedTuple

from poolproof.durations import format_duration
from poolproof.history.findings import Finding
from poolproof.history.result import Result
from poolproof.report.text import plural


class Unjudged(NamedTuple):
    verdict: str
    reason: str
    cases: list[str]


def ranked(result: Result) -> list[Finding]:
    """Errors, then warnings, then accepted findings."""
    return sorted(result.findings, key=lambda f: (f.severity != "error", f.accepted is not None))


def standing(finding: Finding) -> str:
    return finding.severity if finding.accepted is None else "accepted"


def title(finding: Finding) -> str:
    return f"{finding.kind} in {finding.operation}" if finding.operation else finding.kind


def facts(finding: Finding) -> list[tuple[str, str]]:
    """Where a finding was seen, as labelled lines."""
    others = len(finding.cases) - 1
    shared = f" (and {plural(others, 'other case')} with this cause)" if others > 0 else ""
    labelled = [
        ("statement", finding.statement or finding.step),
        ("fault", finding.fault),
        ("case", finding.cases[0] + shared if finding.cases else None),
        ("accepted", finding.accepted),
    ]
    return [(label, text) for label, text in labelled if text and text != "-"]


def unjudged(result: Result) -> list[Unjudged]:
    """The inconclusive cases, then the skipped ones, grouped by reason."""
    groups = defaultdict(list)
    for case in result.cases:
        if case.verdict in ("inconclusive", "skipped"):
            groups[case.verdict, case.reason or "no reason was recorded"].append(case.id)
    order = sorted(groups, key=lambda key: (key[0], -len(groups[key])))
    return [Unjudged(*key, groups[key]) for key in order]


def problems(result: Result) -> list[str]:
    nothing_ran = all(case.verdict == "skipped" for case in result.cases)
    if nothing_ran and not result.problems and result.verdict == "inconclusive":
        return ["no case ran, so nothing was shown"]
    return result.problems


def coverage(result: Result) -> str | None:
    steps = [step for operation in result.coverage for step in operation.steps]
    if not steps and not result.background:
        return None
    faulted = sum(step.faulted for step in steps)
    return (
        f"{plural(len(steps), 'step')} recorded in {plural(len(result.coverage), 'operation')}: "
        f"{faulted} faulted, {len(steps) - faulted} skipped; "
        f"{plural(len(result.background), 'statement')} taken as background"
    )


def tally(result: Result) -> str:
    """Such as: 1 error, 2 warnings; 180 cases (176 passed, 4 failed) in 4.2 s."""
    standings = Counter(standing(finding) for finding in ranked(result))
    found = ", ".join(
        plural(count, "accepted finding" if name == "accepted" else name)
        for name, count in standings.items()
    )
    verdicts = Counter(case.verdict for case in result.cases)
    words = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive"}
    counts = ", ".join(
        f"{verdicts[verdict]:,} {words.get(verdict, verdict)}"
        for verdict in ("pass", "fail", "inconclusive", "skipped")
        if verdicts[verdict]
    )
    cases = plural(len(result.cases), "check" if result.command == "probe" else "case")
    parts = [
        f"diagnosis: {result.diagnosis}" if result.diagnosis else "",
        found or "no findings",
        f"{cases}{f' ({counts})' if counts else ''} in {format_duration(result.seconds)}",
        f"shard {result.shard}" if result.shard else "",
    ]
    return "; ".join(filter(None, parts))


def details(finding: Finding) -> list[tuple[str, str]]:
    """All of a finding below its summary, for the plain-text formats."""
    return [
        *facts(finding),
        *(("seen", line) for line in finding.evidence),
        *(("log", f"| {line}") for entry in finding.log for line in entry.split("\n")),
        *([("fix", finding.fix)] if finding.fix else []),
        *([("replay", finding.replay)] if finding.replay else []),
    ]
