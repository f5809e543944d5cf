"""Read every source for the length of one window."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from ssl import SSLError

import asyncpg

from poolproof.live.addresses import server_address
from poolproof.live.samples import Queue, Sample, Unreadable, Window
from poolproof.live.server import FAILURES, Server
from poolproof.live.settings import Settings

Reader = Callable[[float], Coroutine[None, None, None]]  # given the window's origin

_SHORTEST_INTERVAL = 0.15
_INTERVAL_PER_SESSION = 0.0015  # a sample's cost grows with the sessions, so its rate must fall
_MOST_SAMPLES = 300
_FEWEST_SAMPLES = 8
_BETWEEN_READINGS = 0.5
_LARGEST_GAP = 0.3  # of the window


async def collect(server: Server, settings: Settings) -> Window:
    window = Window(settings.window)
    async with AsyncExitStack() as stack:
        readers = _readers(server, settings, window, stack)  # imports, so before the clock starts
        origin = time.monotonic()
        failure = await _take_sample(server, window, origin)
        if failure and not window.refusals:
            window.problems.append(_cannot_reach(settings, failure))
        elif not _wholly_hidden(window, server, settings):
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(reader(origin)) for reader in readers]
                await _keep_sampling(server, settings, window, origin)
                for task in tasks:
                    task.cancel()
    window.database, window.role, window.version = server.database, server.role, server.version
    return window


async def _take_sample(server: Server, window: Window, origin: float) -> Exception | None:
    try:
        window.samples.append(await server.sample(origin))
    except FAILURES as error:
        if isinstance(error, asyncpg.TooManyConnectionsError):
            window.refusals.append((time.monotonic() - origin, str(error)))
        return error
    return None


async def _keep_sampling(server: Server, settings: Settings, window: Window, origin: float) -> None:
    failure, seen, longest_gap = None, time.monotonic(), 0.0
    while (left := origin + window.seconds - time.monotonic()) > 0:
        # Uneven, so that periodic work is not always met at the same point of its cycle.
        pause = _interval(window, failing=bool(failure)) * random.uniform(0.7, 1.3)
        await asyncio.sleep(min(left, pause))
        failure = await _take_sample(server, window, origin)
        if not failure or isinstance(failure, asyncpg.TooManyConnectionsError):
            seen = time.monotonic()
        elif time.monotonic() - seen > longest_gap:
            longest_gap, cause = time.monotonic() - seen, failure
    if longest_gap > _LARGEST_GAP * window.seconds:
        window.problems.append(_cannot_reach(settings, cause))


def _interval(window: Window, failing: bool) -> float:
    sessions = len(window.samples[-1].sessions) if window.samples else 0
    wanted = max(
        _BETWEEN_READINGS if failing else _SHORTEST_INTERVAL,
        sessions * _INTERVAL_PER_SESSION,
        window.seconds / _MOST_SAMPLES,
    )
    return min(wanted, window.seconds / _FEWEST_SAMPLES)


def _wholly_hidden(window: Window, server: Server, settings: Settings) -> bool:
    """Whether sampling on is pointless. Anybody may count connections, so not on a full server."""

    def hidden(sample: Sample) -> bool:
        covered = [s for s in sample.sessions if settings.scope.covers(s, server.database)]
        return {s.activity for s in covered} == {"hidden"} and sample.allowances[0].free > 0

    return any(map(hidden, window.samples))


def _cannot_reach(settings: Settings, error: Exception) -> str:
    advice = "Check the host and port in --dsn or PGHOST and PGPORT, and sslmode."
    if isinstance(error, asyncpg.InvalidAuthorizationSpecificationError):
        advice = "Check the role and its password in --dsn, PGPASSWORD or ~/.pgpass."
    elif isinstance(error, asyncpg.InsufficientPrivilegeError):
        advice = "Grant the role CONNECT on the database, and pg_read_all_stats."
    elif isinstance(error, asyncpg.InvalidCatalogNameError):
        advice = "Check the database's name in --dsn or PGDATABASE."
    elif isinstance(error, asyncpg.ProtocolViolationError):
        advice = "Point --dsn at PostgreSQL itself, and give a pooler as --pgbouncer."
    elif isinstance(error, FileNotFoundError | SSLError):
        advice = "Check the socket's folder, or the files named by sslrootcert, sslcert and sslkey."
    cause = str(error).rstrip(".") or "it timed out"
    return f"Cannot read PostgreSQL at {server_address(settings.dsn)}: {cause}. {advice}"


def _readers(
    server: Server, settings: Settings, window: Window, stack: AsyncExitStack
) -> list[Reader]:
    readers: list[Reader] = []
    if settings.url or settings.metrics:
        from poolproof.live.service import keep_visiting, scrape
    if settings.url:
        readers.append(partial(keep_visiting, settings.url, settings, window))
    if settings.metrics:
        read_figures = partial(scrape, settings.metrics, settings.metric_names)
        readers.append(partial(_keep_reading, "The metrics", read_figures, window.scrapes, window))
    if settings.pgbouncer:
        from poolproof.live.pgbouncer import Console

        console = Console(settings.pgbouncer, settings.scope)
        stack.push_async_callback(console.close)

        def read_queue() -> Awaitable[Queue]:
            return console.queue(server.database)

        readers.append(partial(_keep_reading, "PgBouncer", read_queue, window.queues, window))
    return readers


async def _keep_reading[T](
    source: str,
    read: Callable[[], Awaitable[T]],
    readings: list[tuple[float, T]],
    window: Window,
    origin: float,
) -> None:
    failures: list[str] = []
    try:
        while True:
            try:
                reading = await read()
                readings.append((time.monotonic() - origin, reading))
            except Unreadable as error:
                failures.append(str(error))
            await asyncio.sleep(min(_BETWEEN_READINGS, window.seconds / _FEWEST_SAMPLES))
    finally:
        if len(readings) < max(3, len(failures)):
            window.problems.append(failures[-1] if failures else f"{source} answered too slowly.")
            readings.clear()
