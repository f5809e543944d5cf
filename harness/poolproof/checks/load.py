"""Did the bystander keep its pace under load, and can the measurement be believed?"""

from dataclasses import dataclass, field, replace
from typing import Literal

from poolproof.durations import format_duration
from poolproof.history.findings import Finding, finding

FAILURES_ALLOWED = 0.05  # of the bystanders: what a p95 leaves out
OPERATIONS_ALLOWED = 0.01  # to fail, at a rate that the service is said to carry
BUSY_CORE = 0.9
# What a correct service keeps during a fault: its pace, only a bound on waiting, or nothing.
Promise = Literal["pace", "bound", "nothing"]


@dataclass(frozen=True)
class Reading:
    """One phase. Times are in seconds, counted from when each request was due."""

    name: str
    rate: float = 0.0  # operations a second
    operations: int = 0
    operations_failed: int = 0
    bystanders: int = 0
    bystanders_failed: int = 0
    failure: str = ""  # the commonest, such as "status 503"
    wait: float = 0.0  # the bystander's pool wait; this and the next four are p95
    latency: float = 0.0
    health: float = 0.0
    generator_lag: float = 0.0
    harness_lag: float = 0.0
    harness_cpu: float = 0.0  # of one core
    longest_wait: float = 0.0
    unsent: int = 0  # the generator had too many in flight already
    pause: float = 0.0  # the longest that a connection was held with nothing running on it
    pause_after: str = ""

    @property
    def turned_away(self) -> bool:
        return self.bystanders_failed > FAILURES_ALLOWED * self.bystanders


@dataclass(frozen=True)
class Bounds:
    pool_wait: float
    reject_after: float
    allowance: float = 0.0  # for queueing behind requests that are slow by themselves

    @property
    def wait(self) -> float:
        return self.pool_wait + self.allowance

    @property
    def noise(self) -> float:
        return self.pool_wait / 2 + self.allowance


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    doubt: str | None = None  # why there can be no verdict
    explained: bool = False  # the tap saw the cause, so a second look is not needed


def bottleneck(reading: Reading, bounds: Bounds) -> str | None:
    """Why the figures would be ours and not the service's."""
    for who, lag in (("load generator", reading.generator_lag), ("harness", reading.harness_lag)):
        if lag > bounds.pool_wait / 2:
            return f"the {who} was the bottleneck: it ran {format_duration(lag)} late at p95"
    if reading.harness_cpu > BUSY_CORE:
        return "the harness was the bottleneck: its database tap used a whole core"
    if reading.unsent:
        return f"the load generator was the bottleneck: {reading.unsent} requests were never sent"
    return None


def keeps_pace(reading: Reading, bounds: Bounds) -> bool:
    return bool(reading.bystanders) and not reading.turned_away and reading.wait <= bounds.wait


def meets_limits(reading: Reading, bounds: Bounds) -> bool:
    """Whether the service carried the rate."""
    served = reading.operations_failed <= OPERATIONS_ALLOWED * reading.operations
    return bool(reading.operations) and served and keeps_pace(reading, bounds)


def judge_steady(reading: Reading, bounds: Bounds, rate_is_given: bool) -> Judgement:
    """With no fault, only a rate that the user asked for can be held against the service."""
    if doubt := bottleneck(reading, bounds) or _empty(reading):
        return Judgement(doubt=doubt)
    if reading.operations_failed == reading.operations and keeps_pace(reading, bounds):
        return Judgement(doubt=f"with no fault, every operation failed ({reading.failure})")
    if keeps_pace(reading, bounds):
        return Judgement()
    if rate_is_given and reading.wait > bounds.wait and reading.health <= bounds.noise:
        summary = f"the pool cannot carry {reading.rate:.0f} operations a second"
        return Judgement([finding("pool-wait", summary, *_evidence(reading, bounds))])
    return Judgement(doubt=_unwell(reading, bounds))


