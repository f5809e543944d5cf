"""Lay the cases of each operation out as steps x faults."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from poolproof.history.result import CaseResult, Result
from poolproof.report import digest

_WORST_FIRST = ["fail", "inconclusive", "warning", "pass", "skipped"]


class Cell(NamedTuple):
    state: str  # a case's verdict, or "warning"
    case: CaseResult
    finding: int | None  # the number of the finding that explains it


@dataclass
class Grid:
    operation: str
    steps: dict[str, str] = field(default_factory=dict)  # name -> statement, in the order run
    faults: dict[str, list[str]] = field(default_factory=dict)  # scenario -> columns
    cells: dict[tuple[str, str, str], Cell] = field(default_factory=dict)
    others: list[Cell] = field(default_factory=list)  # no step, or more than one fault

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(cell.state for cell in [*self.cells.values(), *self.others])
        return {state: counts[state] for state in _WORST_FIRST if counts[state]}


def grids(result: Result) -> list[Grid]:
    """One grid per operation, the worst first."""
    explained: dict[str, tuple[int, str]] = {}
    for number, finding in enumerate(digest.ranked(result), 1):
        for case_id in finding.cases:
            explained.setdefault(case_id, (number, finding.severity))
    found = {
        covered.operation: Grid(covered.operation, {s.name: s.text for s in covered.steps})
        for covered in result.coverage
    }
    columns: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for case in result.cases:
        cell = _cell(case, *explained.get(case.id, (None, None)))
        scenario, operation, step, fault = [*case.id.split("/", 3), "-", "-", "-"][:4]
        grid = found.get(operation) or found.setdefault(operation, Grid(operation))
        has_no_cell = step == "-" or "+" in step + fault or result.command != "run"
        if has_no_cell or (step, scenario, fault) in grid.cells:
            grid.others.append(cell)
        else:
            grid.steps.setdefault(step, "")
            grid.cells[step, scenario, fault] = cell
            columns[operation][scenario][fault] = None
    for operation, grid in found.items():
        grid.faults = {scenario: list(faults) for scenario, faults in columns[operation].items()}
        grid.others.sort(key=lambda cell: _WORST_FIRST.index(cell.state))
    return sorted(found.values(), key=lambda g: _WORST_FIRST.index(next(iter(g.counts), "skipped")))


def _cell(case: CaseResult, finding: int | None, severity: str | None) -> Cell:
    if severity == "error":
        return Cell("fail", case, finding)
    if severity == "warning" and case.verdict in ("pass", "fail"):
        return Cell("warning", case, finding)
    return Cell(case.verdict, case, finding)
