"""Puts the service together, and takes it apart in order on SIGTERM."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass

from shop.database import Database
from shop.errors import Failures
from shop.payments import Payments
from shop.provider import Provider
from shop.reconciler import Reconciler
from shop.settings import Settings

Job = Callable[[Settings, Database, Payments, asyncio.Event], Awaitable[None]]


@dataclass(frozen=True)
class Parts:
    settings: type[Settings] = Settings
    database: type[Database] = Database
    provider: type[Provider] = Provider
    payments: type[Payments] = Payments
    reconciler: type[Reconciler] = Reconciler
    failures: type[Failures] = Failures

    async def run(self, settings: Settings, job: Job) -> None:
        """The job finishes its work in flight once told to stop. Only then does the pool close."""
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with (
            aclosing(await self.database(settings).open()) as database,
            aclosing(self.provider(settings)) as provider,
        ):
            await job(settings, database, self.payments(settings, database, provider), stop)

    async def serve(
        self, settings: Settings, database: Database, payments: Payments, stop: asyncio.Event
    ) -> None:
        from shop import api  # the reconciler has no use for a web server

        await api.serve(api.Api(database, payments, self.failures()), settings.port, stop)

    async def reconcile(
        self, settings: Settings, database: Database, payments: Payments, stop: asyncio.Event
    ) -> None:
        await self.reconciler(settings, database, payments).run(stop)
