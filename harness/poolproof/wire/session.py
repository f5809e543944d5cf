"""One connection's conversation after its opening packet.

Theory of operation. The server answers in order, so every message that earns an answer joins
a queue when it is sent, and each answer settles the head of that queue. After an error in the
extended protocol the server ignores everything up to the next Sync, and so does the queue.

Faults never imitate the server. To fail a statement we send one that really fails, so that the
transaction is really aborted, and only reword the error. Our own statements join the same queue,
marked hidden, and their answers are cut out of the stream.
"""

import re
from collections import deque
from dataclasses import dataclass, field

from poolproof.history.events import Connection, Sql, Statement
from poolproof.wire import literals, messages, shapes
from poolproof.wire.messages import ProtocolError, SqlError, length_at
from poolproof.wire.transactions import Transactions

PARSE, BIND, DESCRIBE, EXECUTE, CLOSE, SYNC, FLUSH, QUERY, CALL = b"PBDECSHQF"
COPY_DONE, COPY_FAIL = b"cf"
DATA_ROW, COPY_DATA, COMPLETE, EMPTY, SUSPENDED, ERROR, READY, KEY, COPY_IN = b"DdCIsEZKG"
# The answers that say nothing but "done", and the message that each belongs to.
_PLAIN_ANSWERS = dict(zip(b"123Tn", b"PBCDD", strict=True))
_READ_WHOLE = frozenset(b"CEZK")
_MARKER = "poolproof_fault"
_FAILS_AT_COMMIT = f"declare poolproof_cursor cursor with hold for select current_setting('{_MARKER}')"
_DOTTED_NAME = re.compile(rb"[A-Za-z_]\w{0,62}(?:\.[A-Za-z_]\w{0,62})+")
_MOST_CUSTOM_SETTINGS = 200
_UNKNOWN = Sql("(a portal opened in SQL)", "read", ("read",))


@dataclass
class Answer:
    """The result of a hidden statement."""

    rows: list[list[str | None]] = field(default_factory=list)
    done: bool = False
    error: str | None = None


