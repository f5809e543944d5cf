"""Does waiting for a connection end, and end fairly?"""

from collections.abc import Iterator

from poolproof.durations import format_duration
from poolproof.history.events import Connection
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import Exhaustion, Queued, Stall


def unbounded_wait(history: History) -> Iterator[Finding]:
    for look in history.seen(Exhaustion):
        if look.ended:
            continue
        evidence = (
            f"{look.waiter.request} was still waiting after {format_duration(look.seconds)}"
            f" (limit {format_duration(history.usual.reject_after)})"
        )
        if look.worker_blocked:
            summary = "a route with no SQL stalls too, so the worker is the limit, not the pool"
            yield finding("blocked-worker", summary, evidence)
        else:
            summary = "with the pool exhausted, a request waits without limit"
            yield finding("unbounded-wait", summary, evidence)


def starved_waiter(history: History) -> Iterator[Finding]:
    usual = history.usual
    for look in history.seen(Queued):
        waiter, newcomer = look.waiter, look.newcomer
        # A slow newcomer means a pool that was still recovering, and could not have served anyone.
        if waiter.ok or not newcomer.ok or newcomer.seconds > usual.pool_wait + look.usual_seconds:
            continue
        start, end = max(look.freed, waiter.sent), waiter.done or waiter.sent
        idle, busy_until = 0.0, start
        for began, ended in sorted([*_uses(history, start), (end, end)]):
            idle, busy_until = max(idle, min(began, end) - busy_until), max(busy_until, ended)
        if idle >= usual.release / 2 + look.usual_seconds:
            yield finding(
                "starved-waiter",
                "a queued request is not served, although the pool could serve it",
                f"it {waiter.outcome} after {format_duration(waiter.seconds)}, of which the pool"
                f" did nothing for {format_duration(idle)}",
                f"a newcomer was then served in {format_duration(newcomer.seconds)}",
            )
            return


def _uses(history: History, since: float) -> Iterator[tuple[float, float]]:
    """When the pool was visibly at work. A statement that was parked earlier only ends."""
    for connection in history.connections:
        moment = connection.ready or connection.closed or connection.opened
        yield moment, moment
    following: dict[Connection, float] = {}
    for statement in reversed(history.statements):
        connection, ended = statement.connection, statement.done or statement.at
        if statement.sql not in history.usual.background:
            if statement.at < since:
                yield ended, ended
            elif statement.transaction:
                yield statement.at, statement.transaction.ended or ended
            elif statement.sql.ordinary and not (statement.tag or statement.error):
                yield statement.at, following.get(connection, ended)  # a cursor, between batches
            else:
                yield statement.at, ended
        following[connection] = statement.at


def self_deadlock(history: History) -> Iterator[Finding]:
    for look in history.seen(Stall):
        if look.cured_by_one_more:
            last = [f"its last statement before that: {look.last.sql.text}"] if look.last else []
            yield finding(
                "self-deadlock",
                "a request holds one connection while it waits for another of the same pool",
                f"it stood still for {format_duration(look.seconds)} with the pool to itself",
                *last,
                "with one more connection it does not",
            )
            return
