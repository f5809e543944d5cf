"""Putting a request in the pool's queue, and seeing what becomes of it."""

from time import monotonic

from poolproof.engine.holders import Holders
from poolproof.engine.trial import Missed, Trial
from poolproof.history.looks import Exhaustion, Queued
from poolproof.taps.driver import Flight


async def exhaust(trial: Trial, leave: int = 0) -> Holders:
    """Park bystanders on all of the pool's connections but `leave`."""
    holders, survey = trial.new_holders(), trial.survey
    if not await holders.fill(
        survey.countable - leave, trial.limits.release + trial.limits.pool_wait
    ):
        raise Missed("the pool could not be exhausted")
    if survey.workers > 1 and not leave:
        for _ in range(4):  # which worker takes a request is not ours to choose
            if len(holders.parked) < (survey.capacity or 1):
                for _ in range(survey.workers):
                    holders.add()
                await trial.noticed()
    holders.close()
    return holders


async def queue_bystander(trial: Trial) -> Flight:
    """With the operation held on one connection, take the others and leave a bystander waiting."""
    if not (trial.case.operation and trial.case.operation.nests):
        holders = trial.new_holders()
        await holders.fill(trial.survey.countable - 1, trial.limits.pool_wait)
        holders.close()
    waiter = trial.bystander()
    await trial.noticed()
    return waiter


async def expect_served(trial: Trial, *waiters: Flight) -> None:
    """From now on a connection is free, or can be made. Do the waiters get it?"""
    freed = monotonic()
    await trial.until(lambda: all(waiter.done for waiter in waiters), trial.limits.request)
    failed = [waiter for waiter in waiters if not await trial.lane.finish(waiter, 0.001)]
    if trial.lane.down or all(w.exchange.seconds < trial.limits.release / 2 for w in failed):
        return
    newcomer = trial.bystander()
    await trial.lane.finish(newcomer, trial.limits.release)
    operation = trial.case.operation
    usual = trial.survey.bystander_seconds + (operation.seconds if operation else 0)
    for waiter in failed:
        trial.look(Queued(waiter.exchange, freed, newcomer.exchange, usual))


async def expect_turned_away(trial: Trial, waiter: Flight) -> None:
    """The pool stays empty. Does the waiter's wait end within `limits.reject_after`?"""
    limit = trial.limits.reject_after
    # The margin is for a service whose own timeout is exactly the limit.
    with trial.dozing():
        await trial.until(lambda: waiter.done, 1.1 * limit + trial.limits.pool_wait)
    if waiter.done or trial.lane.down:
        trial.look(Exhaustion(waiter.exchange, waiter.exchange.seconds, True, False))
        return
    blocked = not await trial.lane.responsive(trial.survey.health, trial.limits.release)
    seconds = monotonic() - waiter.exchange.sent
    trial.look(Exhaustion(waiter.exchange, seconds, waiter.done, blocked))
