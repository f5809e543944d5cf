"""Put the shards of a run back together."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from poolproof.errors import SetupError
from poolproof.history.findings import Finding
from poolproof.history.result import CaseResult, Coverage, Result, StepCoverage
from poolproof.report.causes import cause

_TELLING_FIRST = ["fail", "inconclusive", "pass", "skipped"]


def merge(runs: list[tuple[Path, Result]]) -> Result:
    """A whole run is returned as it is. A missing shard makes the result inconclusive."""
    if len(runs) == 1 and runs[0][1].shard is None:
        return runs[0][1]
    by_number, total = _numbered(runs)
    shards = [by_number[number] for number in sorted(by_number)]
    missing = [f"{number}/{total}" for number in range(1, total + 1) if number not in by_number]
    problems = _distinct(problem for shard in shards for problem in shard.problems)
    if missing:
        problems.append(f"no report was given for shard {', '.join(missing)}")
    return Result(
        command=shards[0].command,
        subject=shards[0].subject,
        started=min(shard.started for shard in shards),
        seconds=max(shard.seconds for shard in shards),
        stack="; ".join(_distinct(shard.stack for shard in shards)),
        cases=_cases(shards),
        findings=_findings(shards),
        coverage=_coverage(shards),
        background=_distinct(text for shard in shards for text in shard.background),
        notes=[
            f"merged from {len(shards)} of {total} shards",
            *_distinct(note for shard in shards for note in shard.notes),
        ],
        problems=problems,
        tables=_distinct(table for shard in shards for table in shard.tables),
        charts=_distinct(chart for shard in shards for chart in shard.charts),
        measures={name: value for shard in shards for name, value in shard.measures.items()},
    )


def _numbered(runs: list[tuple[Path, Result]]) -> tuple[dict[int, Result], int]:
    first_path, first = runs[0]
    paths: dict[int, Path] = {}
    shards, total = {}, 0
    for path, run in runs:
        label = re.fullmatch(r"(\d{1,4})/(\d{1,4})", run.shard or "")
        if not label or not 1 <= int(label[1]) <= int(label[2]):
            raise SetupError(
                f"{path} is not a shard, so it cannot be merged; "
                "to compare two runs, write: poolproof report NEW --against OLD"
            )
        number, total = int(label[1]), total or int(label[2])
        if (int(label[2]), run.command, run.subject) != (total, first.command, first.subject):
            raise SetupError(
                f"{path} (shard {run.shard} of {run.subject}) and {first_path} "
                f"(shard {first.shard} of {first.subject}) are not parts of one run"
            )
        if number in paths:
            raise SetupError(f"shard {run.shard} is given twice: {paths[number]} and {path}")
        paths[number], shards[number] = path, run
    return shards, total


def _distinct[T](items: Iterable[T]) -> list[T]:
    kept: list[T] = []
    for item in items:
        if item not in kept:
            kept.append(item)
    return kept


def _cases(shards: list[Result]) -> list[CaseResult]:
    """A case that several shards list counts once, with its most telling verdict."""
    cases: dict[str, CaseResult] = {}
    for case in (case for shard in shards for case in shard.cases):
        rivals = (cases.get(case.id, case), case)
        cases[case.id] = min(rivals, key=lambda rival: _TELLING_FIRST.index(rival.verdict))
    return list(cases.values())


def _findings(shards: list[Result]) -> list[Finding]:
    findings: dict[object, Finding] = {}
    for finding in (finding for shard in shards for finding in shard.findings):
        key = cause(finding), finding.severity, finding.accepted
        known = findings.get(key, finding)
        findings[key] = replace(known, cases=list(dict.fromkeys(known.cases + finding.cases)))
    return list(findings.values())


def _coverage(shards: list[Result]) -> list[Coverage]:
    operations: dict[str, dict[str, StepCoverage]] = {}
    for covered in (covered for shard in shards for covered in shard.coverage):
        steps = operations.setdefault(covered.operation, {})
        for step in covered.steps:
            if step.faulted or step.name not in steps:
                steps[step.name] = step
    return [Coverage(name, list(steps.values())) for name, steps in operations.items()]
