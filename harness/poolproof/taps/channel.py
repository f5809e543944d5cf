"""One connection through the tap, once it is open: relay, and hold or break on demand.

While no trap is set, bytes are forwarded first and read afterwards, so that our bookkeeping
overlaps with the other side's work instead of adding to its latency.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import cast

from poolproof.history.events import Connection, Statement
from poolproof.taps import sockets
from poolproof.taps.journal import Journal, Trap, first_match
from poolproof.taps.vigil import Vigil
from poolproof.wire.messages import Framer, ProtocolError, SqlError
from poolproof.wire.session import RUNS_SQL, Answer, Session

MAX_BUFFERED = 4_000_000


class HeldStatement:
    """A statement that has not reached the server. Each method decides what becomes of it."""

    def __init__(self, channel: Channel, message: bytes, statement: Statement) -> None:
        self.channel, self.statement, self._message = channel, statement, message
        self.cancelled = False  # the service sent a CancelRequest for it

    @property
    def waiting(self) -> bool:
        """Whether it is still held, and the service is still there for it."""
        return self.channel.held is self

    def release(self) -> None:
        if self.waiting:
            self.channel.session.sent(self._message, self.statement)
            self.channel.resume(self._message)

    def fail(self, error: SqlError) -> None:
        if self.waiting:
            self.channel.resume(self.channel.session.failing(self._message, self.statement, error))

    def reset(self) -> None:
        self.statement.undelivered = True
        self.channel.reset()

    def lose_reply(self) -> None:
        """Let it run, then cut the connection in place of the reply."""
        self.statement.undelivered = self.channel.losing = True
        self.delay_reply()

    def delay_reply(self) -> None:
        """Let it run, but keep back the server's bytes until `release_reply`."""
        self.channel.withhold(self.statement)
        self.release()

    def release_reply(self) -> None:
        self.channel.deliver_delayed()

    def black_hole(self) -> None:
        """Nothing more crosses this connection, in either direction."""
        self.statement.undelivered = self.channel.black_holed = True
        self.statement.connection.cut = monotonic()
        self.channel.withhold(self.statement)


