"""Does the pool come back whole?"""

from collections.abc import Iterator

from poolproof.checks.evidence import backend_state, bystander_outcome, request_outcome
from poolproof.durations import format_duration
from poolproof.history.events import Exchange
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import Capacity, Comeback, ConnectionCount, Lingering

WAITED_SECONDS = 0.2  # a request that fails sooner did not wait for a connection


def leaked_transaction(history: History) -> Iterator[Finding]:
    for look in history.seen(Lingering)[:1]:
        last = [f"its last statement: {look.last.sql.text}"] if look.last else []
        yield finding(
            "leaked-transaction",
            "a transaction outlives its request",
            backend_state(look.connection, look.backend),
            *last,
            *request_outcome(history),
            f"nothing had ended it {format_duration(look.silent)} later"
            f" (limit {format_duration(history.usual.release)})",
            *bystander_outcome(history),
        )


def lost_capacity(history: History) -> Iterator[Finding]:
    for look in history.seen(Capacity):
        if look.reached >= look.expected:
            continue
        evidence = [
            f"{look.reached} of {look.expected} connections could be used after"
            f" {format_duration(look.waited)} (limit {format_duration(look.limit)})",
            *request_outcome(history),
            *bystander_outcome(history),
        ]
        if not look.reached and _fail_at_once(look.attempts):
            summary = "requests keep getting a connection that does not work"
            yield finding("poisoned-connection", summary, *evidence, *_errors(history))
        else:
            summary = "a connection never comes back to the pool, though no transaction is open"
            yield finding("leaked-connection", summary, *evidence)


def no_comeback(history: History) -> Iterator[Finding]:
    for look in history.seen(Comeback):
        last = look.attempts[-1]
        if last.ok:
            continue
        evidence = (
            f"sent {len(look.attempts)} more times with no fault; the last {last.outcome}"
            f" after {format_duration(last.seconds)}"
        )
        errors = _errors(history)
        database_fault = any(hasattr(strike.target, "sql") for strike in history.strikes)
        if not _fail_at_once(look.attempts):
            summary = "the operation can no longer get a connection, though the bystander can"
            yield finding("leaked-connection", summary, evidence)
        elif errors or database_fault:  # otherwise it may be a circuit breaker doing its job
            summary = "the operation keeps failing after the fault has passed"
            yield finding("poisoned-connection", summary, evidence, *errors)


def connections_pile_up(history: History) -> Iterator[Finding]:
    for look in history.seen(ConnectionCount):
        if look.after - look.before >= max(look.requests / 2, look.capacity + 1):
            yield finding(
                "leaked-connection",
                "connections pile up: requests open new ones, or new pools, and never close them",
                f"{look.requests} requests, one at a time, took the service from"
                f" {look.before} to {look.after} open connections",
            )


def _fail_at_once(attempts: list[Exchange]) -> bool:
    ended = [attempt for attempt in attempts if attempt.ending == "replied"]
    return 2 * sum(attempt.seconds < WAITED_SECONDS for attempt in ended) > len(attempts)


def _errors(history: History) -> list[str]:
    struck = {id(strike.target) for strike in history.strikes}
    last_fault = max((strike.at for strike in history.strikes), default=0.0)
    failed = [
        s for s in history.statements if s.error and s.at > last_fault and id(s) not in struck
    ]
    return [f"SQLSTATE {statement.error} from: {statement.sql.text}" for statement in failed[-1:]]
