"""Classic mistakes. BUG=<name> swaps one of them in for the correct part. Copy nothing here."""

import asyncio
import logging
import traceback
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Self

import aiohttp
import asyncpg

from shop.database import Database
from shop.errors import TIMEOUTS, Failure, Failures, Refusal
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


class ResetWipesTimeouts(Database):
    """Sets the timeouts once, and leaves the pool to its own reset, which ends in RESET ALL."""

    async def reset(self, connection: asyncpg.Connection) -> None:
        await connection.execute(connection.get_reset_query())


class NoTimeoutsOnConnect(Database):
    """Sets the timeouts on release, so a new connection's first borrower has none."""

    async def initialise(self, connection: asyncpg.Connection) -> None:
        pass


class SwallowedInitError(Database):
    """Would rather have a connection with no timeouts than no connection."""

    async def initialise(self, connection: asyncpg.Connection) -> None:
        with suppress(asyncpg.PostgresError):
            await connection.execute(self.timeouts(connection))


class LockAboveStatement(Database):
    """Allows a lock more time than the statement that waits for it."""

    def limits(self, connection: asyncpg.Connection) -> dict[str, float]:
        return {**super().limits(connection), "lock_timeout": 2 * self.settings.statement_timeout}


class NoTransactionTimeout(Database):
    """Was written before PostgreSQL 17."""

    def limits(self, connection: asyncpg.Connection) -> dict[str, float]:
        limits = super().limits(connection)
        limits.pop("transaction_timeout", None)
        return limits


class ShortDeadline(Database):
    """Hangs up on a slow statement before the server can cancel it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.query_deadline = 0.6 * settings.statement_timeout


class Overflow(Database):
    """Lets each instance open some more connections when it is busy, as all are at once."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.max_size += 15


class LogsPassword(Database):
    """Says where it is connecting to."""

    async def open(self) -> Self:
        logging.info("connecting to %s", self.settings.database_url)
        return await super().open()


class NoProviderTimeout(Provider):
    """Trusts the provider to answer."""

    def timeout(self, settings: Settings) -> aiohttp.ClientTimeout:
        return aiohttp.ClientTimeout(total=None)


class NewKeyPerTry(Provider):
    """Makes up the key as it sends, so a retry looks like another charge."""

    def headers(self, attempt: Attempt) -> dict[str, str]:
        return {"Idempotency-Key": str(uuid.uuid4())}

    async def charge(self, attempt: Attempt) -> Outcome:
        outcome = await super().charge(attempt)
        return await super().charge(attempt) if outcome.state == "unknown" else outcome


class TimeoutIs500(Failures):
    """Treats an overloaded database as a bug of its own, and counts nothing."""

    def timeout_kind(self, error: Exception) -> str | None:
        return None


class SqlstateAlone(Failures):
    """Takes an administrator's cancel, and NOWAIT, for timeouts."""

    def timeout_kind(self, error: Exception) -> str | None:
        kinds = {sqlstate: kind for (sqlstate, _), kind in TIMEOUTS.items()}
        return kinds.get(getattr(error, "sqlstate", "")) or super().timeout_kind(error)


class RetryAfter(Failures):
    """Tells every client to come back at the same moment."""

    def explain(self, error: Exception) -> Failure:
        return replace(super().explain(error), headers={"Retry-After": "1"})


class DebugReplies(Failures):
    """Shows the client the traceback, with the server's message and any SQL on its lines."""

    def explain(self, error: Exception) -> Failure:
        return replace(super().explain(error), reason="".join(traceback.format_exception(error)))


class LaxSettings(Settings):
    """Falls back on the default timeouts when it does not like the given ones."""

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        with suppress(SettingsError):
            return super().from_environment(env)
        return super().from_environment({k: v for k, v in env.items() if "TIMEOUT" not in k})


MISTAKES = {
    "skipped-rollback": Parts(database=SkippedRollback),
    "held-transaction": Parts(payments=HeldTransaction),
    "no-checkout-timeout": Parts(database=NoCheckoutTimeout),
    "no-idempotency-key": Parts(provider=NoIdempotencyKey),
    "no-reconciler": Parts(reconciler=NoReconciler),
    "reconciler-holds-transaction": Parts(reconciler=ReconcilerHoldsTransaction),
    "reset-wipes-timeouts": Parts(database=ResetWipesTimeouts),
    "no-timeouts-on-connect": Parts(database=NoTimeoutsOnConnect),
    "swallowed-init-error": Parts(database=SwallowedInitError),
    "lock-above-statement": Parts(database=LockAboveStatement),
    "no-transaction-timeout": Parts(database=NoTransactionTimeout),
    "short-deadline": Parts(database=ShortDeadline),
    "overflow": Parts(database=Overflow),
    "logs-password": Parts(database=LogsPassword),
    "no-provider-timeout": Parts(provider=NoProviderTimeout),
    "new-key-per-try": Parts(provider=NewKeyPerTry),
    "timeout-is-500": Parts(failures=TimeoutIs500),
    "sqlstate-alone": Parts(failures=SqlstateAlone),
    "retry-after": Parts(failures=RetryAfter),
    "debug-replies": Parts(failures=DebugReplies),
    "lax-settings": Parts(settings=LaxSettings),
}


def parts_for(bug: str) -> Parts:
    if bug not in MISTAKES:
        raise SettingsError(f"BUG={bug} is unknown; choose from {', '.join(MISTAKES)}")
    return MISTAKES[bug]