class Channel(asyncio.Protocol):
    """The protocol of the server's side. The client's side calls `from_client`."""

    def __init__(
        self,
        connection: Connection,
        client: asyncio.Transport,
        to_client: Callable[[bytes], None],
        journal: Journal,
        traps: list[Trap[Statement, HeldStatement]],
        vigil: Vigil,
    ) -> None:
        self.connection, self.session = connection, Session(connection)
        self.held: HeldStatement | None = None
        self.inbox: deque[bytes] = deque()  # whole messages that wait behind a held one
        self.delayed: bytearray | None = None  # the server's bytes, while they are withheld
        self.losing = False  # and they are never to arrive
        self.black_holed = False
        self.server: asyncio.Transport | None = None
        self._client, self._to_client = client, to_client
        self._journal, self._traps, self._vigil = journal, traps, vigil
        self._framer = Framer()
        self._sent_ahead = 0  # bytes of a message that was forwarded before it was whole
        self._pumping = False
        self._server_gone = False
        self._inbox_size = 0
        self._unanswered: Statement | None = None  # whose reply is to be withheld
        self._muted = False
        self._client_full = self._server_full = False

    @property
    def occupied(self) -> bool:
        """Whether a transaction or a statement is unfinished."""
        session = self.session
        return bool(
            self.connection.transaction or session.running or session.suspended or self.held
        )

    def from_client(self, data: bytes) -> None:
        framer, server, session, now = self._framer, self.server, self.session, monotonic()
        try:
            if server and not (self._traps or self.held) and self._sent_ahead == framer.buffered:
                server.write(data)
                for message in framer.feed(data):
                    if message[0] in RUNS_SQL:
                        session.sent(message, self._record(message, now))
                    else:
                        session.sent(message)
                self._sent_ahead = framer.buffered
            else:
                self.inbox.extend(framer.feed(data))
                self._inbox_size += len(data)
                self._pump()
        except ProtocolError:
            self.reset()
        self._vigil.heard(self, now)
        self._journal.changed()

    def data_received(self, data: bytes) -> None:
        session, now = self.session, monotonic()
        try:
            if self.delayed is None and session.transparent:
                self._to_client(data)
                session.received(data, now)
            else:
                self._tamper(session.received(data, now))
        except ProtocolError:
            self.reset()
        self._vigil.heard(self, now)
        self._journal.changed()

    async def ask(self, sql: str, timeout: float = 5) -> Answer:
        """Run SQL on this connection without the service's knowledge."""
        answer = Answer()
        between_messages = await self._journal.until(lambda: not self._sent_ahead, timeout)
        if between_messages and self.server and not self.connection.closed:
            self.server.write(self.session.asking(sql, answer))
            await self._journal.until(lambda: answer.done, timeout)
        return answer

    def resume(self, data: bytes) -> None:
        self.held = None
        if self.server:
            self.server.write(data)
        self._pump()

    def withhold(self, statement: Statement) -> None:
        self._unanswered = statement
        if self.delayed is None:
            self.delayed = bytearray()

    def deliver_delayed(self) -> None:
        delayed, self.delayed = self.delayed, None
        self.losing = self._muted = False
        if delayed and not self.connection.closed:
            self._to_client(bytes(delayed))
        if self._server_gone:
            self.close()
        self._regulate()

    def client_is_full(self, full: bool) -> None:
        self._client_full = full
        self._regulate()

    def reset(self) -> None:
        if not self.connection.closed:
            self.connection.cut = self.connection.cut or monotonic()
            sockets.reset(self._client)
            sockets.reset(self.server)
            self.close()

    def close(self, by_service: bool = False) -> None:
        if self.connection.closed:
            return
        now = self.connection.closed = monotonic()
        self.connection.closed_by_service = by_service or self.session.terminated
        if self.held:
            self.held.statement.done, self.held.statement.undelivered = now, True
        self.held = None
        self.inbox.clear()
        self.session.closed(now)
        self._client.close()
        if self.server:
            self.server.close()
        self._journal.changed()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def begin(self, opening: bytes) -> None:
        """Start relaying, now that the server has been reached."""
        if self.connection.closed:
            self._transport.close()
        else:
            self.server = self._transport
            self.resume(opening)

    def connection_lost(self, error: Exception | None) -> None:
        self._server_gone, self.server = True, None
        if self.delayed is None or self.losing:
            self.close()
        self._journal.changed()

    def pause_writing(self) -> None:
        self._server_full = True
        self._regulate()

    def resume_writing(self) -> None:
        self._server_full = False
        self._regulate()

    def _regulate(self) -> None:
        """Read from a side only while there is room for what it sends."""
        backlog = bool(self.inbox) and self._inbox_size > MAX_BUFFERED
        sockets.pause(self._client, self._server_full or backlog)
        sockets.pause(self.server, self._client_full or len(self.delayed or b"") > MAX_BUFFERED)

    def _record(self, message: bytes, now: float) -> Statement:
        statement = self.connection.last = self.session.statement(message, now)
        self._journal.history.statements.append(statement)
        return statement

    def _pump(self) -> None:
        """Forward waiting messages up to the first that a trap wants."""
        if self._pumping:  # a trap's action let its statement go at once
            return
        self._pumping = True
        batch: list[bytes] = []
        try:
            while self.inbox and self.server and not self.held:
                message, statement, trap = self.inbox.popleft(), None, None
                ahead, self._sent_ahead = self._sent_ahead, 0
                if message[0] in RUNS_SQL:
                    statement = self._record(message, monotonic())
                    trap = first_match(self._traps, statement)
                if statement and trap and not ahead:
                    self.server.write(b"".join(batch))
                    batch.clear()
                    self.held = HeldStatement(self, message, statement)
                    trap.spring(self.held)
                else:
                    self.session.sent(message, statement)
                    batch.append(message[ahead:])
            if self.server:
                self.server.write(b"".join(batch))
        finally:
            self._pumping = False
        if not self.inbox:
            self._inbox_size = 0
        self._regulate()

    def _tamper(self, data: bytes) -> None:
        session, statement = self.session, self._unanswered
        if self.delayed is None or not statement:
            self._to_client(data)
            return
        # A pipeline may want earlier replies before it sends its Sync; muting those would hang it.
        self._muted |= session.flushed or self.black_holed or bool(statement.done)
        if not self._muted:
            self._to_client(data)
        elif not self.losing:
            self.delayed += data
            self._regulate()
        elif session.copying or (statement.done and not session.awaits_ready):
            self.reset()
