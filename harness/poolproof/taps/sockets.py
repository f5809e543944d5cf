"""A listening port that can refuse connections, and a connection that can be reset."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable

from poolproof.errors import SetupError
from poolproof.stack.ports import reserve_port


def reset(transport: asyncio.Transport | None) -> None:
    """Close with RST rather than FIN."""
    if transport and not transport.is_closing():
        with contextlib.suppress(OSError):
            linger = struct.pack("ii", 1, 0)
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, linger
            )
        transport.abort()


def pause(transport: asyncio.Transport | None, paused: bool) -> None:
    if transport and not transport.is_closing():
        (transport.pause_reading if paused else transport.resume_reading)()


class Listener:
    """Keeps its port number while it is closed."""

    def __init__(self, host: str, accept: Callable[[], asyncio.BaseProtocol]) -> None:
        self._host, self._accept = host, accept
        self._reservation = contextlib.ExitStack()
        self._server: asyncio.Server | None = None
        self.port = self._reservation.enter_context(reserve_port())

    async def open(self) -> None:
        if not self._server:
            try:
                self._server = await asyncio.get_running_loop().create_server(
                    self._accept, self._host, self.port, backlog=1024
                )
            except OSError as error:
                raise SetupError(f"cannot listen on {self._host}:{self.port}: {error}") from None

    def refuse(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def close(self) -> None:
        self.refuse()
        self._reservation.close()
