"""Where the time went: the tables, charts and measures of a load case."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import groupby
from typing import NamedTuple

from poolproof.durations import format_duration
from poolproof.history.result import Table
from poolproof.load.holds import Leg
from poolproof.load.phases import Mean, Phase
from poolproof.load.profiles import Profile
from poolproof.load.protocol import BEFORE, BYSTANDER, HEALTH
from poolproof.load.traffic import Traffic

ENOUGH_BYSTANDERS = 100
PHASE_COLUMNS = [
    "phase", "operations/s", "failed", "bystanders", "pool wait p50", "p95", "p99",
    "health p95", "locks", "oldest snapshot",
]  # fmt: skip
TIME_COLUMNS = [
    "request", "sent", "failed", "p50", "p99", "pool wait", "held", "queries", "provider",
    "ceiling/s",
]  # fmt: skip


class Times(NamedTuple):
    """Means for one request, in seconds."""

    wait: float
    held: float
    queries: float
    provider: float


def ceiling(traffic: Traffic, phase: Phase) -> float | None:
    """Operations a second at which the pool is never idle: its size over their hold time."""
    size, arrivals = traffic.trial.survey.capacity, phase.reading().operations
    bystanders = phase.wait.count * _total(traffic.bystander, phase.held)
    # The last arrivals are served after the phase has ended.
    after = [p.busy for p in traffic.phases[phase.number + 1 :][:1] if p.name == "rest"]
    busy = phase.busy + sum(after) - bystanders
    return size * arrivals / busy if size and arrivals and busy > 0 else None


def times(profile: Profile, name: str, phase: Phase) -> Times:
    held, queries = _total(profile, phase.held), _total(profile, phase.queries)
    provider = sum(n * phase.calls.get(call, Mean()).value for call, n in profile.calls.items())
    if name == BYSTANDER:
        return Times(phase.mean_wait.value, held, queries, provider)
    # The rest of the latency, once all that has grown since the unloaded run is taken off.
    sent, grown = phase.requests[name], held - profile.held
    grown += 0 if profile.holds_across_calls else provider - profile.provider
    rest = max(sent.seconds / max(sent.latency.count, 1) - profile.seconds - grown, 0)
    if not (phase.providers_slowed and profile.calls):
        return Times(rest, held, queries, provider)
    # The stub cannot time a slow link. But each checkout joins the same queue as a bystander.
    wait = phase.mean_wait.value * sum(count for leg, count in profile.legs.items() if not leg[1])
    provider = held - queries if profile.holds_across_calls else provider + max(rest - wait, 0)
    return Times(wait, held, queries, provider)


def culprit(traffic: Traffic, shown: list[Phase]) -> str | None:
    """The operation that held a connection idle for longest, if that can be told."""
    phase = max(shown, key=lambda phase: phase.pause)
    owners = [p for p in traffic.operations if any(leg[0] == phase.pause_after for leg in p.legs)]
    owners = [profile for profile in owners if profile.holds_across_calls] or owners
    return (
        owners[0].name if len(owners) == 1 and phase.pause > traffic.mix.bounds.pool_wait else None
    )


def describe(traffic: Traffic, shown: list[Phase]) -> None:
    extras, name = traffic.trial.extras, traffic.trial.case.fault
    main = shown[1] if shown[0].name == "control" else shown[-1]
    extras.tables.append(Table(f"Load, {name}", PHASE_COLUMNS, list(map(_phase_row, shown))))
    reading = main.reading()
    at_work = bool(main.busy) and 2 * reading.bystanders_failed < reading.bystanders
    if reading.pause > traffic.mix.bounds.wait or (at_work and not traffic.short):
        title = f"Where the time went during {main.name} (means from pool wait on)"
        extras.tables.append(Table(title, TIME_COLUMNS, _time_rows(traffic, main)))
    draw(traffic)
    totals: dict[str, int] = {}
    for phase in traffic.phases:
        for stream, sent in phase.requests.items():
            totals[stream] = totals.get(stream, 0) + sent.latency.count
    extras.measures[f"load.{name}.requests"] = totals
    extras.measures[f"load.{name}"] = [_measures(traffic, phase) for phase in shown]
    if main.wait.count < ENOUGH_BYSTANDERS:
        extras.notes.append(
            f"Pool wait rests on fewer than {ENOUGH_BYSTANDERS} bystanders, as each takes long. "
            "A longer load.phase gives more."
        )


def draw(traffic: Traffic) -> None:
    extras, name, bands = traffic.trial.extras, traffic.trial.case.fault, []
    for label, run in groupby(traffic.phases, lambda phase: phase.name):
        first, *rest = run
        last = rest[-1] if rest else first
        bands += [(label, first.began, last.began + last.seconds)] * (label != "rest")
    waits = traffic.watch.timeline.chart(f"{name}: longest waits", "ms", bands)
    waits.limit = 1000 * traffic.mix.bounds.wait
    extras.charts += [waits, traffic.watch.timeline.chart(f"{name}: pool", "count", bands)]


def _total(profile: Profile, means: Mapping[Leg, Mean]) -> float:
    return sum(count * means.get(leg, Mean()).value for leg, count in profile.legs.items())


def _profiles(traffic: Traffic) -> dict[str, Profile]:
    return {BYSTANDER: traffic.bystander, **{p.name: p for p in traffic.operations}}


def _measures(traffic: Traffic, phase: Phase) -> dict[str, object]:
    return {
        **asdict(phase.reading()),
        "seconds": phase.seconds,
        "pool_wait": {f"p{n}": phase.wait.percentile(n) for n in (50, 95, 99)},
        "ceiling": ceiling(traffic, phase),
        "locks": phase.locks,
        "oldest_snapshot": phase.snapshot_age,
        "times": {
            name: times(profile, name, phase)._asdict()
            for name, profile in _profiles(traffic).items()
            if name in phase.requests
        },
    }


def _phase_row(phase: Phase) -> list[str]:
    reading = phase.reading()
    waits = [*map(phase.wait.percentile, (50, 95, 99)), reading.health]
    return [
        phase.name,
        f"{reading.rate:.0f}",
        str(reading.operations_failed + reading.bystanders_failed),
        str(reading.bystanders),
        *map(format_duration, waits),
        str(phase.locks),
        format_duration(phase.snapshot_age),
    ]


def _time_rows(traffic: Traffic, phase: Phase) -> list[list[str]]:
    rows, profiles, size = [], _profiles(traffic), traffic.trial.survey.capacity
    for name, sent in sorted(phase.requests.items()):
        if name.endswith(BEFORE) and not sent.failures:
            continue
        row = [
            name[1:] if name in (BYSTANDER, HEALTH) else name,
            str(sent.latency.count),
            str(sent.failures.total()),
            *(format_duration(sent.latency.percentile(n)) for n in (50, 99)),
        ]
        if name in profiles:
            spent = times(profiles[name], name, phase)
            row += map(format_duration, spent)
            row.append(f"{size / spent.held:.1f}" if size and spent.held else "-")
        rows.append(row + ["-"] * (len(TIME_COLUMNS) - len(row)))
    return rows
