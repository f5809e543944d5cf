"""Does a request get a connection with another request's past, or present, on it?"""

from collections import Counter
from collections.abc import Iterable, Iterator

from poolproof.durations import format_duration
from poolproof.history.events import Connection, Statement, Transaction
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import AdvisoryLocks, DeadConnectionKept, SessionState, StrayCancel

UNKNOWN_OR_DUPLICATE_STATEMENT = {"26000", "42P05"}


def shared_transaction(history: History) -> Iterator[Finding]:
    usual = history.usual
    owned = {s.target.transaction for s in history.strikes if isinstance(s.target, Statement)}
    owned |= {
        s.transaction
        for s in history.statements
        if s.sql.ordinary and s.sql in usual.operation and s.sql not in usual.bystander
    }
    transactions = {transaction for transaction in owned if transaction}
    intruder = _bystander_inside(history, transactions) or _poller_inside(history, transactions)
    if intruder:
        yield finding(
            "poisoned-connection",
            "one request's statement runs inside another's transaction",
            f"on backend {intruder.connection.pid}, before the operation's transaction had ended,"
            f" came: {intruder.sql.text}",
            "so the connection was back in the pool between BEGIN and COMMIT",
        )


def _bystander_inside(history: History, transactions: set[Transaction]) -> Statement | None:
    """The operation may run the same SQL, so the bystander's must also be missing elsewhere."""
    for exchange in history.sent("bystander"):
        during = [s for s in history.during(exchange) if s.sql.ordinary]
        outside = Counter(s.sql for s in during if s.transaction not in transactions)
        for statement in during:
            sql = statement.sql
            if (
                exchange.ok
                and statement.transaction in transactions
                and outside[sql] < history.usual.bystander.get(sql, 0)
                and _beyond_own(history, statement)
            ):
                return statement
    return None


def _beyond_own(history: History, statement: Statement) -> bool:
    """Whether the transaction has more of this statement than the operation accounts for."""
    same = sum(
        s.sql == statement.sql and s.transaction is statement.transaction
        for s in history.statements
    )
    return same > history.usual.in_transaction.get(statement.sql, 0)


def _poller_inside(history: History, transactions: set[Transaction]) -> Statement | None:
    """A poller's BEGIN and COMMIT can end a leaked transaction before anyone looks."""
    used: set[Transaction] = set()
    begun_again: set[Transaction] = set()
    for statement in history.statements:
        transaction, sql = statement.transaction, statement.sql
        if not transaction or transaction not in transactions:
            continue
        if sql.kind == "begin" and transaction in used:
            begun_again.add(transaction)
        elif sql.ordinary and sql not in history.usual.background:
            used.add(transaction)
        elif sql.ordinary and transaction in begun_again:
            return statement
    return None


def dead_connection_kept(history: History) -> Iterator[Finding]:
    for look in history.seen(DeadConnectionKept):
        if any(exchange.ok for exchange in look.bystanders):
            continue
        ends = [exchange.seconds for exchange in look.bystanders if exchange.ending == "replied"]
        # Requests that wait for the pool fail together. Those that are lent it fail in turn.
        in_turn = len(ends) > 1 and max(ends) - min(ends) > look.gave_up_after / 3
        evidence = [f"the service gave up on it after {format_duration(look.gave_up_after)}"]
        evidence += [
            f"a later request {exchange.outcome} after {format_duration(exchange.seconds)}"
            for exchange in look.bystanders
        ]
        if in_turn:
            summary = "a connection that stopped answering is lent to one request after another"
            yield finding("poisoned-connection", summary, *evidence)
        else:
            yield finding(
                "guardrail",
                "a connection that stopped answering keeps its place in the pool until TCP ends it",
                *evidence,
                fix="Close the connection when its statement times out, without waiting for it.",
            )


def stray_cancel(history: History) -> Iterator[Finding]:
    for look in history.seen(StrayCancel):
        if not look.victim.ok:
            yield finding(
                "poisoned-connection",
                "a cancel meant for one request can hit the next",
                f"backend {look.statement.connection.pid} was lent again while its CancelRequest"
                f" was still on its way, and the bystander {look.victim.outcome}",
                fix="After sending a cancel, wait for the server to take it, or discard the "
                "connection.",
            )


def leaked_settings(history: History) -> Iterator[Finding]:
    for look in history.seen(SessionState):
        changed = [
            name
            for name, value in look.found.items()
            if name not in look.ignored and value not in look.allowed.get(name, ())
        ]
        if changed:
            pooling = "under transaction pooling, " if history.usual.transaction_pooling else ""
            yield finding(
                "leaked-session-state",
                f"{pooling}a request's settings are still there for the next borrower",
                f"the bystander ran with the operation's {', '.join(sorted(changed))}",
            )
            return


def leaked_advisory_locks(history: History) -> Iterator[Finding]:
    for look in history.seen(AdvisoryLocks):
        for pid, count in list(look.held.items())[:1]:
            yield finding(
                "leaked-session-state",
                "an advisory lock outlives its request",
                f"backend {pid} is idle and still holds {count} session-level advisory locks",
            )


def lost_prepared_statements(connections: Iterable[Connection]) -> Iterator[Finding]:
    """For a service that fails with no fault behind a pooler in transaction mode."""
    seen = {code for connection in connections for code in connection.sqlstates}
    if codes := sorted(seen & UNKNOWN_OR_DUPLICATE_STATEMENT):
        yield finding(
            "leaked-session-state",
            "named prepared statements break under transaction pooling",
            f"SQLSTATE {' and '.join(codes)} once the pooler had switched backends",
            fix="Turn named statements off (asyncpg: statement_cache_size=0; psycopg: "
            "prepare_threshold=None; pgjdbc: prepareThreshold=0), or use session pooling.",
        )
