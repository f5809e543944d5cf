"""The connection dies or goes silent at each step; and between requests, the server goes away."""

from collections.abc import Iterator
from time import monotonic

from poolproof.api import (
    Case,
    Plan,
    Recording,
    Skipped,
    SqlError,
    Statement,
    Trial,
    errors,
    expect_served,
    gives_up,
    looks,
)

OUTAGE_SECONDS = 0.25
FREEZE_SECONDS = 1.5


def cases(plan: Plan) -> Iterator[Case]:
    for step in plan.statements:
        for how in ("reset", "terminated", "lost-reply"):
            yield Case(step, how, cut, (how,))
        if step.ordinary or step.kind == "commit":
            yield Case(step, "reset+too-many-clients", cut_and_refuse)
    for operation in plan.operations:
        yield from silences(plan, operation)
    for target in [None, *plan.operations]:
        yield Case(target, "idle-terminated", drop_idle, (False,))
        yield Case(target, "idle-reset", drop_idle, (True,))
        yield Case(target, "refused", outage, ("refused",))
        yield Case(target, "too-many-clients", outage, (errors.TOO_MANY_CLIENTS,))
        yield Case(target, "stalled", stall, pace="slow")
    yield Case(None, "stalled+reset", fail_connecting_with_a_waiter, skip=plan.no_queue)
    yield Case(None, "idle-terminated+reset", reset_initialisation)
    yield Case(None, "restart", restart)
    unreachable = "signals do not reach this service" if plan.config.service.kill else None
    yield Case(None, "freeze", freeze, pace="slow", skip=unreachable)


def silences(plan: Plan, operation: Recording) -> Iterator[Case]:
    """The first late reply shows whether the service ever gives up. If not, one is enough."""
    steps = [s for s in plan.steps_of(operation) if s.sql]
    steps.sort(key=lambda step: (step.after_reply, not step.ordinary))
    for first in [Case(step, "late-reply", late_reply, pace="slowest") for step in steps[:1]]:
        yield first
        needs = first.if_seen("gave-up", "the service never gives up on a statement")
        for step in steps[1:]:
            yield Case(step, "late-reply", late_reply, needs=needs, pace="slow")
        for step in steps:
            if step.kind != "commit":
                yield Case(step, "black-hole", black_hole, needs=needs, pace="slow")


async def cut(trial: Trial, how: str) -> None:
    await trial.cut(await trial.hold_statement(), how)


async def cut_and_refuse(trial: Trial) -> None:
    """The first attempt to reconnect fails too."""
    held, made = await trial.hold_statement(), trial.tap.connections_made
    trial.tap.door = errors.TOO_MANY_CLIENTS
    held.reset()
    await trial.until(
        lambda: trial.flight.done or trial.tap.connections_made > made, OUTAGE_SECONDS
    )
    if not await trial.until(lambda: trial.tap.connections_made > made, 0.01):
        raise Skipped


async def late_reply(trial: Trial) -> None:
    """The reply outlasts the service's timeout, and then that of its ROLLBACK."""
    held = await trial.hold_statement()
    held.delay_reply()
    if patience := await gives_up(trial, held):
        with trial.dozing():
            await trial.until(lambda: held.statement.connection.closed, 1.2 * patience + 0.1)


async def black_hole(trial: Trial) -> None:
    held = await trial.hold_statement()
    connection = held.statement.connection
    held.black_hole()
    if not (patience := await gives_up(trial, held)):
        return
    if not await trial.until(lambda: connection.closed, 1.2 * patience + 0.1) and trial.flight.done:
        pair = [trial.bystander(), trial.bystander()]
        await trial.until(lambda: all(flight.done for flight in pair), trial.limits.reject_after)
        if not connection.closed:
            trial.look(looks.DeadConnectionKept(connection, [f.exchange for f in pair], patience))


async def drop_idle(trial: Trial, reset: bool) -> None:
    await trial.drop_connections(reset)
    await trial.noticed()
    trial.send()


async def outage(trial: Trial, door: SqlError | str) -> None:
    if isinstance(door, SqlError):
        trial.tap.door = door
    else:
        trial.tap.listener.refuse()
    await trial.drop_connections()
    await trial.noticed()
    for _ in range(trial.usual.pools + 1):  # a dead connection may cost a request
        flight = trial.send()
        if not await trial.until(lambda: flight.done, OUTAGE_SECONDS):  # noqa: B023
            break
    times = [connection.opened for connection in trial.history.connections]
    if len(times) > 10 * (trial.survey.countable + trial.usual.pools):
        trial.look(looks.Attempts("a refused connection", times, flight.done))


async def stall(trial: Trial) -> None:
    """The new connection comes only after whoever wanted it has given up."""
    flight = await trial.send_to_a_stalled_server()
    with trial.dozing():
        await trial.until(lambda: flight.done, trial.limits.reject_after)
    await trial.noticed()


async def fail_connecting_with_a_waiter(trial: Trial) -> None:
    await trial.send_to_a_stalled_server()
    waiter = trial.bystander()
    await trial.noticed()
    trial.tap.channels[0].reset()
    await trial.tap.lift()
    await expect_served(trial, waiter)


async def reset_initialisation(trial: Trial) -> None:
    """A new connection dies in the SQL that the service runs before pooling it."""
    trap = trial.trap(
        lambda event: (
            isinstance(event, Statement)
            and event.connection in trial.history.connections
            and event.sql not in trial.usual.bystander
            and not trial.is_foreign(event.sql)
        ),
        then=lambda held: held.reset(),
    )
    await trial.drop_connections()
    deadline = monotonic() + trial.limits.reconnect
    while not (await trial.replied(trial.send()) or trap.caught or trial.lane.down):
        if await trial.until(lambda: monotonic() > deadline, 0.02):
            break
    if not trap.caught:
        raise Skipped


async def restart(trial: Trial) -> None:
    """What a client sees of a fast restart, staged so that other lanes keep their server."""
    trial.tap.listener.refuse()
    await trial.drop_connections()
    flight = trial.send()
    await trial.until(lambda: flight.done, OUTAGE_SECONDS / 2)
    trial.tap.door = errors.STARTING_UP
    await trial.tap.listener.open()
    flight = trial.send()
    await trial.until(lambda: flight.done, OUTAGE_SECONDS / 2)


async def freeze(trial: Trial) -> None:
    """As on a serverless host: the process wakes to a request, and its connections are gone."""
    with trial.frozen():
        await trial.drop_connections()
        with trial.dozing():
            await trial.until(bool, FREEZE_SECONDS)
        trial.send()
        await trial.until(bool, 0.01)
