"""The servers of one run."""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from typing import Literal

from poolproof.errors import HarnessError, SetupError
from poolproof.stack import docker_engine
from poolproof.stack.address import Address
from poolproof.stack.backend import DEFAULT_POSTGRES, OLDEST_POSTGRES, Backend
from poolproof.stack.containers import DockerBackend
from poolproof.stack.keeper import Keeper
from poolproof.stack.links import Link, Toxiproxy
from poolproof.stack.local import LocalBackend
from poolproof.stack.pooler import Mode, Pooler
from poolproof.stack.ports import reserve_port
from poolproof.stack.postgres import Postgres

BackendName = Literal["auto", "docker", "local"]
LEAST_FREE_BYTES = 2_000_000  # less than PostgreSQL needs for its next WAL segments


class Stack:
    def __init__(
        self,
        keeper: Keeper,
        backend: Backend,
        postgres: Postgres,
        description: str,
        held: ExitStack,
    ) -> None:
        self.keeper = keeper
        self.postgres = postgres
        self.description = description
        self.links_missing = backend.links_missing
        self.toxiproxy: Toxiproxy | None = None
        self._backend = backend
        self._held = held
        self._starting = asyncio.Lock()
        self._poolers: list[Pooler] = []

    async def link(self, upstream: Address) -> Link:
        """A Toxiproxy link to a loopback port. The first one starts the server."""
        if self.links_missing:
            raise SetupError(self.links_missing)
        async with self._starting:
            if not self.toxiproxy:
                self.toxiproxy = await Toxiproxy.start(self._backend, self._held)
        return await self.toxiproxy.link(upstream)

    async def pooler(self, database: str, mode: Mode, upstream: Address) -> Pooler:
        pooler = await Pooler.start(self._backend, self.postgres, database, mode, upstream)
        self._poolers = [*(other for other in self._poolers if not other.closed), pooler]
        return pooler

    async def check(self) -> None:
        """Raise HarnessError if a server has died or hangs, so that the service is not blamed."""
        disk = shutil.disk_usage(self.keeper.folder)
        if disk.free < LEAST_FREE_BYTES < disk.total:
            place = self.keeper.folder.parent
            raise HarnessError(f"the disk that holds {place} is full; free some, or set TMPDIR")
        for part in (self.postgres, self.toxiproxy, *self._poolers):
            if part:
                await part.check()

    async def abandon(self) -> None:
        """Kill the servers, so that nobody goes on waiting for one that hangs."""
        await self.postgres.cluster.stop()
        if self.toxiproxy:
            await self.toxiproxy.server.stop()


@asynccontextmanager
async def open_stack(
    *,
    backend: BackendName = "auto",
    version: str | None = None,
    locale: str = "C",
    settings: Mapping[str, str] = {},
    images: Mapping[str, str] = {},
) -> AsyncIterator[Stack]:
    _check_version(version)
    with ExitStack() as held, Keeper() as keeper:
        try:
            try:
                chosen, remark = await _choose(keeper, backend, version, images)
                port = held.enter_context(reserve_port())
                postgres = await Postgres.start(chosen, port, locale, settings)
            except OSError as error:  # a full disk, or a cache that is not ours
                raise HarnessError(f"cannot start PostgreSQL: {error}") from None
            if version not in (None, str(postgres.major), postgres.version):
                raise SetupError(f"the image holds PostgreSQL {postgres.version}, not {version}")
            links = "no Toxiproxy"
            if not chosen.links_missing:
                links = f"Toxiproxy {await chosen.toxiproxy_version()}"
            description = f"{chosen.name}: PostgreSQL {postgres.version}, {links}{remark}"
            yield Stack(keeper, chosen, postgres, description, held)
        finally:
            # The keeper stops everything, so the way out is the same as after SIGKILL.
            await asyncio.to_thread(keeper.close)


def _check_version(version: str | None) -> None:
    if version is None:
        return
    number = re.fullmatch(r"([0-9]{1,2})(\.[0-9]{1,2})?", version)
    if not number or int(number[1]) < OLDEST_POSTGRES:
        raise SetupError(
            f'the PostgreSQL version must be {OLDEST_POSTGRES} or later, such as "17", '
            f"not {version!r}"
        )


async def _choose(
    keeper: Keeper, wanted: BackendName, version: str | None, images: Mapping[str, str]
) -> tuple[Backend, str]:
    """The backend, and a remark if Docker was there but could not be used."""
    if wanted == "local" or (wanted == "auto" and not docker_engine.configured()):
        return LocalBackend(keeper, version), ""
    try:
        docker = await DockerBackend.open(keeper, version or DEFAULT_POSTGRES, images)
    except SetupError as error:
        if wanted == "docker":
            raise
        return LocalBackend(keeper, version), f" ({error})"
    if wanted == "auto" and docker.links_missing:
        return LocalBackend(keeper, version), " (Docker cannot get the Toxiproxy image)"
    return docker, ""
