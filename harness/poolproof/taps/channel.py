"""One connection through the tap, once it is open: relay, and hold or break on demand.

While no trap is set, bytes are forwarded first and read afterwards, so that our bookkeeping
overlaps with the other side's work instead of adding to its latency.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic

from poolproof.history.events import Connection, Statement
from poolproof.taps import sockets
from poolproof.taps.journal import Journal, Trap, first_match
from poolproof.wire.messages import Framer, ProtocolError, SqlError
from poolproof.wire.session import Answer, Session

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
        self.statement.undelivered = True
        self.channel.losing = self.statement
        self.delay_reply()

    def delay_reply(self) -> None:
        """Let it run, but keep back the server's bytes until `release_reply`."""
        self.channel.delayed = []
        self.release()

    def release_reply(self) -> None:
        self.channel.deliver_delayed()

    def black_hole(self) -> None:
        """Nothing more crosses this connection, in either direction."""
        self.statement.undelivered = True
        self.statement.connection.cut = monotonic()
        self.channel.delayed = []
        self.channel.black_holed = True


class Channel(asyncio.Protocol):
    """The protocol of the server's side. The client's side calls `from_client`."""

    def __init__(
        self,
        connection: Connection,
        client: asyncio.Transport,
        to_client: Callable[[bytes], None],
        journal: Journal,
        traps: list[Trap[Statement, HeldStatement]],
    ) -> None:
        self.connection, self.session = connection, Session(connection)
        self.held: HeldStatement | None = None
        self.inbox: deque[bytes] = deque()  # whole messages that wait behind a held one
        self.delayed: list[bytes] | None = None
        self.losing: Statement | None = None
        self.black_holed = False
        self.server: asyncio.Transport | None = None
        self._client, self._to_client = client, to_client
        self._journal, self._traps = journal, traps
        self._framer = Framer()
        self._sent_ahead = 0  # bytes of a message that was forwarded before it was whole
        self._pumping = False
        self._server_gone = False

    @property
    def occupied(self) -> bool:
        """Whether a transaction or a statement is unfinished."""
        session = self.session
        return bool(self.connection.transaction or session.running or session.suspended or self.held)

    def from_client(self, data: bytes) -> None:
        framer, server = self._framer, self.server
        try:
            if server and not (self._traps or self.held) and self._sent_ahead == framer.buffered:
                server.write(data)
                session, now = self.session, monotonic()
                for message in framer.feed(data):
                    if statement := session.statement(message, now):
                        self._record(statement)
                    session.sent(message, statement)
                self._sent_ahead = framer.buffered
            else:
                self.inbox.extend(framer.feed(data))
                self._pump()
                if self.inbox and sum(map(len, self.inbox)) > MAX_BUFFERED:
                    self._client.pause_reading()
        except ProtocolError:
            self.reset()
        self._journal.changed()

    def data_received(self, data: bytes) -> None:
        session = self.session
        try:
            if self.delayed is None and session.transparent:
                self._to_client(data)
                session.received(data, monotonic())
            else:
                self._tamper(session.received(data, monotonic()))
        except ProtocolError:
            self.reset()
        self._journal.changed()

    async def ask(self, sql: str, timeout: float = 5) -> Answer:
        """Run SQL on this connection without the service's knowledge."""
        answer = Answer()
        if self.server and not self.connection.closed:
            self.server.write(self.session.asking(sql, answer))
            await self._journal.until(lambda: answer.done, timeout)
        return answer

    def resume(self, data: bytes) -> None:
        self.held = None
        if self.server:
            self.server.write(data)
        self._pump()
        if not self._client.is_closing():
            self._client.resume_reading()

    def deliver_delayed(self) -> None:
        delayed, self.delayed, self.losing = self.delayed, None, None
        if delayed and not self.connection.closed:
            self._to_client(b"".join(delayed))
        if self._server_gone:
            self.close()
        elif self.server and not self.server.is_closing():
            self.server.resume_reading()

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
        self.connection.closed_by_service = by_service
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
        self._transport: asyncio.Transport = transport  # type: ignore[assignment]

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

    def pause_writing(self) -> None:
        self._client.pause_reading()

    def resume_writing(self) -> None:
        self._client.resume_reading()

    def _record(self, statement: Statement) -> None:
        self.connection.last = statement
        self._journal.history.statements.append(statement)

    def _pump(self) -> None:
        """Forward waiting messages up to the first that a trap wants."""
        if self._pumping:  # a trap's action let its statement go at once
            return
        self._pumping = True
        batch: list[bytes] = []
        try:
            while self.inbox and self.server and not self.held:
                message, trap = self.inbox.popleft(), None
                ahead, self._sent_ahead = self._sent_ahead, 0
                if statement := self.session.statement(message, monotonic()):
                    self._record(statement)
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

    def _tamper(self, data: bytes) -> None:
        session = self.session
        # A pipeline may want earlier replies before it sends its Sync; muting those would hang it.
        if self.delayed is None or not (self.delayed or session.flushed or self.black_holed):
            self._to_client(data)
        elif self.losing:
            self.delayed[:] = [b""]
            if session.copying or (self.losing.done and not session.awaits_ready):
                self.reset()
        else:
            self.delayed.append(data)
            if self.server and sum(map(len, self.delayed)) > MAX_BUFFERED:
                self.server.pause_reading()
