"""The HTTP client hangs up: at each step, while connecting, and in the middle of the reply."""

from collections.abc import Iterator

from poolproof.api import (
    Case,
    Held,
    HeldStatement,
    Plan,
    Skipped,
    Statement,
    Trial,
    errors,
    finish_requests,
    looks,
    obstructs,
)

BUFFERS_FULL_SECONDS = 0.05


def cases(plan: Plan) -> Iterator[Case]:
    for step in plan.steps:
        if step.after_reply:
            continue
        yield (first := Case(step, "hang-up", hang_up))
        if step.ordinary:
            yield Case(step, "hang-up+late-cancel", late_cancel, needs=first.if_seen("cancel"))
            yield Case(step, "hang-up+reset", hang_up_then_reset, needs=first.if_seen("rollback"))
            if step.in_transaction:
                yield Case(step, "statement-timeout+hang-up", hang_up_at_rollback)
    for target in [None, *plan.operations]:
        yield Case(target, "stalled+hang-up", hang_up_while_connecting)
    for operation in plan.operations:
        if operation.streams:
            yield Case(operation, "hang-up-mid-body", hang_up_mid_body, (0.0,))
            yield Case(operation, "slow-reader+hang-up", hang_up_mid_body, (BUFFERS_FULL_SECONDS,))
            yield Case(operation, "slow-reader", read_slowly)


async def leave(trial: Trial, held: Held) -> None:
    """If the service cancels the statement, it ends as a cancelled one does."""
    trial.flight.hang_up()
    await trial.noticed()
    if isinstance(held, HeldStatement) and held.cancelled and held.statement.sql.ordinary:
        trial.clues.add("cancel")
        held.fail(errors.CANCELED)
    held.release()


async def hang_up(trial: Trial) -> None:
    await leave(trial, await trial.hold())


async def hang_up_then_reset(trial: Trial) -> None:
    held = await trial.hold_statement()
    trap = trial.trap_rollback(held)
    await leave(trial, held)
    (await trial.hold_next(trap)).reset()


async def hang_up_at_rollback(trial: Trial) -> None:
    held = await trial.hold_statement()
    trap = trial.trap_rollback(held)
    held.fail(errors.STATEMENT_TIMEOUT)
    await leave(trial, await trial.hold_next(trap))


async def late_cancel(trial: Trial) -> None:
    """The statement ends by itself while its CancelRequest is still on the way."""
    held = await trial.hold_statement()
    connection, trial.tap.delayed_cancels = held.statement.connection, []
    trial.flight.hang_up()
    if not await trial.until(lambda: trial.tap.delayed_cancels, trial.limits.release):
        raise Skipped
    trap = trial.trap(
        lambda event: (
            isinstance(event, Statement)
            and event.connection is connection
            and event.sql == trial.survey.parks_at
        )
    )
    held.release()
    victim = trial.bystander()
    await trial.until(lambda: trap.caught or victim.done, trial.limits.pool_wait)
    # A pooler knows whose statement a cancel is for only by the client's connection too.
    if trap.caught and not connection.closed:
        trap.caught[0].fail(errors.CANCELED)
        trial.tap.delayed_cancels = None
        await trial.replied(victim)
        trial.look(looks.StrayCancel(victim.exchange, trap.caught[0].statement))


async def hang_up_while_connecting(trial: Trial) -> None:
    (await trial.send_to_a_stalled_server()).hang_up()
    await trial.noticed()


async def hang_up_mid_body(trial: Trial, pause: float) -> None:
    flight = trial.send(slow_reader=True)
    await trial.until(lambda: flight.exchange.size or flight.done, trial.limits.request)
    if pause:
        await trial.lane.quiet(pause + trial.operation.seconds, trial.limits.release)
    trial.strike()
    flight.hang_up()
    await trial.noticed()


async def read_slowly(trial: Trial) -> None:
    for _ in range(2):
        flight = trial.send(slow_reader=True)
        exchange = flight.exchange
        await trial.until(lambda: exchange.size or exchange.done, trial.limits.request)  # noqa: B023
        await trial.lane.quiet(trial.operation.seconds, trial.limits.release)
        trial.strike()
        if not await obstructs(trial, exchange, lambda: not exchange.done, flight.reading.set):  # noqa: B023
            return
        await finish_requests(trial)
        await trial.prepare()
