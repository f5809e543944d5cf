"""Finishes the payments that were cut short. Any number of copies may run.

A claim is a lease and not a lock, so nothing is held across a call and a reconciler that dies
blocks nobody. The lease only saves work: the key and the guard are what keep a race harmless.
"""

import asyncio
import logging
from contextlib import suppress

import asyncpg

from shop.database import Database
from shop.payments import Payments
from shop.provider import Attempt
from shop.settings import Settings

log = logging.getLogger(__name__)

MAX_BACK_OFF = 1.0


class Reconciler:
    def __init__(self, settings: Settings, database: Database, payments: Payments) -> None:
        self.settings = settings
        self.database = database
        self.payments = payments

    async def run(self, stop: asyncio.Event) -> None:
        every = pause = self.settings.reconcile_every
        while not stop.is_set():
            try:
                pause = 0 if await self.reconcile_one() else every
            except Exception as error:
                log.warning("will try again: %r", error)
                pause = max(every, min(pause * 2, MAX_BACK_OFF))
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), pause)

    async def reconcile_one(self) -> bool:
        """Return whether there was anything to do."""
        async with self.database.connection() as connection:
            attempt = await self.claim(connection)
        if attempt is None:
            return False
        outcome = await self.payments.provider.recover(attempt)
        await self.payments.finish(attempt, outcome)
        log.info("order %s: %s", attempt.order_id, outcome.state)
        return True

    async def claim(self, connection: asyncpg.Connection) -> Attempt | None:
        row = await connection.fetchrow(
            """update orders set lease_until = now() + make_interval(secs => $1)
               where id = (select id from orders
                           where status = 'charging' and lease_until <= now()
                           order by lease_until limit 1
                           for update skip locked)
               returning id, ref, attempt, cents""",
            self.settings.reconcile_lease,
        )
        return Attempt(*row) if row else None
