"""HTTP to the service: one request of a kind at a time, with no retry and no redirect."""

import asyncio
import os
import time
from typing import Any

import aiohttp

from poolproof.live.addresses import public_url
from poolproof.live.samples import Unreadable, Visit, Window
from poolproof.live.settings import Settings
from poolproof.metrics import PoolFigures, read_pool

TIMEOUT = 10.0
_BETWEEN_VISITS = 0.25
_LAST_VISIT_GRACE = 1.0
_LARGEST_SCRAPE = 50_000_000


def _client(timeout: float = TIMEOUT) -> aiohttp.ClientSession:
    # aiohttp repeats a request that failed on a reused connection, so none is reused.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True),
        timeout=aiohttp.ClientTimeout(total=timeout),
        headers={"User-Agent": "poolproof-probe"},
    )


def _cause(error: Exception) -> str:
    """The error's own text would quote the URL, credentials and all."""
    if isinstance(error, aiohttp.ClientConnectorError) and type(error.os_error) in (
        ConnectionRefusedError,
        ConnectionResetError,
    ):
        return os.strerror(error.os_error.errno or 0).lower()
    return type(error).__name__


async def visit(url: str, origin: float, method: str = "GET", **options: Any) -> Visit:
    status, error = None, ""
    async with _client() as client:
        start = time.monotonic()
        try:
            async with client.request(method, url, allow_redirects=False, **options) as reply:
                status = reply.status
                end = time.monotonic()
                async for _ in reply.content.iter_any():  # hanging up early can itself leak
                    pass
        except TimeoutError:
            pass
        except (aiohttp.ClientError, ValueError) as failure:
            error = _cause(failure)
        if status is None:
            end = time.monotonic()
    return Visit(start - origin, end - origin, status, error)


async def keep_visiting(url: str, settings: Settings, window: Window, origin: float) -> None:
    while True:
        start = time.monotonic() - origin
        request = asyncio.create_task(visit(url, origin, headers=settings.headers))
        try:
            window.visits.append(await asyncio.shield(request))
        except asyncio.CancelledError:
            # The window is over, but a client that hangs up is one of the ways to cause a leak.
            try:
                window.visits.append(await asyncio.wait_for(request, _LAST_VISIT_GRACE))
            except TimeoutError:
                window.visits.append(Visit(start, time.monotonic() - origin, None))
            raise
        await asyncio.sleep(_BETWEEN_VISITS)


async def scrape(url: str, names: dict[str, str]) -> PoolFigures:
    source = f"The metrics at {public_url(url)}"
    body = bytearray()
    try:
        async with _client(timeout=3) as client, client.get(url, allow_redirects=False) as reply:
            if reply.status != 200:
                raise Unreadable(f"{source} answered with status {reply.status}.")
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_SCRAPE:
                    raise Unreadable(f"{source} are larger than 50 MB.")
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Unreadable(f"{source} cannot be fetched: {_cause(error)}.") from None
    try:
        # In a thread, or parsing a large scrape would count as the bystander's wait.
        figures = await asyncio.to_thread(read_pool, body.decode(errors="replace"), names)
    except ValueError:
        raise Unreadable(f"{source} are not in the Prometheus text format.") from None
    if figures is None or (figures.pending is None and figures.timeouts is None):
        raise Unreadable(
            f"{source} have no count of waiting requests or of timeouts. Name them as pending "
            "and timeouts in [probe.metric_names]."
        )
    return figures
