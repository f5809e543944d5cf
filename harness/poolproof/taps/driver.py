"""Sends requests to the service, each on a connection of its own and never twice."""

import asyncio
import socket
from collections.abc import Generator, Mapping
from time import monotonic
from typing import Any

import aiohttp
from yarl import URL

from poolproof.config.request import Request
from poolproof.history.events import Exchange, Role
from poolproof.taps import requests
from poolproof.taps.journal import Journal

KEPT_BYTES = 65_536
MAX_JSON_BYTES = 64_000_000


class Flight:
    """A request on its way. Awaiting it gives the finished exchange."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.reading = asyncio.Event()  # while clear, no more than the body's start is read
        self.task: asyncio.Task[None]

    def __await__(self) -> Generator[Any, None, Exchange]:
        if not self.task.done():
            yield from asyncio.wait([self.task]).__await__()
        if not self.task.cancelled():
            self.task.result()
        return self.exchange

    @property
    def done(self) -> bool:
        return self.exchange.done is not None

    def hang_up(self) -> None:
        self.task.cancel()


class _Dropped(Exception):
    """Unlike aiohttp's own errors, this one does not make it resend an idempotent request."""


async def _send_once(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await handler(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _Dropped from error


def _narrow_socket(address: Any) -> socket.socket:
    narrow = socket.socket(*address[:3])
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, KEPT_BYTES)
    return narrow


class Driver:
    def __init__(self, journal: Journal, url: str, headers: Mapping[str, str]) -> None:
        self.url = url.rstrip("/")
        self.flights: set[Flight] = set()
        self.cookies = aiohttp.CookieJar(
            unsafe=True, quote_cookie=False, treat_as_secure_origin=self.url
        )
        self._journal, self._headers = journal, headers
        self._sessions = {slow: self._session(slow) for slow in (False, True)}

    def send(
        self,
        request: Request,
        role: Role,
        values: Mapping[str, Any],
        timeout: float,
        slow_reader: bool = False,
    ) -> Flight:
        prepared = requests.prepare(request, self._headers, values)
        flight = Flight(Exchange(role, request.request, monotonic()))
        if not slow_reader:
            flight.reading.set()
        self._journal.history.exchanges.append(flight.exchange)
        self.flights.add(flight)
        flight.task = asyncio.create_task(self._fly(flight, request, prepared, timeout))
        flight.task.add_done_callback(lambda _: self._land(flight))
        return flight

    async def close(self) -> None:
        for flight in list(self.flights):
            flight.hang_up()
        for session in self._sessions.values():
            await session.close()

    def _session(self, slow: bool) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                force_close=True,
                ssl=False,
                socket_factory=_narrow_socket if slow else None,
            ),
            cookie_jar=self.cookies,
            middlewares=[_send_once],
            read_bufsize=KEPT_BYTES,
            max_field_size=KEPT_BYTES,
            timeout=aiohttp.ClientTimeout(),
        )

    def _land(self, flight: Flight) -> None:
        flight.exchange.ending = flight.exchange.ending or "hung-up"
        flight.exchange.done = flight.exchange.done or monotonic()
        self.flights.discard(flight)
        self._journal.changed()

    async def _fly(
        self, flight: Flight, request: Request, prepared: requests.Prepared, timeout: float
    ) -> None:
        exchange, chunks = flight.exchange, []
        keep = MAX_JSON_BYTES if request.expect or request.capture else KEPT_BYTES
        try:
            async with (
                asyncio.timeout(timeout),
                self._sessions[not flight.reading.is_set()].request(
                    request.method,
                    URL(self.url + prepared.path, encoded=True),
                    headers={"Accept-Encoding": "identity", **prepared.headers},
                    data=prepared.body,
                    allow_redirects=False,
                ) as response,
            ):
                exchange.status = response.status
                exchange.headers = {k.lower(): v for k, v in response.headers.items()}
                while chunk := await response.content.readany():
                    if exchange.size < keep:
                        chunks.append(chunk)
                    exchange.size += len(chunk)
                    if not flight.reading.is_set():
                        self._journal.changed()
                        await flight.reading.wait()
        except TimeoutError:
            exchange.ending = "timeout"
        except aiohttp.ClientConnectorError:
            exchange.ending = "refused"
        except aiohttp.ClientError, aiohttp.http.HttpProcessingError, _Dropped:
            exchange.ending = "dropped"
        else:
            body = b"".join(chunks)
            exchange.ending, exchange.body = "replied", body[:KEPT_BYTES]
            if exchange.size > len(body) and keep == MAX_JSON_BYTES:
                exchange.problem = f"the reply is over {keep // 1_000_000} MB, too large to check"
            elif request.accepts(response.status):
                exchange.problem, exchange.captured = requests.judge(request, prepared, body)
                exchange.ok = not exchange.problem
        exchange.done = monotonic()
