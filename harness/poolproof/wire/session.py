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
from itertools import islice

from poolproof.history.events import Connection, Sql, Statement
from poolproof.wire import literals, messages, shapes
from poolproof.wire.messages import ProtocolError, SqlError, header_at
from poolproof.wire.transactions import Transactions

PARSE, BIND, DESCRIBE, EXECUTE, CLOSE, SYNC, FLUSH, QUERY, CALL = b"PBDECSHQF"
COPY_DONE, COPY_FAIL, TERMINATE = b"cfX"
DATA_ROW, COPY_DATA, COMPLETE, EMPTY, SUSPENDED, ERROR, READY, KEY, COPY_IN = b"DdCIsEZKG"
RUNS_SQL = frozenset((EXECUTE, QUERY))
_OWN_SYNC = frozenset((QUERY, CALL))
_ONLY_QUEUED = frozenset((EXECUTE, DESCRIBE, QUERY, CALL))
_ENDS_STATEMENT = frozenset((COMPLETE, EMPTY, SUSPENDED))
# The answers that say nothing but "done", and the message that each belongs to.
_PLAIN_ANSWERS = dict(zip(b"123Tn", b"PBCDD", strict=True))
_SAY_NOTHING = frozenset((DATA_ROW, COPY_DATA, *_PLAIN_ANSWERS))
_READ_WHOLE = frozenset(b"CEZK")
_CONNECTION_LOST, _WRONG_STATE = "08006", "55000"
_MARKER = "poolproof_fault"
_FAILS_AT_COMMIT = f"declare poolproof cursor with hold for select current_setting('{_MARKER}')"
_DOTTED_NAME = re.compile(rb"[A-Za-z_]\w{0,62}(?:\.[A-Za-z_]\w{0,62}){1,4}")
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
        self.terminated = False  # the client has said goodbye
        self.tampering = 0  # answers still to cut out or reword
        self.custom_settings: set[str] = set()  # likely names, since pg_settings lists none
        self.queue: deque[Pending] = deque()
        self._transactions = Transactions(connection)
        self._prepared: dict[bytes, Sql] = {}
        self._portals: dict[bytes, Sql] = {}
        self._part = 0  # of the simple Query at the head of the queue
        self._synced = True
        self._discarding: str | None = None  # the error after which the server awaits a Sync
        self._reworded: dict[Statement, SqlError] = {}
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

    def statement(self, message: bytes, now: float) -> Statement:
        """The statement that an Execute or a Query runs."""
        if message[0] == EXECUTE:
            return Statement(self.connection, self._portals.get(message[5:-5], _UNKNOWN), now)
        sql = shapes.shape(message[5:-1])
        if sql.stateful:
            self._note_settings(message)
        return Statement(self.connection, sql, now)

    def sent(self, message: bytes, owner: Statement | Answer | None = None) -> None:
        """Note a message that went to the server."""
        kind = message[0]
        if kind == SYNC:
            if not self.copying:
                self.queue.append((SYNC, owner))
                self.flushed = self._synced = True
                self._discarding = None
            return
        if kind == BIND:
            portal, name = messages.two_strings(message)
            bound = self._portals[portal] = self._prepared.get(name, _UNKNOWN)
            if bound.stateful:
                self._note_settings(message)
        elif kind in _ONLY_QUEUED:
            pass
        elif kind == PARSE:
            name, sql = messages.two_strings(message)
            parsed = self._prepared[name] = shapes.shape(sql)
            if parsed.stateful:
                self._note_settings(message)
        elif kind == CLOSE:
            (self._portals if message[5:6] == b"P" else self._prepared).pop(message[6:-1], None)
        elif kind in (COPY_DONE, COPY_FAIL):
            if self.queue and not self.copying:
                self.queue.append((COPY_DONE, None))  # sent ahead of the server's invitation
            self.copying = False
            return
        else:
            self.flushed |= kind == FLUSH
            self.terminated |= kind == TERMINATE
            return
        self.flushed = self._synced = kind in _OWN_SYNC
        if not self._discarding:
            self.queue.append((kind, owner))
        elif isinstance(owner, Statement):
            owner.done, owner.error = owner.at, self._discarding

    def failing(self, message: bytes, statement: Statement, error: SqlError) -> bytes:
        """What to send in place of `message` for its statement to fail with `error`."""
        sql, transaction, before = statement.sql, self.connection.transaction, b""
        if sql.kind == "commit":
            # Replacing COMMIT would leave the transaction open, which no real failure does.
            # With nothing to commit, no real failure is possible.
            if self.queue or (not transaction.aborted if transaction else self.suspended):
                before = self.asking(_FAILS_AT_COMMIT, Answer())
        elif message[0] == EXECUTE:
            message = messages.execute(_MARKER)
        else:
            parts = literals.split(shapes.decode(message[5:-1]))
            index = sql.parts.index(sql.kind) if sql.parts else 0
            parts[index : index + 1] = [f"show {_MARKER}"]
            message = messages.query("\n;".join(parts))
        if not self._discarding:
            self._reworded[statement] = error
            self.tampering += 1
        self.sent(message, statement)
        return before + message

    def asking(self, sql: str, answer: Answer) -> bytes:
        """What to send to run a statement that the client will not hear of."""
        if self._discarding or self.copying:  # the server would ignore it, or end the session
            answer.done, answer.error = True, self._discarding or _WRONG_STATE
            return b""
        batch = messages.run_named("poolproof_look", sql)
        # A Sync of ours would commit what the client has begun.
        self.tampering += len(batch) + self._synced
        batch.append(messages.message(b"S" if self._synced else b"H"))
        flushed = self.flushed
        for message in batch:
            self.sent(message, answer)
        self.flushed = flushed
        return b"".join(batch)

    def received(self, data: bytes, now: float) -> bytes:
        """Note the server's bytes. Return those for the client: the same, unless tampering."""
        if self._skip >= len(data):
            self._skip -= len(data)
            return data
        editing, queue = not self.transparent, self.queue
        start, copied, kept = self._skip, self._tail_sent, []
        buffer = self._tail + data if self._tail else data
        size = len(buffer)
        last_header = size - 5
        while start <= last_header:
            kind, length = header_at(buffer, start)
            if length < 4:
                raise ProtocolError("a message shorter than its header")
            end = start + length + 1
            if kind in _SAY_NOTHING and not editing:  # most of all traffic, so kept short
                if kind in _PLAIN_ANSWERS and queue and queue[0][0] == _PLAIN_ANSWERS[kind]:
                    queue.popleft()
                start = end
                continue
            if end > size and (kind in _READ_WHOLE or self._hidden()):
                break
            instead = self._answered(kind, buffer[start + 5 : end], now)
            if instead is not None:
                kept += [buffer[copied:start], instead]
                copied = end
            start = end
        self._skip, self._tail = start - size if start > size else 0, buffer[start:]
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
            self._drop(now, _CONNECTION_LOST if self._hidden() else None)
        self.suspended = False

    def _note_settings(self, message: bytes) -> None:
        room = _MOST_CUSTOM_SETTINGS - len(self.custom_settings)
        found = islice(_DOTTED_NAME.finditer(message, 5), room)
        self.custom_settings.update(name[0].decode() for name in found)

    def _hidden(self) -> bool:
        return bool(self.queue) and isinstance(self.queue[0][1], Answer)

    def _answered(self, kind: int, body: bytes, now: float) -> bytes | None:
        """Account for one server message. Return what replaces it, or None to let it pass."""
        if kind == READY:
            return self._ready(body, now)
        asked, owner = self.queue[0] if self.queue else (0, None)
        if kind in _PLAIN_ANSWERS:
            if asked != _PLAIN_ANSWERS[kind]:
                return None
            self._drop(now, None)
        elif kind in _ENDS_STATEMENT:
            if isinstance(owner, Statement):
                owner.tag = body[:-1].decode("latin-1")
                self._transactions.completed(owner, self._part, owner.tag, now)
                self._part += 1
            if asked == EXECUTE:
                self.suspended |= isinstance(owner, Statement)
                self._drop(now, None)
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

    def _ready(self, body: bytes, now: float) -> bytes | None:
        owner = None
        while self.queue:
            owner = self.queue[0][1]
            if self._drop(now, None) in (SYNC, QUERY, CALL):
                break
        self.suspended = False
        self._transactions.ready(body[0] if body else 0, now)
        if self.connection.ready is None:
            self.connection.ready = now
        return b"" if isinstance(owner, Answer) else None

    def _failed(self, body: bytes, now: float) -> bytes | None:
        instead, code = None, messages.sqlstate(body)
        asked, failed = self.queue[0] if self.queue else (SYNC, None)
        if isinstance(failed, Statement) and failed in self._reworded and _MARKER.encode() in body:
            instead, code = self._reworded[failed].encode(), self._reworded[failed].sqlstate
        self.copying = False
        if asked == QUERY and isinstance(failed, Statement):
            failed.error = code
        elif asked not in (SYNC, CALL):
            while self.queue and self.queue[0][0] != SYNC:
                if not isinstance(failed, Statement):
                    failed = self.queue[0][1]
                self._drop(now, code)
            self._discarding = None if self.queue else code
        ours = self.queue[0][1] if self.queue else None
        if isinstance(ours, Answer):
            ours.error = code
        if isinstance(ours, Answer) and not messages.is_fatal(body):
            instead = b""  # our own Sync follows, so the client is none the worse
        else:
            self.connection.sqlstates.add(code)
        self._transactions.failed(failed if isinstance(failed, Statement) else None, now)
        return instead

    def _copy_began(self) -> None:
        """The server ignores Sync until the copy ends."""
        if not self.queue:
            return
        head = self.queue.popleft()
        while self.queue and self.queue[0] == (SYNC, None):
            self.queue.popleft()
        self.copying = not self.queue or self.queue[0][0] != COPY_DONE
        if not self.copying:
            self.queue.popleft()
        self.queue.appendleft(head)

    def _drop(self, now: float, error: str | None) -> int:
        queue = self.queue
        kind, owner = queue.popleft()
        while queue and queue[0][0] == COPY_DONE:  # of a COPY that failed before it began
            queue.popleft()
        if owner is None:
            return kind
        owner.error = owner.error or error
        if isinstance(owner, Statement):
            owner.done, self._part = now, 0
            if owner in self._reworded:
                del self._reworded[owner]
                self.tampering -= 1
        else:
            self.tampering -= 1
            owner.done = not (queue and queue[0][1] is owner)
        return kind
