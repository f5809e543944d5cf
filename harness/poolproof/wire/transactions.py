"""Which transaction each statement ran in, and what became of each write.

The server is believed, never the SQL: command tags say what happened, and ReadyForQuery has
the last word. A COMMIT can be tagged ROLLBACK, and COMMIT AND CHAIN leaves a transaction open.
"""

import re

from poolproof.history.events import Connection, Fate, Sql, Statement, Transaction
from poolproof.wire.shapes import WithSavepoints

IDLE, FAILED = b"IE"
_RESETS_ISOLATION = re.compile(r"(reset|discard) (all|default_transaction_isolation)", re.I)


class Transactions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._writes: list[Statement] = []  # acknowledged and not yet durable
        self._savepoints: list[tuple[str, int]] = []  # each name, and the writes before it

    def completed(self, statement: Statement, index: int, tag: str, now: float) -> None:
        """The part of the statement with this index has run."""
        connection, sql = self._connection, statement.sql
        part = sql.parts[index] if index < len(sql.parts) else "ping"
        if part == "begin" and not connection.transaction:
            connection.transaction = Transaction(connection, statement.at, strict=connection.strict)
        transaction = connection.transaction
        if transaction and not statement.transaction:
            statement.transaction = transaction
        if part == "read":
            return
        if part == "write":
            if not tag.endswith(" 0") and statement.fate != "pending":
                statement.fate = "pending"
                self._writes.append(statement)
        elif part == "commit" or part == "rollback":
            self._end("discarded" if tag == "ROLLBACK" else "committed", now)
        elif part in ("savepoint", "rollback-to") and isinstance(sql, WithSavepoints):
            self._savepoint(sql.savepoints[index], tag)
        elif part in ("begin", "set") and "isolation" in sql.text.lower():
            self._isolate(sql)
        elif part == "reset" and _RESETS_ISOLATION.search(sql.text):
            connection.strict = False

    def failed(self, statement: Statement | None, now: float) -> None:
        if transaction := self._connection.transaction:
            transaction.aborted = True
            if statement:
                statement.transaction = transaction
        else:
            self._end("discarded", now)

    def ready(self, status: int, now: float) -> None:
        connection = self._connection
        if status != IDLE:
            if not connection.transaction:
                connection.transaction = Transaction(connection, now, strict=connection.strict)
            connection.transaction.aborted = status == FAILED
        elif connection.transaction:
            self._end("discarded" if connection.transaction.aborted else "committed", now)
        elif self._writes:
            self._end("committed", now)

    def closed(self, commit_in_flight: bool, now: float) -> None:
        self._end("unknown" if commit_in_flight else "discarded", now)

    def _savepoint(self, name: str, tag: str) -> None:
        names = [known for known, _ in self._savepoints]
        if tag == "SAVEPOINT":
            self._savepoints.append((name, len(self._writes)))
        elif name in names:
            latest = len(names) - 1 - names[::-1].index(name)
            if tag == "ROLLBACK":
                kept = self._savepoints[latest][1]
                for write in self._writes[kept:]:
                    write.fate = "undone"
                del self._writes[kept:]
            del self._savepoints[latest + (tag == "ROLLBACK") :]

    def _isolate(self, sql: Sql) -> None:
        text, connection = sql.text.lower(), self._connection
        if "default_transaction_isolation" in text or "characteristics" in text:
            connection.strict = sql.strict
        elif connection.transaction:
            connection.transaction.strict = sql.strict

    def _end(self, fate: Fate, now: float) -> None:
        for write in self._writes:
            write.fate = fate
        self._writes.clear()
        self._savepoints.clear()
        if transaction := self._connection.transaction:
            transaction.ended, transaction.committed = now, fate == "committed"
            self._connection.transaction = None
