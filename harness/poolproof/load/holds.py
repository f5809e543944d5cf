"""How long connections are held, as far as the wire shows it.

A connection is held while a statement runs, while a transaction is open, and, with a pool that
resets connections on release, until that reset. Under load nothing says which request a statement
came from, so time is booked to a leg: a statement, and the one that followed in the same hold.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from poolproof.history.events import Connection, Sql, Statement

Leg = tuple[Sql, Sql | None]


class Span(NamedTuple):
    leg: Leg
    at: float
    held: float
    query: float


class Holds:
    def __init__(self, resets: bool) -> None:
        self._resets = resets
        self._latest: dict[Connection, Statement] = {}

    def feed(self, statements: Iterable[Statement]) -> Iterator[Span]:
        """Each statement's span comes once it is known how it ends."""
        for statement in statements:
            if earlier := self._latest.get(statement.connection):
                yield self._span(earlier, statement)
            self._latest[statement.connection] = statement
        for connection, statement in list(self._latest.items()):
            if connection.closed:
                yield self._span(self._latest.pop(connection), None, connection.closed)
            elif statement.done and not self._kept(statement, float("inf")):
                yield self._span(self._latest.pop(connection), None)

    def flush(self) -> Iterator[Span]:
        while self._latest:
            yield self._span(self._latest.popitem()[1], None)

    def _kept(self, statement: Statement, until: float) -> bool:
        transaction = statement.transaction
        if transaction and (transaction.ended is None or transaction.ended > until):
            return True
        return self._resets and statement.sql.kind not in ("reset", "set", "ping")

    def _span(self, statement: Statement, following: Statement | None, end: float = 0.0) -> Span:
        end = following.at if following else end or statement.done or statement.at
        query = min(statement.done or end, end) - statement.at
        pipelined = following and (statement.done or end) >= end
        if pipelined or self._kept(statement, end):
            leg = statement.sql, following.sql if following else None
            return Span(leg, statement.at, end - statement.at, query)
        return Span((statement.sql, None), statement.at, query, query)
