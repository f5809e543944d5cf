"""Whether anybody waits for the pool. The server cannot tell: the queue is in the service."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from poolproof.durations import format_duration
from poolproof.live.lasting import lasts, share
from poolproof.live.samples import Visit, Window

_TURNED_AWAY = (429, 503)
_TICK = 0.1


@dataclass
class Waiting:
    measured: bool = False  # some source would have shown it
    queue_seen: bool = False  # the pool, or PgBouncer, itself reports a queue
    bystander_delayed: bool = False
    bystander_failing: bool = False
    bystander_served: bool = False  # so the pool behind it is not wholly stuck
    bystander_wait: float | None = None  # the median, by time
    evidence: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def queued(self) -> bool:
        return self.queue_seen or self.bystander_delayed

    @property
    def somebody(self) -> bool:
        return self.queued or self.bystander_failing

    @property
    def nobody(self) -> bool:
        return self.measured and not self.somebody


def judge_waiting(window: Window, limit: float, lasting: float) -> Waiting:
    waiting = Waiting()
    if window.visits:
        _judge_bystander(waiting, window, limit, lasting)
    _judge_metrics(waiting, window, lasting)
    if window.queues:
        waiting.measured = True
        if lasts([(at, queue.longest > limit) for at, queue in window.queues], lasting):
            clients, longest = map(max, zip(*(queue for _, queue in window.queues), strict=True))
            waiting.queue_seen = True
            waiting.evidence.append(
                f"PgBouncer had up to {clients} clients waiting, for up to "
                f"{format_duration(longest)}"
            )
    return waiting


def _judge_bystander(waiting: Waiting, window: Window, limit: float, lasting: float) -> None:
    visits = window.visits
    starts = [visit.start for visit in visits]
    # Weigh by time, not by request: one that hangs stands for all that were not sent meanwhile.
    ticks = [tick * _TICK for tick in range(int(window.seconds / _TICK))]
    current = [(at, visits[max(0, bisect_right(starts, at) - 1)]) for at in ticks]

    def lasted(test: Callable[[Visit], bool]) -> bool:
        return lasts([(at, test(visit)) for at, visit in current], lasting)

    def unusable(visit: Visit) -> bool:
        return bool(visit.error) or (
            visit.status is not None and 300 <= visit.status < 500 and visit.status != 429
        )

    if lasted(unusable):
        last = next(visit for visit in reversed(visits) if unusable(visit))
        waiting.problems.append(
            f"The bystander URL gave {last.error or f'status {last.status}'}. Point --url at a "
            "GET that uses the database and answers 2xx; credentials go in [probe.headers]."
        )
        return
    if not any(visit.status or visit.seconds > limit for visit in visits):
        waiting.problems.append("The bystander never answered. Make --for longer than pool_wait.")
        return
    waiting.measured = True
    waiting.bystander_wait = median(visit.seconds for _, visit in current)
    waiting.bystander_delayed = lasted(lambda v: v.seconds > limit or v.status in _TURNED_AWAY)
    waiting.bystander_failing = lasted(lambda v: not v.served or v.seconds > limit)
    waiting.bystander_served = any(v.served and v.end > window.seconds / 4 for v in visits)
    if waiting.bystander_failing:
        failures = sorted({str(v.status or v.error or "no reply") for v in visits if not v.served})
        waiting.evidence.append(
            f"the bystander took {format_duration(waiting.bystander_wait)} at the "
            f"median (limit {format_duration(limit)}), and {sum(v.served for v in visits)} of "
            f"{len(visits)} requests succeeded" + (f" ({', '.join(failures)})" if failures else "")
        )


def _judge_metrics(waiting: Waiting, window: Window, lasting: float) -> None:
    pending = [(at, pool.pending) for at, pool in window.scrapes if pool.pending is not None]
    timeouts = [(at, pool.timeouts) for at, pool in window.scrapes if pool.timeouts is not None]
    waiting.measured |= bool(pending)
    if lasts([(at, count > 0) for at, count in pending], lasting):
        waiting.queue_seen = True
        waiting.evidence.append(
            f"the pool reported up to {max(count for _, count in pending):.0f} waiting requests, "
            f"in {share([count > 0 for _, count in pending]):.0%} of scrapes"
        )
    rises = [(at, max(0, after - before)) for (_, before), (at, after) in pairwise(timeouts)]
    if lasts([(at, rise > 0) for at, rise in rises], lasting):
        waiting.queue_seen = True
        waiting.evidence.append(f"{sum(rise for _, rise in rises):.0f} checkouts timed out")