Pending = tuple[int, Statement | Answer | None]


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.cancel_key = b""
        self.flushed = True  # the server has been asked for all the answers that it owes
        self.suspended = False  # a statement ran and no Sync has ended its implicit transaction
        self.copying = False
        self.tampering = 0  # answers still to cut out or reword
        self.custom_settings: set[str] = set()  # likely names, since pg_settings lists none
        self.queue: deque[Pending] = deque()
        self._transactions = Transactions(connection)
        self._prepared: dict[bytes, Sql] = {}
        self._portals: dict[bytes, Sql] = {}
        self._part = 0  # of the simple Query at the head of the queue
        self._synced = True
        self._discarding = False
        self._reworded: SqlError | None = None
        self._tail = b""  # the start of a server message that is not whole yet
        self._tail_sent = 0
        self._skip = 0  # the rest of a server message that passes unread

    @property
    def transparent(self) -> bool:
        """Whether `received` will return the next bytes as they are."""
        return not self.tampering and self._tail_sent == len(self._tail)

    @property
    def running(self) -> bool:
        """Whether a statement is unanswered. A Close that nobody flushed does not count."""
        return any(owner or kind == SYNC for kind, owner in self.queue)

    @property
    def awaits_ready(self) -> bool:
        return any(kind in (SYNC, QUERY) for kind, _ in self.queue)

    def statement(self, message: bytes, now: float) -> Statement | None:
        """The statement that a client message runs, if it runs one."""
        kind = message[0]
        if kind == EXECUTE:
            return Statement(self.connection, self._portals.get(message[5:-5], _UNKNOWN), now)
        if kind == QUERY:
            sql = shapes.shape(message[5:-1])
            if sql.stateful:
                self._note_settings(message)
            return Statement(self.connection, sql, now)
        return None

    def sent(self, message: bytes, owner: Statement | Answer | None = None) -> None:
        """Note a message that went to the server."""
        kind = message[0]
        if kind == SYNC:
            if not self.copying:
                self.queue.append((SYNC, owner))
                self.flushed = self._synced = True
                self._discarding = False
            return
        if kind == BIND:
            portal, name = messages.two_strings(message)
            bound = self._portals[portal] = self._prepared.get(name, _UNKNOWN)
            if bound.stateful:
                self._note_settings(message)
        elif kind == PARSE:
            name, sql = messages.two_strings(message)
            parsed = self._prepared[name] = shapes.shape(sql)
            if parsed.stateful:
                self._note_settings(message)
        elif kind == CLOSE:
            (self._portals if message[5:6] == b"P" else self._prepared).pop(message[6:-1], None)
        elif kind == COPY_DONE or kind == COPY_FAIL:
            if self.queue and not self.copying:
                self.queue.append((COPY_DONE, None))  # sent ahead of the server's invitation
            self.copying = False
            return
        elif kind not in (EXECUTE, DESCRIBE, QUERY, CALL):
            self.flushed |= kind == FLUSH
            return
        self.flushed = self._synced = kind == QUERY or kind == CALL
        if not self._discarding:
            self.queue.append((kind, owner))
            self.tampering += isinstance(owner, Answer)

    def failing(self, message: bytes, statement: Statement, error: SqlError) -> bytes:
        """What to send in place of `message` for its statement to fail with `error`."""
        self._reworded = error
        self.tampering += 1
        before = b""
        if statement.sql.kind == "commit":
            # Replacing COMMIT would leave the transaction open, which no real failure does.
            before = self.asking(_FAILS_AT_COMMIT, Answer())
        elif message[0] == EXECUTE:
            message = messages.execute(_MARKER)
        else:
            parts = literals.split(shapes.decode(message[5:-1])) or [""]
            parts[statement.sql.parts.index(statement.sql.kind)] = f"show {_MARKER}"
            message = messages.query("\n;".join(parts))
        self.sent(message, statement)
        return before + message

    def asking(self, sql: str, answer: Answer) -> bytes:
        """What to send to run a statement that the client will not hear of."""
        last = messages.message(b"S" if self._synced else b"H")
        self.tampering += self._synced
        batch = [*messages.run_named("poolproof_look", sql), last]
        for message in batch:
            self.sent(message, answer)
        return b"".join(batch)

    def received(self, data: bytes, now: float) -> bytes:
        """Note the server's bytes. Return those for the client: the same, unless tampering."""
        if self._skip >= len(data):
            self._skip -= len(data)
            return data
        editing = not self.transparent
        start, copied, kept = self._skip, self._tail_sent, []
        buffer = self._tail + data if self._tail else data
        size = len(buffer)
        while start + 5 <= size:
            kind = buffer[start]
            end = start + 1 + length_at(buffer, start + 1)[0]
            if end < start + 5:
                raise ProtocolError("a message shorter than its header")
            if (kind == DATA_ROW or kind == COPY_DATA) and not editing:
                start = end
                continue
            if end > size and (kind in _READ_WHOLE or self._hidden()):
                break
            instead = self._answered(kind, buffer[start + 5 : end], now)
            if instead is not None:
                kept += [buffer[copied:start], instead]
                copied = end
            start = end
        self._skip, self._tail = max(0, start - size), buffer[start:]
        if not editing:
            self._tail_sent = len(self._tail)
            return data
        self._tail_sent = max(0, copied - start)
        return b"".join([*kept, buffer[copied:start]])

    def closed(self, now: float) -> None:
        running = [owner for _, owner in self.queue if isinstance(owner, Statement)]
        autocommit = not self.connection.transaction and self._synced
        committing = any("commit" in statement.sql.parts for statement in running)
        self._transactions.closed(committing or autocommit, now)
        while self.queue:
            self._drop(now, None)
        self.suspended = False

    def _note_settings(self, message: bytes) -> None:
        if len(self.custom_settings) < _MOST_CUSTOM_SETTINGS:
            self.custom_settings.update(map(bytes.decode, _DOTTED_NAME.findall(message, 5)))

    def _hidden(self) -> bool:
        return bool(self.queue) and isinstance(self.queue[0][1], Answer)

    def _answered(self, kind: int, body: bytes, now: float) -> bytes | None:
        """Account for one server message. Return what replaces it, or None to let it pass."""
        asked, owner = self.queue[0] if self.queue else (0, None)
        if kind in _PLAIN_ANSWERS:
            if asked != _PLAIN_ANSWERS[kind]:
                return None
            self._drop(now, None)
        elif kind == COMPLETE or kind == EMPTY or kind == SUSPENDED:
            if isinstance(owner, Statement):
                self._completed(owner, body[:-1].decode("latin-1"), now)
            if asked == EXECUTE:
                self.suspended |= isinstance(owner, Statement)
                self._drop(now, None)
        elif kind == READY:
            return self._ready(body, now)
        elif kind == ERROR:
            return self._failed(body, now)
        elif kind == DATA_ROW and isinstance(owner, Answer):
            owner.rows.append(messages.row(body))
        else:
            if kind == KEY:
                self.cancel_key, self.connection.pid = body, int.from_bytes(body[:4])
            elif kind == COPY_IN:
                self._copy_began()
            return None
        return b"" if isinstance(owner, Answer) else None

    def _completed(self, statement: Statement, tag: str, now: float) -> None:
        parts = statement.sql.parts
        part = parts[self._part] if self._part < len(parts) else "ping"
        self._part += 1
        statement.tag = tag
        self._transactions.completed(statement, part, tag, now)

    def _ready(self, body: bytes, now: float) -> bytes | None:
        hidden = False
        while self.queue:
            hidden = self._hidden()
            if self._drop(now, None) in (SYNC, QUERY, CALL):
                break
        self.suspended = False
        self._transactions.ready(body[0] if body else 0, now)
        if self.connection.ready is None:
            self.connection.ready = now
        if self._reworded and not self.queue:  # the statement was skipped after another error
            self._reworded = None
            self.tampering -= 1
        return b"" if hidden else None

    def _failed(self, body: bytes, now: float) -> bytes | None:
        instead, code = None, messages.sqlstate(body)
        if self._reworded and _MARKER.encode() in body:
            instead, code = self._reworded.encode(), self._reworded.sqlstate
            self._reworded = None
            self.tampering -= 1
        self.copying = False
        self.connection.sqlstates.add(code)
        asked, failed = self.queue[0] if self.queue else (SYNC, None)
        if asked == QUERY and isinstance(failed, Statement):
            failed.error = code
        elif asked not in (SYNC, CALL):
            while self.queue and self.queue[0][0] != SYNC:
                if not isinstance(failed, Statement):
                    failed = self.queue[0][1]
                self._drop(now, code)
            self._discarding = not self.queue
            if self._hidden():
                instead = b""  # our own Sync follows, so the client is none the worse
        self._transactions.failed(failed if isinstance(failed, Statement) else None, now)
        return instead

    def _copy_began(self) -> None:
        """The server ignores Sync until the copy ends."""
        if not self.queue:
            return
        head, self.copying = self.queue.popleft(), True
        while self.queue and self.copying:
            self.copying = self.queue.popleft()[0] != COPY_DONE
        self.queue.appendleft(head)

    def _drop(self, now: float, error: str | None) -> int:
        kind, owner = self.queue.popleft()
        if isinstance(owner, Statement):
            owner.done, self._part = now, 0
            owner.error = owner.error or error
        elif owner:
            self.tampering -= 1
            owner.error = owner.error or error
            owner.done = not (self.queue and self.queue[0][1] is owner)
        return kind
