"""Does a reply that says "done" mean that the writes were committed?"""

from collections import Counter
from collections.abc import Iterator

from poolproof.history.events import Exchange, Statement
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import Books, Lingering

CLAIM_NO_WRITE = ("GET ", "HEAD ")


def false_success(history: History) -> Iterator[Finding]:
    if any(books.stuck for books in history.seen(Books)):
        return  # the work is the reconciler's now, and the books will judge it
    lost_fates = ("discarded", "pending") if history.seen(Lingering) else ("discarded",)
    for exchange, writes in _successes(history):
        kept = Counter(write.sql for write in writes if write.fate in ("committed", "unknown"))
        for index, write in enumerate(writes):
            if (
                write.fate not in lost_fates
                or write.at > (exchange.done or 0)
                or write.sql in history.usual.after_reply
                or kept[write.sql] >= history.usual.operation[write.sql]
                or any(w.sql == write.sql and w.fate == "committed" for w in writes[index:])
            ):
                continue
            evidence = [
                f"the request {exchange.outcome}",
                f"the server had acknowledged, but never committed: {write.sql.text}",
                *_ending(history, write),
            ]
            # A side write that failed openly, after which the request went on to its real work.
            went_on = any(w.fate == "committed" for w in writes[index:])
            if exchange.request.startswith(CLAIM_NO_WRITE) or (
                went_on and _was_told(history, write)
            ):
                yield finding("swallowed-error", "a failed write is passed over", *evidence)
            else:
                yield finding("false-success", "the reply says success for a lost write", *evidence)
            return


def swallowed_error(history: History) -> Iterator[Finding]:
    struck = {id(strike.target) for strike in history.strikes}
    for exchange, writes in _successes(history):
        for index, write in enumerate(writes):
            if not (write.error and id(write) in struck):
                continue
            redone = any(w.sql == write.sql and not w.error for w in writes[index:])
            alone = not any(other.fate == "discarded" for other in writes)
            awaited = write.sql not in history.usual.after_reply
            if awaited and alone and not redone:
                yield finding(
                    "swallowed-error",
                    "a failed write is passed over",
                    f"SQLSTATE {write.error} from: {write.sql.text}",
                    f"the request {exchange.outcome}",
                )
                return


def _successes(history: History) -> Iterator[tuple[Exchange, list[Statement]]]:
    """Each successful request that had the operation to itself, with the writes from then on."""
    usual, exchanges = history.usual, history.sent("operation", "again", "before")
    writes = [s for s in history.statements if s.sql in usual.operation and _changes_rows(s)]
    busy_until = 0.0
    for exchange, following in zip(exchanges, [*exchanges[1:], None], strict=False):
        end = following.sent if following else float("inf")
        alone = busy_until <= exchange.sent and (exchange.done or end) <= end
        busy_until = max(busy_until, exchange.done or float("inf"))
        if alone and exchange.role != "before" and exchange.ok and (exchange.status or 0) < 400:
            yield exchange, [write for write in writes if exchange.sent <= write.at < end]


def _changes_rows(statement: Statement) -> bool:
    """A scratch table is made to be thrown away."""
    return statement.sql.kind == "write" and not statement.tag.startswith(("CREATE", "DROP"))


def _last_of_transaction(history: History, write: Statement) -> Statement:
    same = (s for s in reversed(history.statements) if s.transaction is write.transaction)
    return next(same) if write.transaction else write


def _was_told(history: History, write: Statement) -> bool:
    last = _last_of_transaction(history, write)
    return not (last.sql.kind == "commit" and last.tag == "ROLLBACK")


def _ending(history: History, write: Statement) -> list[str]:
    last = _last_of_transaction(history, write)
    if last.sql.kind == "commit" and last.error:
        return [f"its COMMIT failed with SQLSTATE {last.error}"]
    if last.sql.kind == "commit" and last.tag:
        return ["its COMMIT came after an error, and the server answered ROLLBACK"]
    if last.sql.kind == "rollback":
        return ["its transaction was rolled back"]
    return ["its connection ended first"] if write.connection.closed else []
