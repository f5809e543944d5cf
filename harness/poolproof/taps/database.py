"""The database tap: a PostgreSQL proxy that records every statement and can hold any of them."""

import asyncio
import ssl
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any, Literal, cast

from poolproof.history.events import Connection, Source, Statement
from poolproof.stack.address import Address
from poolproof.taps import sockets
from poolproof.taps.channel import Channel, HeldStatement
from poolproof.taps.journal import Journal, Trap
from poolproof.taps.tls import Certificate, TlsLayer
from poolproof.taps.vigil import Vigil
from poolproof.wire import messages
from poolproof.wire.messages import ProtocolError, SqlError

TLS_HANDSHAKE = 0x16
_NEGOTIATIONS = (messages.SSL_REQUEST, messages.GSS_REQUEST)
Door = Literal["open", "stalled", "reset"] | SqlError  # what a new connection meets


class DatabaseTap:
    def __init__(
        self,
        journal: Journal,
        upstream: Address,
        source: Source = "service",
        host: str = "127.0.0.1",
        certificate: Certificate | None = None,
    ) -> None:
        self.journal, self.upstream, self.source = journal, upstream, source
        self.certificate = certificate
        self.traps: list[Trap[Statement, HeldStatement]] = []
        self.door: Door = "open"
        self.stalled: list[Callable[[], None]] = []  # each lets one connection go on
        self.delayed_cancels: list[Callable[[], None]] | None = None  # a list holds them back
        self.cancels = 0  # that the server has dealt with
        self.connections_made = 0
        self.newcomers: set[object] = set()  # connected, with no session yet: perhaps to cancel
        self.listener = sockets.Listener(host, lambda: _Client(self))
        self.vigil = Vigil()
        self._channels: list[Channel] = []
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def channels(self) -> list[Channel]:
        """The open connections."""
        self._channels = [channel for channel in self._channels if not channel.connection.closed]
        return self._channels

    async def lift(self) -> None:
        """End every fault. A black hole ends as TCP would end it, with a reset."""
        self.traps.clear()
        self.door = "open"
        waiting = [*self.stalled, *(self.delayed_cancels or ())]
        self.stalled, self.delayed_cancels = [], None
        for go_on in waiting:
            go_on()
        for channel in self.channels:
            if channel.black_holed:
                channel.reset()
            elif channel.held:
                channel.held.release()
            if channel.delayed is not None and not channel.losing:
                channel.deliver_delayed()
        await self.listener.open()

    def close(self) -> None:
        self.listener.close()
        for task in self._tasks:
            task.cancel()
        for channel in self.channels:
            channel.reset()

    def admit(self, channel: Channel, opening: bytes, to_client: Callable[[bytes], None]) -> None:
        self.connections_made += 1
        self.journal.history.connections.append(channel.connection)
        self.channels.append(channel)
        if self.door == "open":
            self._spawn(self._connect(channel, opening))
        elif self.door == "stalled":
            self.stalled.append(lambda: self._spawn(self._connect(channel, opening)))
        elif self.door == "reset":
            channel.reset()
        else:
            to_client(self.door.encode())
            channel.close()
        self.journal.changed()

    def cancel(self, packet: bytes, hang_up: Callable[[], None]) -> None:
        def deliver() -> None:
            self._spawn(self._cancel(packet, hang_up))

        if self.delayed_cancels is None:
            deliver()
        else:
            self.delayed_cancels.append(deliver)
            self.journal.changed()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _dial(self, protocol: asyncio.Protocol) -> asyncio.Transport:
        loop = asyncio.get_running_loop()
        if path := self.upstream.socket_path:
            return (await loop.create_unix_connection(lambda: protocol, path))[0]
        return (await loop.create_connection(lambda: protocol, *self.upstream))[0]

    async def _connect(self, channel: Channel, opening: bytes) -> None:
        try:
            await self._dial(channel)
        except OSError:
            channel.reset()
        else:
            channel.begin(opening)

    async def _cancel(self, packet: bytes, hang_up: Callable[[], None]) -> None:
        """Clients take the close as "dealt with", so it must come from the server."""
        reader = asyncio.StreamReader()
        try:
            transport = await self._dial(asyncio.StreamReaderProtocol(reader))
            try:
                transport.write(packet)
                await reader.read()
            finally:
                transport.close()
        except OSError:
            pass
        finally:
            hang_up()
        self.cancels += 1
        for channel in self.channels:
            if channel.held and channel.session.cancel_key == packet[8:]:
                channel.held.cancelled = True
        self.journal.changed()


class _Client(asyncio.Protocol):
    """The service's side of a connection: its opening packets, and TLS if it wants that."""

    def __init__(self, tap: DatabaseTap) -> None:
        self._tap, self._buffer = tap, b""
        self._tls: TlsLayer | None = None
        self._channel: Channel | None = None
        self._refused_tls = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._tap.newcomers.add(self)

    def data_received(self, data: bytes) -> None:
        if self._channel and not self._tls:
            self._channel.from_client(data)
            return
        try:
            direct = not (self._tls or self._buffer) and data[0] == TLS_HANDSHAKE
            if direct and self._tap.certificate:
                self._tls = TlsLayer(self._tap.certificate.context)
            if self._tls:
                data = self._tls.decrypt(data)
                self._write(b"")
            if not self._channel:
                self._open(data)
            elif data:
                self._channel.from_client(data)
        except ProtocolError, ssl.SSLError:
            self._transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._tap.newcomers.discard(self)
        if self._channel:
            self._channel.close(by_service=True)
        elif self._refused_tls and self._tap.certificate:
            self._tap.certificate.note_walkout(self._tap.source)
        self._tap.journal.changed()

    def pause_writing(self) -> None:
        if self._channel:
            self._channel.client_is_full(True)

    def resume_writing(self) -> None:
        if self._channel:
            self._channel.client_is_full(False)

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(self._tls.encrypt(data) if self._tls else data)

    def _hang_up(self) -> None:
        if self._tls:
            self._tls.shut_down()
            self._write(b"")
        self._transport.close()

    def _open(self, data: bytes) -> None:
        self._buffer += data
        tap = self._tap
        while not self._channel and (opening := messages.opening(self._buffer)):
            code, packet = opening
            if tap.certificate and not (self._tls or self._refused_tls or code in _NEGOTIATIONS):
                tap.certificate.note_plain_opening()
            self._buffer, self._refused_tls = self._buffer[len(packet) :], False
            if code == messages.SSL_REQUEST and tap.certificate and tap.certificate.wanted:
                self._write(b"S")
                self._tls, self._buffer = TlsLayer(tap.certificate.context), b""
            elif code in _NEGOTIATIONS:
                self._write(b"N")
                self._refused_tls = code == messages.SSL_REQUEST
            elif code == messages.CANCEL_REQUEST:
                tap.cancel(packet, self._hang_up)
            else:
                connection = Connection(tap.source, monotonic())
                self._channel = Channel(
                    connection, self._transport, self._write, tap.journal, tap.traps, tap.vigil
                )
                tap.newcomers.discard(self)
                tap.admit(self._channel, packet, self._write)
                if self._buffer:
                    self._channel.from_client(self._buffer)
