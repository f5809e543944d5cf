"""The outcome of a command: what report.json holds, and what every report is drawn from."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from poolproof.history.findings import Finding

FORMAT = 1
Verdict = Literal["pass", "fail", "inconclusive"]
CaseVerdict = Literal["pass", "fail", "inconclusive", "skipped"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


@dataclass
class CaseResult:
    id: str  # scenario/operation/step/fault
    verdict: CaseVerdict
    seconds: float = 0.0
    reason: str | None = None  # why it was skipped or inconclusive


@dataclass
class StepCoverage:
    name: str
    text: str  # the statement with literals removed, or the provider call
    faulted: bool = False


@dataclass
class Coverage:
    operation: str
    steps: list[StepCoverage] = field(default_factory=list)


@dataclass
class Chart:
    """Lines over a shared x axis. None is a gap. Bands label ranges of x, such as phases."""

    title: str
    unit: str
    x: list[float]
    series: dict[str, list[float | None]]
    x_label: str = "seconds"
    limit: float | None = None
    bands: list[tuple[str, float, float]] = field(default_factory=list)


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]


@dataclass
class Result:
    command: Literal["run", "load", "probe"] = "run"
    subject: str = ""  # the config file, or the probed database without its password
    started: str = ""  # ISO 8601
    seconds: float = 0.0
    stack: str = ""
    shard: str | None = None  # "2/4"
    cases: list[CaseResult] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    background: list[str] = field(default_factory=list)  # statements that no request caused
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why the whole is inconclusive
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    measures: dict[str, Any] = field(default_factory=dict)  # figures for programs to read
    diagnosis: str | None = None  # probe only

    @property
    def verdict(self) -> Verdict:
        if any(found.severity == "error" for found in self.findings):
            return "fail"
        verdicts = {case.verdict for case in self.cases} - {"skipped"}
        if self.problems or not verdicts or "inconclusive" in verdicts:
            return "inconclusive"
        return "pass"


class Progress(Protocol):
    """Hears of a run as it goes."""

    def note(self, text: str) -> None: ...

    def planned(self, total: int) -> None:
        """The number of cases expected. It is told again when it changes."""

    def finished(self, case: CaseResult) -> None: ...

    def found(self, finding: Finding) -> None:
        """A new cause was seen. It may yet fail to be confirmed."""
