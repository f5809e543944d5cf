"""The window in numbers: measures for programs, and tables and charts for people."""

from collections import Counter
from collections.abc import Iterable
from statistics import median
from typing import Any

from poolproof.durations import format_duration
from poolproof.history.result import Chart, Table
from poolproof.live.diagnose import Diagnosis
from poolproof.live.pools import PAUSED
from poolproof.live.samples import Sample, Session, Window

_ACTIVITIES = {
    "idle": "idle",
    "running": "running",
    "locked": "waiting for a lock",
    "open": "idle in transaction",
    "aborted": "aborted",
}
_POOLS_SHOWN = 20


def _sessions(window: Window, diagnosis: Diagnosis) -> list[tuple[Sample, list[Session]]]:
    return [
        (sample, [session for pool in diagnosis.pools for session in pool.views[index][1]])
        for index, sample in enumerate(window.samples)
    ]


def _oldest(sample: Sample, sessions: Iterable[Session]) -> float:
    busy = [session for session in sessions if session.activity != "idle"]
    return max((sample.age(s.transaction or s.since) for s in busy), default=0.0)


def measures(window: Window, diagnosis: Diagnosis) -> dict[str, Any]:
    """A figure that was not measured is absent, rather than zero."""
    found: dict[str, Any] = {"samples": len(window.samples)}
    if window.samples:
        found["free_connections"] = min(sample.allowances[0].free for sample in window.samples)
        found["usable_connections"] = window.samples[-1].allowances[0].limit
        found["oldest_snapshot_transactions"] = window.samples[-1].snapshot_age
        found["oldest_snapshot_pid"] = window.samples[-1].snapshot_pid
    if diagnosis.pools:
        sample, sessions = _sessions(window, diagnosis)[-1]
        counts = Counter[str](session.activity for session in sessions)
        found["sessions"] = {activity: counts[activity] for activity in _ACTIVITIES}
        found["oldest_transaction_seconds"] = _oldest(sample, sessions)
        paused = [session for session in sessions if session.activity in PAUSED]
        found["oldest_idle_transaction_seconds"] = _oldest(sample, paused)
    if diagnosis.waiting.bystander_wait is not None:
        found["bystander_wait_seconds"] = diagnosis.waiting.bystander_wait
    if pending := [pool.pending for _, pool in window.scrapes if pool.pending is not None]:
        found["pool_pending"] = median(pending)
    if longest := [queue.longest for _, queue in window.queues]:
        found["pgbouncer_wait_seconds"] = median(longest)
    return found


def tables(window: Window, diagnosis: Diagnosis) -> list[Table]:
    found = []
    rows = []
    for pool in sorted(diagnosis.pools, key=lambda pool: -pool.size)[:_POOLS_SHOWN]:
        counts = Counter[str](s.activity for _, sessions in pool.views for s in sessions)
        averages = [f"{counts[activity] / len(pool.views):.1f}" for activity in _ACTIVITIES]
        rows.append([str(pool.key), pool.key.client or "local", *averages])
    if rows:
        found.append(Table("Sessions, on average", ["pool", "from", *_ACTIVITIES.values()], rows))
    if window.samples:
        last = window.samples[-1]
        server = last.allowances[0]
        snapshot = f"{last.snapshot_age} transactions old, pid {last.snapshot_pid}"
        row = [f"{server.used} of {server.limit}", snapshot if last.snapshot_pid else "current"]
        found.append(Table("Server", ["connections", "oldest snapshot"], [row]))
    return found


def comparison(window: Window, releases: dict[str, Diagnosis]) -> Table:
    rows = []
    for name, diagnosis in releases.items():
        sample, sessions = _sessions(window, diagnosis)[-1]
        oldest = format_duration(_oldest(sample, sessions))
        rows.append([name, diagnosis.name, str(len(sessions)), oldest])
    return Table("Releases", ["release", "diagnosis", "sessions", "oldest transaction"], rows)


def charts(window: Window, diagnosis: Diagnosis, pool_wait: float) -> list[Chart]:
    found = []
    if diagnosis.pools:
        views = _sessions(window, diagnosis)
        times = [round(sample.at, 3) for sample in window.samples]
        counts: dict[str, list[float | None]] = {
            label: [sum(s.activity == activity for s in sessions) for _, sessions in views]
            for activity, label in _ACTIVITIES.items()
        }
        ages: list[float | None] = [round(_oldest(*view), 3) for view in views]
        found.append(Chart("Sessions", "sessions", times, counts))
        found.append(Chart("Oldest transaction", "s", times, {"age": ages}))
    if window.visits:
        times = [round(visit.start, 3) for visit in window.visits]
        waits: list[float | None] = [round(visit.seconds * 1000, 1) for visit in window.visits]
        found.append(Chart("Bystander", "ms", times, {"wait": waits}, limit=pool_wait * 1000))
    if window.scrapes:
        times = [round(at, 3) for at, _ in window.scrapes]
        series = {
            figure: [getattr(pool, figure) for _, pool in window.scrapes]
            for figure in ("active", "idle", "pending")
        }
        found.append(Chart("The service's pool", "connections", times, series))
    return found
