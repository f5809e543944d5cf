"""Making the service wait: who else suffers, and whether it ever gives up."""

from collections.abc import Callable
from time import monotonic

from poolproof.engine.trial import Held, Trial
from poolproof.history.events import Call, Exchange, Statement, Transaction
from poolproof.history.looks import Attempts, Obstruction, Silence
from poolproof.taps.channel import HeldStatement
from poolproof.taps.journal import Condition

SHORTEST_HOLD = 0.1  # a service that gives up sooner has obstructed nobody
# A service that gives up may free its connection a little before it hangs up on the call.
NEARLY_ALL = 0.75
STORM_SECONDS, STORM_ENOUGH = 1.5, 100


def open_transactions(trial: Trial) -> set[Transaction]:
    """Those of the case's operation, as opposed to a poller's."""
    operation, background = trial.operation, trial.usual.background
    return {
        statement.transaction
        for statement in trial.history.statements
        if statement.transaction
        and not statement.transaction.ended
        and statement.connection.source == operation.source
        and (statement.sql not in background or operation.stranded_by)
    }


async def obstructs(
    trial: Trial, awaited: Call | Exchange, waiting: Condition, let_go: Callable[[], None]
) -> bool:
    """While something is awaited, does a transaction stay open, or a bystander get stuck?"""
    lane, survey, limits = trial.lane, trial.survey, trial.limits
    began, hold = monotonic(), limits.pool_wait + 2 * survey.bystander_seconds
    transactions, holders = open_transactions(trial), trial.new_holders()
    wanted = survey.countable if trial.operation.source == "service" else 0
    spread = [trial.bystander() for _ in range(4 * survey.workers if survey.workers > 1 else 0)]

    async def through(timeout: float) -> bool:
        if not spread:
            return await holders.fill(wanted, timeout, unless=lambda: not waiting())
        await lane.until(lambda: all(flight.done for flight in spread) or not waiting(), timeout)
        return all(flight.exchange.ok for flight in spread)

    blocked, worker_blocked = not await through(hold), False
    if blocked and waiting():
        # If only the machine is slow, this answer comes late too, and the bystander with it.
        worker_blocked = not await lane.responsive(survey.health, limits.pool_wait)
        blocked = not waiting() or not await through(0.02 + survey.bystander_seconds)
    passed = monotonic()
    if not blocked:
        holders.let_go()
    await lane.until(
        lambda: all(t.ended for t in transactions) or not waiting(), began + hold - monotonic()
    )
    seconds = monotonic() - began
    unended = [t for t in transactions if not t.ended]
    if seconds < SHORTEST_HOLD:
        blocked, unended = False, []
    elif not (blocked or unended):
        await lane.until(lambda: awaited.done, seconds / NEARLY_ALL - seconds)
    backends = {b.pid: b for b in await lane.observer.backends()} if unended else {}
    if (patience := _patience(awaited, began)) >= SHORTEST_HOLD:
        nearly = began + NEARLY_ALL * patience
        blocked |= passed >= nearly
        unended = unended or [t for t in transactions if t.ended and t.ended >= nearly]
    held = unended[0].connection if unended else None
    backend = backends.get(held.pid) if held and held.transaction else None
    let_go()
    holders.let_go()
    served = all([await lane.finish(flight) for flight in spread])
    if blocked and not spread:
        await holders.release()
        served = await lane.finish(trial.bystander(), limits.release + hold)
    trial.look(Obstruction(awaited, seconds, blocked, served, worker_blocked, held, backend))
    return blocked or bool(held)


def _patience(awaited: Call | Exchange, began: float) -> float:
    """How long the service waited before it hung up on a call. Zero if it has not."""
    if isinstance(awaited, Call) and awaited.done and awaited.status is None:
        return awaited.done - began
    return 0.0


async def gives_up(trial: Trial, held: Held) -> float | None:
    """Keep silent until the service gives up, and return how long it took. None if it never did."""
    began, cancels = monotonic(), trial.tap.cancels
    target: Statement | Call = held.statement if isinstance(held, HeldStatement) else held.call

    def over() -> object:
        answered = not trial.step.after_reply and not trial.reconciling and trial.flight.done
        if isinstance(target, Call):
            return answered or target.done
        return answered or target.connection.closed or trial.tap.cancels > cancels

    # Short of limits.request, so that a request that is let go can still end within it.
    with trial.dozing():
        gave_up = await trial.until(over, 0.9 * trial.limits.request)
    seconds = monotonic() - began
    trial.look(Silence(target, seconds, gave_up or trial.lane.down))
    if gave_up:
        trial.clues.add("gave-up")
    return seconds if gave_up else None


async def keep_failing(trial: Trial, what: str, fail: Callable[..., None]) -> None:
    """Fail the case's step each time that it is tried, and count the tries."""
    held, times = await trial.hold(), []

    def again(retry: Held) -> None:
        times.append(monotonic())
        fail(retry)

    trial.trap(trial.step.is_like, STORM_ENOUGH, again)
    again(held)
    await trial.until(lambda: trial.flight.done or len(times) > STORM_ENOUGH, STORM_SECONDS)
    trial.look(Attempts(what, list(times), trial.flight.done and len(times) <= STORM_ENOUGH))
