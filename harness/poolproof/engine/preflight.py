"""Prove that the test can fail: the bystander needs the pool, and holding the pool blocks it."""

import asyncio
import statistics
from collections import Counter
from collections.abc import Hashable

from poolproof.checks.leaks import fail_at_once
from poolproof.engine import session_state
from poolproof.engine.holders import Holders
from poolproof.engine.lane import Lane
from poolproof.engine.startup import Unwell
from poolproof.engine.steps import label
from poolproof.engine.survey import Survey
from poolproof.errors import SetupError
from poolproof.history.events import Sql

RUNS = 4
IDLE_SECONDS = 0.12
UNLIMITED = 40  # this many connections beyond pool_size means that there is no limit
CONNECT_SECONDS = 0.08  # for the service to begin a connection that it means to make


async def preflight(lane: Lane, survey: Survey) -> None:
    await _record_bystander(lane, survey)
    await _find_health_route(lane, survey)
    await _measure_capacity(lane, survey)
    await session_state.allow_present_settings(lane, survey, samples=2)
    survey.advisory_locks = {lock[1:] for lock in await lane.observer.advisory_locks()}
    [(isolation,)] = await lane.observer.rows("isolation", "show default_transaction_isolation")
    survey.strict = isolation != "read committed"


async def watch_idle(lane: Lane, seconds: float) -> set[Hashable]:
    """What the service does while nobody asks."""
    await lane.until(lambda: not any(channel.occupied for channel in lane.tap.channels), seconds)
    history = lane.journal.turn_page()
    await asyncio.sleep(seconds)
    return {*(statement.sql for statement in history.statements), *map(label, history.calls)}


async def _record_bystander(lane: Lane, survey: Survey) -> None:
    runs, times = [], []
    for _ in range(RUNS):
        history = lane.journal.turn_page()
        flight = lane.send(lane.config.bystander, "bystander")
        if not await lane.finish(flight):
            raise Unwell("The bystander", flight.exchange, lane)
        runs.append([statement.sql for statement in history.during(flight.exchange)])
        times.append(flight.exchange.seconds)
    survey.bystander_seconds = statistics.median(times)
    await lane.quiet(0.02, 0.1)
    survey.background |= await watch_idle(lane, max(IDLE_SECONDS, 2 * max(times)))
    survey.bystander = Counter(runs[0])
    for run in runs:
        survey.bystander &= Counter(run)
    own = [sql for sql in runs[-1] if sql in survey.bystander and sql not in survey.background]
    if not own:
        cause = "only SQL that also runs with no request" if survey.bystander else "no SQL"
        raise SetupError(
            f"The bystander ({lane.config.bystander.request}) runs {cause}, so an exhausted pool "
            "would not show in it. Choose a request that reads the database every time."
        )

    def merit(sql: Sql) -> tuple[bool, ...]:
        # Parked writers would wait for one another's locks. A late statement has passed every pool.
        return sql.kind == "read", sql.ordinary, sql.kind == "ping", survey.bystander[sql] == 1

    survey.parks_at = max(reversed(own), key=merit)


async def _find_health_route(lane: Lane, survey: Survey) -> None:
    service = lane.config.service
    for route in filter(None, (service.health, service.ready)):
        history = lane.journal.turn_page()
        flight = lane.send(route, "health")
        if not await lane.finish(flight):
            raise Unwell("The health route", flight.exchange, lane)
        if all(s.sql in survey.background for s in history.during(flight.exchange)):
            survey.health = route
            return
    history = lane.journal.turn_page()
    await lane.responsive(None, lane.config.limits.request)
    lane.site.every_route_runs_sql = any(s.sql not in survey.background for s in history.statements)


async def _measure_capacity(lane: Lane, survey: Survey) -> None:
    limits, history = lane.config.limits, lane.journal.turn_page()
    holders = Holders(lane, survey)
    if not await holders.fill(1, limits.request):
        raise SetupError("The bystander's statement could not be held at the tap: it varies.")
    most, ceiling = 1, 2 * lane.pool_size + UNLIMITED
    while most < ceiling:
        # Several at once, so that they spread over the workers if there are several.
        for _ in range(most + 4 - sum(not flight.done for flight in holders.flights)):
            holders.add()
        if not await _more_park(lane, survey, holders, most):
            break
        most = len(holders.parked)
    survey.rejects_at_once = fail_at_once([f.exchange for f in holders.flights[most:]])
    assert lane.service
    # A launcher may keep a connection without serving anyone.
    connected = lane.service.find_workers({lane.tap.listener.port, lane.values["port"]})
    survey.workers = min(connected, most)
    survey.capacity = most if most < ceiling else None
    await holders.release()
    connections = {statement.connection for statement in history.statements}
    survey.pools = max(1, len(connections) - most + 1, len(lane.tap.channels) - most + 1)


async def _more_park(lane: Lane, survey: Survey, holders: Holders, count: int) -> bool:
    def grown() -> bool:
        return len(holders.parked) > count

    def progress() -> tuple[int, int]:
        statements = lane.journal.history.statements
        return lane.tap.connections_made, sum(s.sql not in survey.background for s in statements)

    for _ in range(20):
        before = progress()
        await lane.responsive(survey.health, lane.config.limits.pool_wait)
        if await lane.until(grown, CONNECT_SECONDS + 2 * survey.bystander_seconds):
            return True
        if progress() == before and all(c.connection.ready for c in lane.tap.channels):
            break
    return False
