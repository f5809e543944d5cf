"""Which transaction each statement ran in, and what became of each write.

The server is believed, never the SQL: command tags say what happened, and ReadyForQuery has
the last word. A COMMIT can be tagged ROLLBACK, and COMMIT AND CHAIN leaves a transaction open.
"""

from poolproof.history.events import Connection, Fate, SqlKind, Statement, Transaction

IDLE, FAILED = b"IE"


class Transactions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._writes: list[Statement] = []  # acknowledged and not yet durable
        self._savepoints: list[int] = []  # how many writes came before each

    def completed(self, statement: Statement, part: SqlKind, tag: str, now: float) -> None:
        connection = self._connection
        if part == "begin" and not connection.transaction:
            connection.transaction = Transaction(connection, statement.at, strict=connection.strict)
        transaction = connection.transaction
        if transaction and not statement.transaction:
            statement.transaction = transaction
        if part == "write":
            if not tag.endswith(" 0") and statement.fate != "pending":
                statement.fate = "pending"
                self._writes.append(statement)
        elif part == "commit" or part == "rollback":
            self._end("discarded" if tag == "ROLLBACK" else "committed", now)
        elif part == "savepoint":
            if tag == "SAVEPOINT":
                self._savepoints.append(len(self._writes))
            elif self._savepoints:
                self._savepoints.pop()
        elif part == "rollback-to":
            kept = self._savepoints[-1] if self._savepoints else 0
            for write in self._writes[kept:]:
                write.fate = "undone"
            del self._writes[kept:]
        elif statement.sql.strict:
            (transaction or connection).strict = True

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

    def _end(self, fate: Fate, now: float) -> None:
        for write in self._writes:
            write.fate = fate
        self._writes.clear()
        self._savepoints.clear()
        if transaction := self._connection.transaction:
            transaction.ended, transaction.committed = now, fate == "committed"
            self._connection.transaction = None
