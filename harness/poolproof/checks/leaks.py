"""Does the pool come back whole?"""

from collections.abc import Iterator

from poolproof.checks.evidence import backend_state, bystander_outcome, request_outcome
from poolproof.durations import format_duration
from poolproof.history.events import Call, Exchange
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import Capacity, Comeback, ConnectionCount, Lingering

WAITED_SECONDS = 0.2  # a request that fails sooner did not wait for a connection
DATA_ERRORS = ("22", "23", "P0")  # classes of SQLSTATE: bad values, constraints, RAISE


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
        if look.reached or _found_no_connection(history, look.attempts):
            summary = "a connection never comes back to the pool, though no transaction is open"
            yield finding("leaked-connection", summary, *evidence)
        elif _blames_the_connection(history, look.attempts):
            summary = "requests keep getting a connection that does not work"
            yield finding("poisoned-connection", summary, *evidence, *_errors(history))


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
        # After a provider's fault, a quick refusal may be a circuit breaker doing its job.
        breaker = not errors and any(isinstance(s.target, Call) for s in history.strikes)
        if _found_no_connection(history, look.attempts) and not (
            breaker and fail_at_once(look.attempts)
        ):
            summary = "the operation can no longer get a connection, though the bystander can"
            yield finding("leaked-connection", summary, evidence)
        elif _blames_the_connection(history, look.attempts) and not breaker:
            summary = "the operation keeps failing after the fault has passed"
            yield finding("poisoned-connection", summary, evidence, *errors)


def unexplained_failure(history: History) -> Exchange | None:
    """A request that keeps failing for a reason of the application's own, so nothing is proven."""
    if any(isinstance(strike.target, Call) for strike in history.strikes):
        return None
    looks: list[Capacity | Comeback] = [*history.seen(Capacity), *history.seen(Comeback)]
    return next(
        (a for look in looks for a in reversed(look.attempts) if a.status and not a.ok), None
    )


def _blames_the_connection(history: History, attempts: list[Exchange]) -> bool:
    """Not if the service turned the request down, or its SQL worked, or only its data was wrong."""
    last = next(attempt for attempt in reversed(attempts) if attempt.ending == "replied")
    own = [s for s in history.during(last) if s.sql not in history.usual.background]
    if codes := [statement.error for statement in own if statement.error]:
        return not codes[0].startswith(DATA_ERRORS)
    worked = any(statement.sql.ordinary and statement.tag for statement in own)
    return not worked and not 400 <= (last.status or 0) < 500


def connections_pile_up(history: History) -> Iterator[Finding]:
    for look in history.seen(ConnectionCount):
        if look.after - look.before >= max(look.requests / 2, look.capacity + 1):
            yield finding(
                "leaked-connection",
                "connections pile up: requests open new ones, or new pools, and never close them",
                f"{look.requests} requests, one at a time, took the service from"
                f" {look.before} to {look.after} open connections",
            )


def _found_no_connection(history: History, attempts: list[Exchange]) -> bool:
    if not fail_at_once(attempts):
        return True
    ran = [s for s in history.during(attempts[-1]) if s.sql not in history.usual.background]
    return history.usual.rejects_at_once and not ran


def fail_at_once(attempts: list[Exchange]) -> bool:
    ended = [attempt for attempt in attempts if attempt.ending == "replied"]
    return 2 * sum(attempt.seconds < WAITED_SECONDS for attempt in ended) > len(attempts)


def _errors(history: History) -> list[str]:
    struck = {id(strike.target) for strike in history.strikes}
    last_fault = max((strike.at for strike in history.strikes), default=0.0)
    failed = [
        s for s in history.statements if s.error and s.at > last_fault and id(s) not in struck
    ]
    return [f"SQLSTATE {statement.error} from: {statement.sql.text}" for statement in failed[-1:]]
