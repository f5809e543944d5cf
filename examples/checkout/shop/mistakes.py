"""Classic mistakes. BUG=<name> swaps one of them in for the correct part. Copy nothing here."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from shop.database import Database
from shop.errors import Refusal
from shop.parts import Parts
from shop.payments import Payments
from shop.provider import Attempt, Outcome, Provider
from shop.reconciler import Reconciler
from shop.settings import Settings, SettingsError


class SkippedRollback(Database):
    """Cleans up after the errors that its author thought of, and no others."""

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[asyncpg.Connection]:
        connection = await self.acquire()
        await connection.execute("BEGIN")
        try:
            yield connection
        except Refusal:
            await connection.execute("ROLLBACK")
            await self.release(connection)
            raise
        await connection.execute("COMMIT")
        await self.release(connection)


class NoCheckoutTimeout(Database):
    """asyncpg's defaults: neither a waiter nor the holder in front of it ever gives up."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.checkout_timeout = None
        self.query_deadline = None


class HeldTransaction(Payments):
    """One transaction looks atomic, but no ROLLBACK takes a charge back."""

    async def pay(self, order_id: int) -> Outcome:
        async with self.database.transaction() as connection:
            attempt = await self.begin(connection, order_id)
            if attempt is None:
                return Outcome("charged")
            outcome = await self.provider.charge(attempt)
            await self.record(connection, attempt, outcome)
            return outcome


class NoIdempotencyKey(Provider):
    """Takes a charge with no recorded answer for one that never happened."""

    def headers(self, attempt: Attempt) -> dict[str, str]:
        return {}

    async def recover(self, attempt: Attempt) -> Outcome:
        return await self.charge(attempt)


class NoReconciler(Reconciler):
    """Leaves every payment to the request that began it."""

    async def run(self, stop: asyncio.Event) -> None:
        pass


class ReconcilerHoldsTransaction(Reconciler):
    """Keeps the row lock as its claim, and so the transaction too."""

    async def reconcile_one(self) -> bool:
        async with self.database.transaction() as connection:
            attempt = await self.claim(connection)
            if attempt is None:
                return False
            outcome = await self.payments.provider.recover(attempt)
            await self.payments.record(connection, attempt, outcome)
            return True


MISTAKES = {
    "skipped-rollback": Parts(database=SkippedRollback),
    "held-transaction": Parts(payments=HeldTransaction),
    "no-checkout-timeout": Parts(database=NoCheckoutTimeout),
    "no-idempotency-key": Parts(provider=NoIdempotencyKey),
    "no-reconciler": Parts(reconciler=NoReconciler),
    "reconciler-holds-transaction": Parts(reconciler=ReconcilerHoldsTransaction),
}


def parts_for(bug: str) -> Parts:
    if bug and bug not in MISTAKES:
        raise SettingsError(f"BUG={bug} is unknown; choose from {', '.join(MISTAKES)}")
    return MISTAKES.get(bug, Parts())
