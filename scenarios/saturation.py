"""Requests queue for the pool: they must be served in turn, or turned away in time."""

from collections.abc import Iterator

from poolproof.api import (
    Case,
    Plan,
    Trial,
    errors,
    exhaust,
    expect_served,
    expect_turned_away,
    looks,
    queue_bystander,
)

SMALLEST_BURST, BURST_SECONDS = 4, 0.4
LARGEST_BURST, LARGEST_OPERATION_BURST = 50, 32  # --thorough gives operations the larger too


def cases(plan: Plan) -> Iterator[Case]:
    skip, survey = plan.no_queue, plan.survey
    for step in plan.statements:
        yield Case(step, "waiter", wait_behind, ("release",), skip=skip)
        yield Case(step, "waiter+reset", wait_behind, ("reset",), skip=skip)
        if step.ordinary:
            yield Case(step, "waiter+terminated", wait_behind, ("terminated",), skip=skip)
            yield Case(step, "waiter+statement-timeout", wait_behind, ("error",), skip=skip)
            yield Case(step, "waiter+hang-up", wait_behind, ("hang-up",), skip=skip)
    for step in plan.steps:
        if step.effect or step.commits:
            yield Case(step, "twice-at-once", twice_at_once)
    for target in [None, *plan.operations]:
        yield Case(target, "exhausted", stay_exhausted, skip=skip, pace="slow")
        yield Case(target, "waiter-hangs-up", waiter_hangs_up, (False,), skip=skip)
        yield Case(target, "waiter-hangs-up+waiter", waiter_hangs_up, (True,), skip=skip)
        largest = LARGEST_OPERATION_BURST if target and not plan.thorough else LARGEST_BURST
        nests = "it deadlocks by itself" if target and target.nests else None
        yield Case(target, "burst", burst, (largest,), skip=nests or skip)
    for operation in plan.operations:
        if survey.countable > 1 and not operation.nests:
            yield Case(operation, "last-connection", last_connection)


async def wait_behind(trial: Trial, then: str) -> None:
    """A bystander waits behind the step. It must get the connection after, and only after."""
    held = await trial.hold_statement()
    waiter = await queue_bystander(trial)
    if then == "hang-up":
        trial.flight.hang_up()
        await trial.noticed()
    if then in ("reset", "terminated"):
        await trial.cut(held, then)
    elif then == "error":
        held.fail(errors.STATEMENT_TIMEOUT)
    held.release()
    await expect_served(trial, waiter)


async def twice_at_once(trial: Trial) -> None:
    """A double click: the same request again while the first is at its point of no return."""
    await trial.hold()
    second = trial.send()
    await trial.noticed()
    await trial.until(lambda: second.done, trial.operation.seconds)


async def stay_exhausted(trial: Trial) -> None:
    await exhaust(trial)
    trial.strike()
    await expect_turned_away(trial, trial.send())


async def waiter_hangs_up(trial: Trial, with_another: bool) -> None:
    holders = await exhaust(trial)
    trial.strike()
    quitter = trial.send()
    await trial.noticed()
    others = [trial.bystander()] if with_another else []
    quitter.hang_up()
    await trial.noticed()
    holders.let_go()
    await expect_served(trial, *others)


async def burst(trial: Trial, largest: int) -> None:
    """Many at once behind a full pool, as many as it could serve in well under a second."""
    operation = trial.case.operation
    usual = operation.seconds if operation else trial.survey.bystander_seconds
    prepared = []
    for _ in range(max(SMALLEST_BURST, min(largest, int(BURST_SECONDS / usual)))):
        await trial.prepare()
        prepared.append(trial.values)
    holders, flights = await exhaust(trial), []
    trial.strike()
    for trial.values in prepared:
        flights.append(trial.send())
    await trial.noticed()
    holders.let_go()
    await expect_served(trial, *flights)


async def last_connection(trial: Trial) -> None:
    """A pool that cannot be set to one is made one, by taking all its other connections."""
    holders = await exhaust(trial, leave=1)
    trial.strike()
    flight, seen = trial.send(), len(trial.history.statements)
    wait = trial.limits.release / 2 + 3 * trial.operation.seconds
    if await trial.until(lambda: flight.done, wait):
        return
    await trial.lane.responsive(trial.survey.health, trial.limits.release)
    await trial.lane.quiet(trial.limits.pool_wait, trial.limits.release)
    own = [s for s in trial.history.statements[seen:] if not trial.is_foreign(s.sql)]
    if own and own[-1].done and not flight.done:
        silent = trial.clock() - own[-1].done
        holders.let_go()
        trial.look(looks.Stall(flight.exchange, silent, own[-1], await trial.replied(flight)))
