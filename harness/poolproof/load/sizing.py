"""The same traffic on pools of several sizes: which is enough, if any can be."""

from contextlib import suppress
from dataclasses import replace

from poolproof.checks import load as checks
from poolproof.checks.pool_size import Budget, Sized, advise
from poolproof.config import placeholders, references
from poolproof.durations import format_duration
from poolproof.engine.cases import Case
from poolproof.engine.startup import open_lane
from poolproof.engine.station import Station
from poolproof.engine.trial import Inconclusive, Skipped, Trial
from poolproof.history.result import Table
from poolproof.load import tables
from poolproof.load.experiments import carried, inflict, phase_seconds
from poolproof.load.mix import Mix
from poolproof.load.traffic import open_traffic

LEAKS = ("leaked-transaction", "leaked-connection", "poisoned-connection")
CONNECT_SECONDS = 0.05
COLUMNS = [
    "pool size", "connections", "in production", "pool wait p95", "with a slow provider",
    "ceiling/s", "result",
]  # fmt: skip


async def sweep(trial: Trial) -> None:
    config, site, survey = trial.config, trial.lane.site, trial.survey
    service = [config.service.model_dump(), references.templates(config)]
    if "pool_size" not in placeholders.names(service) or not survey.capacity:
        raise Skipped("{{pool_size}} does not limit the service's connections")
    sizes = sorted({max(size, site.pool_size) for size in config.load.pool_sizes})
    mixes: list[Mix] = []
    results: list[Sized] = []
    for size in sizes:
        capacity = survey.capacity + survey.workers * (size - site.pool_size)
        results.append(sized := Sized(size, capacity))
        lane = await open_lane(site, size, trial.case.linked)
        station = await Station.on(lane, replace(survey, capacity=capacity))
        try:
            outcome = await station.run(Case(None, trial.case.fault, _try_size, (sized, mixes)))
        finally:
            await station.close()
        trial.strike()
        errors = [found for found in outcome.findings if found.severity == "error"]
        trial.findings += errors
        sized.leaks = any(found.kind in LEAKS for found in errors)
        sized.doubt = sized.doubt or outcome.reason
        if errors:
            break
    budget = _budget(trial)
    advice = advise(results, mixes[0].rate if mixes else 0, budget)
    rows = [_row(sized, budget) for sized in results]
    trial.extras.tables.append(Table("Pool sizes", COLUMNS, rows))
    trial.extras.notes += [advice.text] * (not advice.doubt)
    trial.extras.measures["load.pool_size"] = advice.size
    trial.findings += advice.findings
    if advice.doubt:
        raise Inconclusive(advice.text)


async def _try_size(trial: Trial, sized: Sized, mixes: list[Mix]) -> None:
    await _count_connections(trial, sized)
    async with open_traffic(trial) as traffic:
        mixes.append(traffic.mix)
        traffic.mix, seconds = mixes[0], phase_seconds(traffic)  # every size gets the same rates
        bounds, usual = traffic.mix.bounds, traffic.begin("steady", at_once=True)
        await traffic.run(seconds)
        await traffic.rest()
        trial.strike()
        steady = usual.reading()
        sized.wait, sized.ceiling = steady.wait, tables.ceiling(traffic, usual)
        sized.enough = carried(traffic, usual)
        sized.doubt = checks.bottleneck(steady, bounds)
        if checks.keeps_pace(steady, bounds) and not checks.meets_limits(steady, bounds):
            sized.doubt = f"operations fail though the pool has room ({steady.failure})"
        elif steady.health > bounds.wait:
            sized.doubt = "a route with no SQL is slow too, so the pool is not what limits the rate"
        if sized.enough and traffic.providers:
            phase = await inflict(traffic, "slow-provider", seconds)
            await traffic.rest()
            slow = phase.reading()
            found = checks.judge_fault(steady, slow, bounds, "pace").findings
            seen = slow.pause > bounds.wait and any(
                p.holds_across_calls for p in traffic.operations
            )
            sized.slow_wait, sized.held_by = slow.wait, tables.culprit(traffic, [phase])
            sized.held = seen or any(finding.kind == "pool-wait" for finding in found)
        if sized.enough:
            with suppress(Skipped):
                await inflict(traffic, "failing-share", seconds)
            await traffic.rest()
        await traffic.finish()


async def _count_connections(trial: Trial, sized: Sized) -> None:
    """Threads, or a cap of its own, can keep a service below the size that it is given."""
    if trial.survey.workers == 1:
        holders = trial.new_holders()
        await holders.fill(sized.connections, 0.5 + CONNECT_SECONDS * sized.connections)
        sized.connections = trial.survey.capacity = max(len(holders.parked), 1)
        await holders.release()


def _budget(trial: Trial) -> Budget:
    config = trial.config
    setting = config.database.settings.get("max_connections", "")
    known = config.load.max_connections or (int(setting) if setting.isdecimal() else None)
    return Budget(config.service.instances, known, bool(config.database.pooler))


def _row(sized: Sized, budget: Budget) -> list[str]:
    waits = [sized.wait, sized.slow_wait]
    return [
        str(sized.size),
        str(sized.connections),
        f"{sized.connections * budget.instances} of {budget.usable}",
        *("-" if wait is None else format_duration(wait) for wait in waits),
        f"{sized.ceiling:.0f}" if sized.ceiling else "-",
        sized.result,
    ]
