"""One copy of the service with a database, taps and ledger of its own. Lanes never meet."""

import asyncio
import shutil
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import quote

from poolproof.config import placeholders
from poolproof.config.request import Request
from poolproof.engine.site import Site
from poolproof.errors import HarnessError
from poolproof.history.events import Role, Source
from poolproof.stack.address import LOOPBACK, Address
from poolproof.stack.links import Link
from poolproof.stack.ports import reserve_port
from poolproof.stack.service import Installation, Service
from poolproof.taps.database import DatabaseTap
from poolproof.taps.driver import Driver, Flight
from poolproof.taps.journal import Condition, Journal
from poolproof.taps.observer import Observer
from poolproof.taps.provider import ProviderStub
from poolproof.taps.timeouts import watch_migrations

PREPARE_POOL_SIZE = 10
PREPARE_SECONDS = 1800
NO_SUCH_ROUTE = Request(request="GET /poolproof-no-such-route")


def _sockets(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_socket()]


class Lane:
    """`build` makes everything but the process, which `launch` starts."""

    database: str
    observer: Observer
    tap: DatabaseTap
    driver: Driver

    def __init__(self, site: Site, pool_size: int | None = None, linked: bool = False) -> None:
        self.site, self.config = site, site.config
        self.pool_size, self.linked = pool_size or site.pool_size, linked
        self.journal = Journal()
        self.stub = ProviderStub(self.journal, self.config.providers, self.config.service.bind)
        self.taps: dict[Source, DatabaseTap] = {}
        self.database_link: Link | None = None  # through Toxiproxy, if `linked`
        self.provider_links: dict[str, Link] = {}
        self.service: Service | None = None
        self.values: dict[str, Any] = {}  # the service's placeholders, and what set-up captured
        self.warm: set[str | None] = set()  # the operations that this process has run
        self.is_set_up = False
        self.connections_before = 0  # those of `prepare` and of earlier processes
        self._places: dict[Source, dict[str, Any]] = {}
        self._instance = placeholders.token()
        self._folder = site.stack.keeper.folder / self._instance
        self._resources = AsyncExitStack()

    @property
    def down(self) -> bool:
        return not self.service or self.service.exited

    async def build(self) -> None:
        site, config, keep = self.site, self.config, self._resources
        postgres = site.stack.postgres
        self.database = await postgres.create_database(site.template)
        keep.push_async_callback(self._discard_files)
        upstream = postgres.address
        if self.linked:
            self.database_link = await self._link(postgres.tcp)
            upstream = self.database_link.address
        if mode := config.database.pooler:
            pooler = await site.stack.pooler(self.database, mode, upstream)
            keep.push_async_callback(pooler.close)
            upstream = pooler.address
        port = keep.enter_context(reserve_port())
        keep.callback(self.stub.close)
        await self._listen("service", upstream, port)
        if config.recovery and config.recovery.command:
            await self._listen("reconciler", upstream, port)
        self.tap = self.taps["service"]
        self.stub.known = {
            source: {"case": "", **self.install(source).values} for source in self.taps
        }
        await self._prepare()
        if mode:  # making the template ended them
            await pooler.open_backends(postgres, self.database)
        self.observer = Observer(await postgres.connect(self.database))
        keep.callback(self.observer.close)
        self.values = self.install().values
        url = placeholders.render(config.service.url, self.values)
        self.driver = Driver(self.journal, url, config.headers)
        keep.push_async_callback(self.driver.close)
        keep.push_async_callback(self.stop)

    def install(self, source: Source = "service", pool_size: int | None = None) -> Installation:
        certificate = self.site.certificate
        values = {
            **self._places[source],
            "pool_size": pool_size or self.pool_size,
            "database.ca": str(certificate.path) if certificate.wanted else "",
        }
        return Installation(self.config, self.site.stack.keeper, self._folder / source, values)

    async def launch(self, env: Mapping[str, str] = {}) -> Service:
        await self.stop()
        await self.lift()
        installation = self.install()
        installation.env |= env
        self.connections_before = self.tap.connections_made
        process = await installation.start(self.config.service.command, self.journal.changed)
        self.service = Service(self.config, self.site.stack.keeper, installation, process)
        return self.service

    async def stop(self) -> None:
        """SIGKILL the service. Its connections go as they would when its host closed them."""
        self.warm.clear()
        if self.service:
            await self.service.kill()
            await self.journal.until(lambda: not self.tap.channels, 0.1)
            for channel in self.tap.channels:
                channel.close()

    async def become_template(self) -> None:
        """Later lanes start from this one's database and scratch folder, as they are now."""
        site = self.site
        site.prepared_workdir = self._folder.with_suffix(f".{placeholders.token()}")
        shutil.copytree(
            self._folder / "work", site.prepared_workdir, symlinks=True, ignore=_sockets
        )
        site.template = await site.stack.postgres.create_database(self.database)

    async def close(self) -> None:
        await self._resources.aclose()

    async def lift(self) -> None:
        self.stub.lift()
        for tap in self.taps.values():
            await tap.lift()

    def send(
        self,
        request: Request,
        role: Role,
        values: Mapping[str, Any] | None = None,
        slow_reader: bool = False,
    ) -> Flight:
        """Whoever waits for the flight sets the real limit; this one only ends a forgotten one."""
        known = {"case": placeholders.token(), **self.values, **(values or {})}
        limits = self.config.limits
        timeout = 4 * limits.request + limits.reconnect + limits.reject_after
        return self.driver.send(request, role, known, timeout, slow_reader)

    async def finish(self, flight: Flight, timeout: float | None = None) -> bool:
        """Wait for a reply, hanging up after `limits.request`. Return whether it was a success."""
        if not await self.journal.until(lambda: flight.done, timeout or self.config.limits.request):
            flight.exchange.ending = "timeout"
            flight.hang_up()
        return (await flight).ok

    async def until(self, condition: Condition, timeout: float) -> bool:
        """Like the journal's, but the service's exit ends the wait too."""
        await self.journal.until(lambda: self.down or condition(), timeout)
        return bool(condition())

    async def responsive(self, route: Request | None, timeout: float) -> bool:
        """Whether a route with no SQL answers. If so, the service has seen all that came before."""
        if self.site.every_route_runs_sql:  # asking would only add a waiter to the pool's queue
            await asyncio.sleep(min(timeout, 0.03))
            return True
        flight = self.send(route or NO_SUCH_ROUTE, "health")
        await self.finish(flight, timeout)
        return flight.exchange.ending == "replied"

    async def quiet(self, gap: float, timeout: float) -> None:
        """Wait until the service has done nothing of its own for `gap`."""
        history, deadline = self.journal.history, monotonic() + timeout
        background = history.usual.background

        def doings() -> int:
            return len(history.calls) + sum(s.sql not in background for s in history.statements)

        while monotonic() < deadline and not self.down:
            before = doings()
            await asyncio.sleep(gap)
            if doings() == before:
                return

    async def _listen(self, source: Source, upstream: Address, port: int) -> None:
        site, postgres = self.site, self.site.stack.postgres
        tap = DatabaseTap(
            self.journal, upstream, source, self.config.service.bind, site.certificate
        )
        self.taps[source] = tap
        self._resources.callback(tap.close)
        await tap.listener.open()
        place = f"{site.host}:{tap.listener.port}/{self.database}"
        user, password = postgres.user, quote(postgres.password, safe="")
        self._places[source] = places = {
            **site.environment,
            "port": port,
            "instance": self._instance,
            "workdir": str(self._folder / "work"),
            "database.url": f"postgresql://{user}:{password}@{place}",
            "database.jdbc_url": f"jdbc:postgresql://{place}?user={user}&password={password}",
            "database.host": site.host,
            "database.port": tap.listener.port,
            "database.user": user,
            "database.password": postgres.password,
            "database.name": self.database,
        }
        for name in self.config.providers:
            address = Address(site.host, await self.stub.listen(name, source))
            # Toxiproxy listens on loopback, which a service elsewhere cannot reach.
            if self.linked and source == "service" and self.config.service.bind == LOOPBACK:
                link = self.provider_links[name] = await self._link(Address(LOOPBACK, address.port))
                address = Address(site.host, link.address.port)
            places[f"providers.{name}.host"], places[f"providers.{name}.port"] = address
            places[f"providers.{name}.url"] = f"http://{address.host}:{address.port}"

    async def _link(self, upstream: Address) -> Link:
        link = await self.site.stack.link(upstream)
        self._resources.push_async_callback(link.close)
        return link

    async def _prepare(self) -> None:
        """The first lane prepares its database and scratch folder. The others copy them."""
        site, config, workdir = self.site, self.config, self._folder / "work"
        if site.template and site.prepared_workdir:
            shutil.copytree(site.prepared_workdir, workdir, symlinks=True)
            return
        workdir.mkdir(parents=True)
        files = [config.folder / name for name in config.database.schema_files]
        await site.stack.postgres.load_schema(self.database, files)
        installation = self.install(pool_size=PREPARE_POOL_SIZE)
        with watch_migrations(self.tap, site.migration_timeouts):
            for command in config.service.prepare:
                await installation.run("service.prepare", command, PREPARE_SECONDS)
        await self.become_template()

    async def _discard_files(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        if not self.site.closing:
            with suppress(HarnessError):
                await self.site.stack.postgres.drop_database(self.database)
