"""After a fault: can all of the pool's connections be used again, and in time?"""

from time import monotonic

from poolproof.durations import format_duration
from poolproof.engine.holders import RETRY_SECONDS
from poolproof.engine.trial import Trial
from poolproof.history.events import Exchange
from poolproof.history.looks import Capacity

SHORT_RECONNECT = 5.0  # once a loss of capacity is proven, for the cases that share it


def lost_connection(trial: Trial) -> bool:
    history = trial.history
    connections = [*history.connections, *(s.connection for s in history.statements)]
    return trial.connections_dropped or any(connection.closed for connection in connections)


def time_limit(trial: Trial) -> float:
    if not lost_connection(trial):
        return trial.limits.release
    # Pools back off for long only after they have been refused.
    shortened = trial.lane.site.capacity_lost and not trial.connections_dropped
    return min(trial.limits.reconnect, SHORT_RECONNECT) if shortened else trial.limits.reconnect


def _announce_suspicion(trial: Trial, limit: float) -> None:
    """The verdict must wait out the limit. A pool that has not even tried is worth a word now."""
    site, case = trial.lane.site, trial.case
    backing_off = trial.connections_dropped or trial.history.connections
    if not (backing_off or site.capacity_lost or case.operation in site.suspected):
        site.suspected.add(case.operation)
        site.progress.note(
            f"suspect leaked-connection in {case.id}: the pool lost a connection and is not "
            f"replacing it; it has {format_duration(limit)} to do so (limits.reconnect)"
        )


async def capacity_returns(trial: Trial) -> bool:
    lane, survey, began = trial.lane, trial.survey, monotonic()
    attempts: list[Exchange] = []
    expected, reached, given = survey.countable, 0, 0.0
    holders = trial.new_holders() if expected > 1 else None

    async def wait(seconds: float) -> int:
        if holders:
            await holders.fill(expected, seconds)
            return len(holders.parked)
        return int(await _bystanders_succeed(trial, attempts, seconds))

    # A connection may be lost while we wait, and then more time is due.
    while reached < expected and not lane.down and (limit := time_limit(trial)) > given:
        if given:
            _announce_suspicion(trial, limit)
        else:
            limit = min(limit, trial.limits.release)
        reached, given = await wait(limit - given + 2 * survey.bystander_seconds), limit
    deadline = monotonic() + trial.limits.request
    while reached < expected and not lane.down and monotonic() < deadline:
        # Not yet a leak if the machine is slow, or if others are visibly using the pool.
        seen = len(trial.history.statements)
        await lane.responsive(survey.health, trial.limits.release)
        reached = await wait(trial.limits.pool_wait)
        if not any(s.done and not s.error for s in trial.history.statements[seen:]):
            break
        if attempts and attempts[-1].done:
            break
    if holders:
        attempts = [flight.exchange for flight in holders.flights]
        if reached >= expected and not await holders.release():
            reached = expected * await _bystanders_succeed(trial, attempts, given)
    if reached < expected and not lane.down:
        for flight in list(lane.driver.flights):
            await lane.finish(flight, 0.001)
        trial.look(Capacity(expected, reached, monotonic() - began, given, attempts))
        lane.site.capacity_lost |= given >= trial.limits.reconnect
    return reached >= expected


async def _bystanders_succeed(trial: Trial, attempts: list[Exchange], seconds: float) -> bool:
    """With several workers, a batch must succeed, since any of them could be the damaged one."""
    lane, workers, deadline = trial.lane, trial.survey.workers, monotonic() + seconds
    batch = 4 * workers if workers > 1 else 1

    def answered() -> bool:
        return all(attempt.done for attempt in attempts[-batch:])

    while not lane.down:
        if answered():
            if attempts and all(attempt.ok for attempt in attempts[-batch:]):
                return True
            if monotonic() > deadline:
                break
            if len(attempts) > batch * trial.usual.pools:  # a dead connection may cost one each
                await lane.until(bool, RETRY_SECONDS)
            attempts += [trial.bystander().exchange for _ in range(batch)]
        if not await lane.until(answered, min(deadline - monotonic(), trial.limits.reject_after)):
            if monotonic() >= deadline - 0.002:
                break
            # The one in flight may be starved.
            attempts += [trial.bystander().exchange for _ in range(batch)]
    return False
