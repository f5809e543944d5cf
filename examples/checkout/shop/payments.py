"""A payment is a short transaction, a keyed call with nothing held, and a guarded transaction.

    open --begin--> charging --charged--> paid
      ^---------failed--'

Whatever cuts it short leaves the order `charging`, where the reconciler finds it.
"""

import asyncpg

from shop import orders
from shop.database import Database
from shop.errors import Refusal
from shop.provider import Attempt, Outcome, Provider
from shop.settings import Settings


class Payments:
    def __init__(self, settings: Settings, database: Database, provider: Provider) -> None:
        self.lease = settings.payment_lease
        self.database = database
        self.provider = provider

    async def pay(self, order_id: int) -> Outcome:
        async with self.database.transaction() as connection:
            attempt = await self.begin(connection, order_id)
        if attempt is None:
            return Outcome("charged")
        outcome = await self.provider.charge(attempt)
        await self.finish(attempt, outcome)
        return outcome

    async def begin(self, connection: asyncpg.Connection, order_id: int) -> Attempt | None:
        """Return None if the order is paid already, as it may be when a client retries."""
        status = await orders.lock(connection, order_id)
        if status == "paid":
            return None
        if status != "open":
            raise Refusal(409, f"the order is {status}")
        row = await connection.fetchrow(
            """update orders
               set status = 'charging', attempt = attempt + 1,
                   lease_until = now() + make_interval(secs => $2)
               where id = $1
               returning id, ref, attempt, cents""",
            order_id,
            self.lease,
        )
        return Attempt(*row)

    async def finish(self, attempt: Attempt, outcome: Outcome) -> None:
        if outcome.state != "unknown":
            async with self.database.transaction() as connection:
                await self.record(connection, attempt, outcome)

    async def record(
        self, connection: asyncpg.Connection, attempt: Attempt, outcome: Outcome
    ) -> None:
        """The request and any number of reconcilers may race here. The guard lets one win."""
        if outcome.state == "unknown":
            return
        won = await connection.fetchval(
            """update orders set status = $3, lease_until = null
               where id = $1 and attempt = $2 and status = 'charging'
               returning true""",
            attempt.order_id,
            attempt.number,
            "paid" if outcome.state == "charged" else "open",
        )
        if won and outcome.state == "charged":
            await connection.execute(
                "insert into receipts (order_id, charge_id) values ($1, $2)",
                attempt.order_id,
                outcome.charge_id,
            )
