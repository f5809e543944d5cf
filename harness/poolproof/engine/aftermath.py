"""After an experiment: lift every fault, let the service settle, and look at what is left.

The order matters. Transactions are looked at before any bystander is sent, since its COMMIT could
end a leaked one. Each look ends as soon as all is seen to be well, and the first bad one ends all.
"""

from collections import Counter
from time import monotonic

from poolproof.engine import session_state
from poolproof.engine.capacity import capacity_returns, lost_connection, time_limit
from poolproof.engine.cases import NO_FAULT
from poolproof.engine.holders import RETRY_SECONDS
from poolproof.engine.startup import Unwell, start
from poolproof.engine.steps import Event, Recording
from poolproof.engine.trial import Trial
from poolproof.history.events import Exchange
from poolproof.history.looks import (
    AdvisoryLocks,
    Comeback,
    Exit,
    Lingering,
    SessionState,
    Stall,
)
from poolproof.taps.channel import Channel
from poolproof.taps.database import DatabaseTap

TRAILING_SECONDS = 0.05
RECENT = 8  # events


async def settle(trial: Trial, linger: float = 0.0) -> bool:
    """Return whether the service is fit for the next case."""
    lane = trial.lane
    for holders in trial.holders:
        holders.close()
    await lane.lift()
    await finish_requests(trial)
    if trial.stopped:
        await start(lane)
        return True
    if trial.reconciling and trial.operation.source == "service":
        await trial.books.reconcile()  # its work must not be mistaken for a leak
    whole = await transactions_end(trial) and await capacity_returns(trial)
    if whole:
        await _look_at_sessions(trial)
    if whole and trial.case.operation and trial.history.strikes:
        whole = await _operation_works_again(trial) and await transactions_end(trial)
    assert lane.service
    if linger or not whole:  # a crash can be what went wrong, and be about to show
        await lane.until(bool, linger or 0.02)
    if lane.down or lane.service.worker_died():
        trial.history.looks = [Exit(lane.service.process.returncode)]
        return False
    return whole


async def finish_requests(trial: Trial) -> None:
    lane, operation = trial.lane, trial.case.operation
    for flight in lane.driver.flights:
        flight.reading.set()
    deadline = monotonic() + trial.limits.request
    if not await lane.until(lambda: not lane.driver.flights, trial.limits.release):
        await _suspect_deadlock(trial)
    for flight in list(lane.driver.flights):
        await lane.finish(flight, max(deadline - monotonic(), 0.001))
    abandoned = any(exchange.ending != "replied" for exchange in trial.history.sent("operation"))
    if operation and abandoned:
        gap = 0.005 + 1.5 * operation.longest_pause
        await lane.quiet(gap, min(operation.seconds + gap, trial.limits.release))
    if operation and operation.trailing_seconds:
        await _trailing_work(trial, operation)
    if operation and (abandoned or operation.trailing_seconds):
        await lane.until(lambda: not lane.stub.in_flight, trial.limits.request)


async def _trailing_work(trial: Trial, operation: Recording) -> None:
    """Wait for the last step. Where the fault was elsewhere, long timers are not worth the time."""
    requests, step = trial.history.sent("operation", "again"), trial.case.step
    if not requests:
        return
    replied, history, last = requests[-1].done or 0.0, trial.history, operation.steps[-1]
    work = [s for s in operation.steps if s.after_reply and (s.ordinary or not s.sql)]
    last = work[-1] if work else last

    def reached() -> bool:
        latest: list[Event] = [*history.statements[-RECENT:], *history.calls[-RECENT:]]
        return any(event.at > replied and event.done and last.is_like(event) for event in latest)

    wait = 0.005 + 1.5 * operation.trailing_seconds
    if trial.case.fault != NO_FAULT and not (step and step.after_reply):
        wait = min(wait, TRAILING_SECONDS)
    await trial.until(reached, replied + wait - monotonic())


async def _suspect_deadlock(trial: Trial) -> None:
    """The request is late. If it is also silent, it may be waiting for the pool that it holds."""
    history, operation = trial.history, trial.case.operation
    requests = [exchange for exchange in history.sent("operation") if not exchange.done]
    own = [s for s in history.statements if s.sql not in trial.usual.background]
    if not (operation and len(requests) == 1 and own and own[-1].done) or lost_connection(trial):
        return
    silent = monotonic() - max(
        [own[-1].done, *(call.done or monotonic() for call in history.calls)]
    )
    if silent > trial.limits.release / 2 + 2 * operation.longest_pause:
        trial.look(Stall(requests[0], silent, own[-1]))


