"""Links that Toxiproxy can slow down or cut."""

import asyncio
import itertools
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partialmethod
from typing import Any, Self

from poolproof.errors import HarnessError, SetupError
from poolproof.stack.address import LOOPBACK, Address
from poolproof.stack.backend import ANSWER_LIMIT, Backend, Server, failure, until_ready
from poolproof.stack.ports import reserve_port

PUBLISHED_LINKS = 64


class _Transport(threading.local):
    """Stands in for the `requests` module inside toxiproxy-python.

    The library knows one server per process, has no time limit, takes a 500 for success, and
    would send calls for loopback to the user's HTTP_PROXY.
    """

    port: int
    limit: float

    def request(self, method: str, url: str, **options: Any) -> Any:
        import requests

        path = url.split("/", 3)[3]
        with requests.Session() as session:
            session.trust_env = False
            url = f"http://{LOOPBACK}:{self.port}/{path}"
            reply = session.request(method, url, timeout=self.limit, **options)
        if not reply.ok:
            kind = ValueError if reply.status_code == 400 else OSError
            raise kind(reply.text.strip())
        return reply

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    delete = partialmethod(request, "DELETE")


_transport = _Transport()


class Toxiproxy:
    def __init__(
        self, backend: Backend, server: Server, port: int, free: list[int], held: ExitStack
    ) -> None:
        self.server = server
        self.free_ports = free
        self.numbers = itertools.count(1)
        self._backend = backend
        self._port = port
        self._held = held

    @classmethod
    async def start(cls, backend: Backend, held: ExitStack) -> Self:
        """Start the server. Its ports stay reserved until `held` closes."""
        count = PUBLISHED_LINKS if backend.publishes_ports else 0
        port, *free = (held.enter_context(reserve_port()) for _ in range(count + 1))
        server = await backend.toxiproxy([f"-host={backend.bind}", f"-port={port}"], [port, *free])
        self = cls(backend, server, port, free, held)
        await until_ready(server, "Toxiproxy", self.check, (HarnessError,))
        return self

    async def link(self, upstream: Address) -> Link:
        if upstream.host not in (LOOPBACK, "localhost"):
            raise ValueError(f"a link leads to a TCP port on loopback, not to {upstream.host}")
        if not self.free_ports:
            if self._backend.publishes_ports:
                raise SetupError(f"this Docker engine allows {PUBLISHED_LINKS} links: lower --jobs")
            self.free_ports.append(self._held.enter_context(reserve_port()))
        port = self.free_ports.pop()
        name = f"link-{next(self.numbers)}"
        target, listen = f"{self._backend.host}:{upstream.port}", f"{self._backend.bind}:{port}"
        proxy = await self.call("open a link", lambda api: api.create(target, name, listen))
        return Link(self, proxy, Address(LOOPBACK, port))

    async def check(self) -> None:
        if not await self.server.alive():
            raise HarnessError(await failure(self.server, "Toxiproxy has stopped"))
        await self.call("answer", lambda api: api.proxies())

    async def call[T](self, task: str, action: Callable[[Any], T], extra: float = 0) -> T:
        def in_thread() -> T:
            import toxiproxy.api

            toxiproxy.api.requests = _transport
            _transport.port, _transport.limit = self._port, ANSWER_LIMIT + extra
            return action(toxiproxy.Toxiproxy())

        try:
            return await asyncio.to_thread(in_thread)
        except ValueError as error:
            raise SetupError(f"Toxiproxy refused to {task}: {error}") from None
        except OSError as error:
            cause = "it timed out" if "timed out" in str(error) else error
            what = f"Toxiproxy did not {task}: {cause}"
            raise HarnessError(await failure(self.server, what)) from None


class Link:
    """One proxy. Connections to `address` reach its upstream."""

    def __init__(self, toxiproxy: Toxiproxy, proxy: Any, address: Address) -> None:
        self.address = address
        self._call = toxiproxy.call
        self._toxiproxy = toxiproxy
        self._proxy = proxy
        self._closed = False

    @asynccontextmanager
    async def toxic(
        self, kind: str, stream: str = "downstream", **attributes: int
    ) -> AsyncIterator[None]:
        """Degrade the link for the length of the block. Kinds and attributes are Toxiproxy's."""
        name = f"toxic-{next(self._toxiproxy.numbers)}"

        def add(_: object) -> dict[str, int]:
            self._proxy.add_toxic(name=name, type=kind, stream=stream, attributes=attributes)
            return dict(self._proxy.get_toxic(name).attributes)

        def remove(_: object) -> None:
            self._proxy.destroy_toxic(name)

        # Removal waits for data that is being delayed.
        delay = (attributes.get("latency", 0) + attributes.get("jitter", 0)) / 1000
        async with self._changed(f"the toxic {kind}", add, remove, delay) as taken:
            # Toxiproxy drops a misspelt attribute without a word, and the fault would never fire.
            if lost := [key for key, value in attributes.items() if taken.get(key) != value]:
                raise SetupError(f"the toxic {kind} takes {', '.join(taken)}, not {lost[0]}")
            yield

    @asynccontextmanager
    async def partition(self) -> AsyncIterator[None]:
        """Drop the link's connections, and refuse new ones for the length of the block."""
        proxy = self._proxy
        async with self._changed(
            "a partition", lambda _: proxy.disable(), lambda _: proxy.enable()
        ):
            yield

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await self._call("close a link", lambda _: self._proxy.destroy())
            self._toxiproxy.free_ports.append(self.address.port)

    @asynccontextmanager
    async def _changed[T](
        self, what: str, do: Callable[[Any], T], undo: Callable[[Any], None], extra: float = 0
    ) -> AsyncIterator[T]:
        doing = asyncio.ensure_future(self._call(f"add {what}", do))
        try:
            yield await asyncio.shield(doing)
        finally:
            # Cancelling does not stop the thread, so the change is made and must be undone.
            with suppress(Exception):
                await doing
            if not (self._closed or doing.exception()):
                await self._call(f"remove {what}", undo, extra)