def judge_fault(control: Reading, faulted: Reading, bounds: Bounds, promise: Promise) -> Judgement:
    if doubt := bottleneck(control, bounds) or _empty(control) or _empty(faulted):
        return Judgement(doubt=doubt)
    if control.turned_away or control.wait > bounds.noise:
        return Judgement(doubt=_unwell(control, bounds))
    if promise == "nothing":
        return Judgement()
    if doubt := bottleneck(faulted, bounds):
        return Judgement(doubt=doubt)
    compared = f"in the control, with no fault, it was {format_duration(control.wait)}"
    if held := faulted.pause > control.pause + bounds.pool_wait:
        # With the cause in sight, only the queueing that the control showed is allowed for.
        bounds = replace(bounds, allowance=min(bounds.allowance, control.wait))
    stalled = faulted.health - control.health > bounds.wait
    slowed = faulted.latency - control.latency > bounds.wait
    if promise == "bound" and faulted.longest_wait > bounds.reject_after + bounds.wait:
        evidence = (
            f"during {faulted.name} a bystander waited {format_duration(faulted.longest_wait)}"
            f" (limit {format_duration(bounds.reject_after)})"
        )
        return Judgement([finding("unbounded-wait", "requests queue without limit", evidence)])
    # Bystanders that wait for the pool can use up the workers too, so `held` outranks `stalled`.
    if promise == "pace" and (slowed or not keeps_pace(faulted, bounds)) and (held or not stalled):
        summary = f"unrelated requests wait for the pool during {faulted.name}"
        wait, *more = _evidence(faulted, bounds)
        return Judgement([finding("pool-wait", summary, wait, compared, *more)], explained=held)
    if stalled:
        evidence = (
            f"during {faulted.name} it took {format_duration(faulted.health)} at p95,"
            f" against {format_duration(control.health)} in the control"
        )
        summary = "under load a route that runs no SQL stalls too"
        return Judgement([finding("blocked-worker", summary, evidence)])
    return Judgement()


def judge_recovery(last: Reading, fault: str, after: float, bounds: Bounds) -> Judgement:
    """`last` is the first stretch after the fault to keep pace, or else the last one tried."""
    if keeps_pace(last, bounds):
        return Judgement()
    if doubt := bottleneck(last, bounds) or _empty(last):
        return Judgement(doubt=doubt)
    summary = f"the queue does not drain after {fault}"
    when = f"{format_duration(after)} after the fault had ended, at the usual rate:"
    found = finding("pool-wait", summary, when, *_evidence(last, bounds))
    return Judgement([found], explained=True)


def _empty(reading: Reading) -> str | None:
    if not reading.bystanders:
        return f"no bystander was sent during {reading.name}"
    return None if reading.operations else f"no operation was sent during {reading.name}"


def _unwell(reading: Reading, bounds: Bounds) -> str:
    start = f"with no fault and {reading.rate:.0f} operations a second"
    if reading.turned_away:
        failed = f"{reading.bystanders_failed} of {reading.bystanders} bystanders failed"
        return f"{start}, {failed} ({reading.failure})"
    return (
        f"{start}, the bystander already waited {format_duration(reading.wait)} at p95"
        f" (limit {format_duration(bounds.wait)}): the machine is busy or the rate too high"
    )


def _evidence(reading: Reading, bounds: Bounds) -> list[str]:
    lines = [
        f"the pool wait of {reading.bystanders} bystanders was {format_duration(reading.wait)}"
        f" at p95 (limit {format_duration(bounds.wait)})",
        f"they took {format_duration(reading.latency)} in all at p95, and a route with no SQL"
        f" {format_duration(reading.health)}",
    ]
    if reading.bystanders_failed:
        lines.append(f"{reading.bystanders_failed} of them failed ({reading.failure})")
    if reading.pause > bounds.wait:
        lines.append(
            f"a connection was held idle for {format_duration(reading.pause)}"
            f" after: {reading.pause_after}"
        )
    return lines