async def transactions_end(trial: Trial, tap: DatabaseTap | None = None) -> bool:
    """Wait for what is unfinished now to finish, and for whatever the request then goes on to."""
    lane, limits, background = trial.lane, trial.limits, trial.usual.background
    tap, began, statements = tap or trial.tap, monotonic(), trial.history.statements
    operation = trial.case.operation
    pause = max(operation.longest_pause, operation.trailing_seconds) if operation else 0
    while work := {c: _work(c) for c in tap.channels if c.occupied and not _is_poller(trial, c)}:
        seen = len(statements)

        def unfinished(work: dict[Channel, object] = work) -> list[Channel]:
            return [c for c, what in work.items() if c.occupied and _work(c) is what]

        ended = await lane.until(lambda: not unfinished(), limits.release + pause)
        if lane.down:
            return False
        going_on = any(statement.sql not in background for statement in statements[seen:])
        out_of_time = monotonic() - began > limits.request
        if ended and (out_of_time or not going_on):
            break
        running = lane.stub.in_flight or any(channel.session.running for channel in unfinished())
        if not ended and (out_of_time or not (going_on or running)):
            if not (left := [c for c in unfinished() if not _is_poller(trial, c)]):
                break
            connection, silent = left[0].connection, monotonic() - began
            backends = await lane.observer.backends()
            if left[0] not in unfinished():  # the machine was slow, and so were we
                continue
            backend = next((b for b in backends if b.pid == connection.pid), None)
            trial.look(Lingering(connection, silent, backend, connection.last))
            await lane.finish(trial.bystander(), limits.pool_wait)
            return False
    return True


def _work(channel: Channel) -> object:
    return channel.connection.transaction or channel.connection.last


def _is_poller(trial: Trial, channel: Channel) -> bool:
    """Whether the connection is in use for background work alone."""
    connection, background = channel.connection, trial.usual.background
    transaction, last = connection.transaction, connection.last
    if not (last and background and last.sql in background):
        return False
    if not transaction:
        return last.sql.ordinary
    inside = [s.sql for s in trial.history.statements if s.transaction is transaction]
    older = transaction.began < trial.history.started
    return (older or any(sql.ordinary for sql in inside)) and background.issuperset(inside)


async def _look_at_sessions(trial: Trial) -> None:
    lane, survey, history = trial.lane, trial.survey, trial.history
    stateful = any(
        s.sql.stateful and s.sql not in trial.usual.background for s in history.statements
    )
    if not (stateful or trial.inspect_sessions):
        return
    # A connection that no request has used yet may still have its settings from connecting.
    used = {s.connection.pid for s in history.statements if s.sql in trial.usual.operation}
    for pid, settings in await session_state.sample(lane, survey):
        if pid in used or trial.config.database.pooler or not trial.case.operation:
            trial.look(SessionState(pid, survey.settings, settings, survey.varying_settings))
    deadline = monotonic() + trial.limits.release
    while locks := {lock for lock in await lane.observer.advisory_locks() if _is_new(trial, lock)}:
        if monotonic() > deadline:
            trial.look(AdvisoryLocks(Counter(pid for pid, *_ in locks)))
            break
        await lane.until(bool, RETRY_SECONDS)


def _is_new(trial: Trial, lock: tuple[int, ...]) -> bool:
    """Not the service's own lock from start-up, nor one on a connection that no request used."""
    pid, *key = lock
    used = trial.config.database.pooler or any(
        s.connection.pid == pid and s.sql in trial.usual.operation and not trial.is_foreign(s.sql)
        for s in trial.history.statements
    )
    return bool(used) and tuple(key) not in trial.survey.advisory_locks


async def _operation_works_again(trial: Trial) -> bool:
    """The operation can meet damage that the bystander does not: another pool, a stale flag."""
    attempts: list[Exchange] = []
    began = monotonic()
    while not trial.lane.down:
        try:
            await trial.prepare()
            await trial.replied(trial.send("again"))
            attempts.append(trial.flight.exchange)
        except Unwell as error:
            attempts.append(error.exchange)
        if attempts[-1].ok:
            if trial.operation.trailing_seconds:
                await finish_requests(trial)
            return True
        if len(attempts) > trial.usual.pools:
            if monotonic() - began > time_limit(trial):
                trial.look(Comeback(attempts))
                break
            await trial.until(bool, RETRY_SECONDS)
    return False
