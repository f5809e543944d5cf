"""What the stack needs from a way of running servers: local processes, or containers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from poolproof.errors import HarnessError
from poolproof.stack.address import Address

START_LIMIT = 60.0
ANSWER_LIMIT = 5.0
DEFAULT_POSTGRES = "17"  # when one has to be downloaded
OLDEST_POSTGRES = 14


class Server(Protocol):
    async def alive(self) -> bool: ...

    async def last_lines(self) -> list[str]: ...

    async def stop(self) -> None: ...


class Cluster(Server, Protocol):
    address: Address
    password: str  # of the superuser, `postgres`

    async def restart(self) -> None: ...

    async def psql(self, env: Mapping[str, str], script: str, cwd: Path) -> tuple[int, list[str]]:
        """Feed a script to `PSQL`, and return its exit code and last lines."""


INITDB = ["--auth=scram-sha-256", "--encoding=UTF8", "--wal-segsize=1", "--no-sync"]
# Rows go to /dev/null so that the output is only errors.
PSQL = ["psql", "-X", "-q", "-w", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null", "-f", "-"]


class Backend(Protocol):
    name: str
    bind: str  # the address that its servers listen on
    host: str  # what its servers call this machine's loopback
    publishes_ports: bool  # a server can only use the ports named when it started
    links_missing: str | None

    async def postgres(self, port: int, locale: str, options: Sequence[str]) -> Cluster: ...

    async def toxiproxy(self, arguments: Sequence[str], ports: Sequence[int]) -> Server: ...

    async def toxiproxy_version(self) -> str: ...

    async def pgbouncer(self, files: Mapping[str, str], port: int) -> Server:
        """Run `pgbouncer pgbouncer.ini` in a folder that holds these files."""


async def failure(server: Server, what: str) -> str:
    """A message that ends with the server's last words."""
    lines = await server.last_lines()
    return "\n  ".join([f"{what}. Its log ends:", *lines]) if lines else what


async def until_ready[T](
    server: Server,
    name: str,
    attempt: Callable[[], Awaitable[T]],
    not_yet: tuple[type[Exception], ...],
) -> T:
    """Repeat `attempt` until it stops raising one of `not_yet`, as long as the server lives."""
    try:
        async with asyncio.timeout(START_LIMIT):
            while True:
                try:
                    return await attempt()
                except not_yet:
                    if not await server.alive():
                        raise HarnessError(await failure(server, f"{name} did not start")) from None
                await asyncio.sleep(0.005)
    except TimeoutError:
        what = f"{name} was not ready after {START_LIMIT:g} s"
        raise HarnessError(await failure(server, what)) from None
