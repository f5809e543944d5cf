"""Are the limits in place that keep a bad day from becoming an outage?

Findings are grouped by summary, so figures that vary belong in the evidence.
"""

from collections.abc import Iterator

from poolproof.durations import format_duration
from poolproof.history.events import Call, Statement
from poolproof.history.findings import Finding, finding
from poolproof.history.guardrails import (
    FailedInitialisation,
    Headroom,
    InvalidStart,
    Proof,
    Timeouts,
)
from poolproof.history.history import History

# The first of each pair never fires unless it is below the second.
NESTED = [
    ("lock_timeout", "statement_timeout"),
    ("statement_timeout", "transaction_timeout"),
    ("idle_in_transaction_session_timeout", "transaction_timeout"),
]


def timeouts(history: History) -> Iterator[Finding]:
    for look in history.seen(Timeouts):
        where = f"read on connection {look.statement.connection.pid}, {look.moment}"
        limits = {name: setting.seconds for name, setting in look.settings.items()}
        strays = _left_by_another_client(history, look)
        limits |= dict.fromkeys(strays, 0)
        if missing := [name for name in look.required if limits.get(name) == 0]:
            pooled = history.usual.transaction_pooling
            names = " or ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
            yield finding(
                "guardrail",
                f"the service's statements run with no {names}",
                where,
                *["a SET stays with the server's connection, not with the service's"]
                * bool(strays),
                fix="Behind transaction pooling, use ALTER ROLE ... SET, or SET LOCAL."
                if pooled
                else "Set them for the role or as connection parameters. A SET has to be sent on "
                "every new connection, and again after the pool's reset.",
            )
        for inner, outer in NESTED:
            if limits.get(inner, 0) >= limits.get(outer, 0) > 0:
                yield finding(
                    "guardrail",
                    f"{inner} is not below {outer}, so it never fires",
                    f"{format_duration(limits[inner])} against {format_duration(limits[outer])}",
                    where,
                    fix=f"Lower {inner}.",
                )
        for name, most in look.at_most.items():
            if limits.get(name, 0) > most:
                yield finding(
                    "guardrail",
                    f"{name} is longer than guardrails.at_most allows",
                    f"{format_duration(limits[name])} (limit {format_duration(most)}), {where}",
                    fix=f"Lower {name}.",
                )


def _left_by_another_client(history: History, look: Timeouts) -> list[str]:
    """Behind transaction pooling, a SET counts only if this very transaction sent it."""
    transaction = look.statement.connection.transaction or look.statement.transaction
    own = transaction and any(
        s.transaction is transaction and ("set" in s.sql.parts or s.sql.stateful)
        for s in history.statements
    )
    if own or not history.usual.transaction_pooling:
        return []
    return [name for name, setting in look.settings.items() if setting.source == "session"]


def timeout_never_fires(history: History) -> Iterator[Finding]:
    for look in history.seen(Proof):
        wait = "wait for a lock" if look.timeout == "lock_timeout" else "slow statement"
        seen = (
            f"a real {wait} ended after {format_duration(look.seconds)};"
            f" {look.timeout} is {format_duration(look.limit)}"
        )
        if look.ended_by == "service":
            yield finding(
                "guardrail",
                f"the service gives up on a statement before {look.timeout} can fire",
                seen,
                fix="Make the client's deadline the longer one. The server's timeout stops the "
                "work and keeps the connection; the client's may do neither.",
            )
        elif look.ended_by == "other":
            summary = f"{look.timeout} is set, but is not what ends a {wait}"
            yield finding(
                "guardrail", summary, seen, fix="Make it the shortest limit that applies."
            )


def failed_initialisation(history: History) -> Iterator[Finding]:
    for look in history.seen(FailedInitialisation):
        failed = look.statement
        what = f"connection {failed.connection.pid} got an error for: {failed.sql.text}"
        fix = "Await the initialisation, and close the connection and free its slot if it fails."
        if used := _first_use(history, failed):
            summary = "a connection whose initialisation SQL failed is handed out"
            yield finding("guardrail", summary, what, f"it then ran: {used.sql.text}", fix=fix)
        elif not look.recovered:
            summary = "the service does not recover when a connection's initialisation SQL fails"
            yield finding("guardrail", summary, what, fix=fix)


def _first_use(history: History, failed: Statement) -> Statement | None:
    for later in history.statements[history.statements.index(failed) + 1 :]:
        if later.connection is failed.connection:
            if later.sql == failed.sql and not later.error:
                break  # it was tried again, and worked
            if later.sql.ordinary and later.sql in history.usual.bystander:
                return later
    return None


def idempotency_keys(history: History) -> Iterator[Finding]:
    in_doubt: dict[tuple[str, str | None], Call] = {}
    for call in history.calls:
        if not call.ledger:  # a lookup settles a server error, but not a call that may yet arrive
            in_doubt = {key: c for key, c in in_doubt.items() if c.status is None}
            continue
        if call.ledger in history.usual.at_least_once:
            continue
        name, earlier = f"{call.provider}: {call.route}", in_doubt.pop(_effect(call), None)
        if not call.key and call.route.startswith("POST"):
            summary = f"{name} is sent with no idempotency key"
            yield finding("guardrail", summary, fix="Store a key first, and send it.")
        elif earlier and earlier.key != call.key:
            yield finding(
                "guardrail",
                f"{name} is retried under a new idempotency key",
                f"the call before it got {earlier.status or 'no answer'}, and may have worked",
                fix="Store the key before the first call, and send the same one on every retry.",
            )
        if call.reference and (call.status or 500) >= 500:
            in_doubt[_effect(call)] = call


def _effect(call: Call) -> tuple[str, str | None]:
    return f"{call.provider}: {call.route}", call.reference


def headroom(history: History) -> Iterator[Finding]:
    for look in history.seen(Headroom):
        total = look.per_instance * look.instances + look.reconciler
        if total + look.wanted > look.max_connections:
            reconciler = f" + {look.reconciler} for the reconciler" * bool(look.reconciler)
            yield finding(
                "guardrail",
                "with every pool full, too few of the server's connections are left",
                f"{look.instances} instances x {look.per_instance}{reconciler} = {total}",
                f"max_connections is {look.max_connections}, and {look.wanted} must stay free",
                fix="Lower the pool's size or overflow, or put a pooler in front of the server.",
            )


def invalid_settings(history: History) -> Iterator[Finding]:
    for look in history.seen(InvalidStart):
        if look.ready or not look.exit_code:
            does = "keeps running" if look.exit_code is None else "exits with code 0"
            settings = " ".join(f"{name}={value}" for name, value in look.variables.items())
            yield finding(
                "guardrail",
                f"the service {'starts' if look.ready else does} with {settings}",
                "guardrails.invalid lists that as invalid",
                fix="Validate settings at start-up, and exit with an error that names the setting.",
            )
