"""The pool, and the only two ways to borrow from it.

However a block ends, its connection goes back clean or is closed. Every wait has a limit.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Self

import asyncpg

from shop.errors import CheckoutTimeout, Refusal
from shop.settings import Settings

log = logging.getLogger(__name__)

# After these no statement is in flight. After anything else (a deadline, a cancelled handler) a
# reply may still be on its way, so the connection cannot be lent again.
ANSWERED = (asyncpg.PostgresError, Refusal)


class Database:
    pool: asyncpg.Pool

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.max_size = settings.pool_size
        self.checkout_timeout: float | None = settings.checkout_timeout
        # The server's timeouts cannot help when the network is what fails.
        self.query_deadline: float | None = settings.query_deadline
        self.waiting = 0
        self.in_use = 0
        self.on_acquire: Callable[[float], None] = lambda seconds: None

    async def open(self) -> Self:
        self.pool = await asyncpg.create_pool(
            self.settings.database_url,
            min_size=0,
            max_size=self.max_size,
            command_timeout=self.query_deadline,
            init=self.initialise,
            reset=self.reset,
        )
        return self

    async def aclose(self) -> None:
        with suppress(TimeoutError):  # a close that is cut short terminates the pool
            await asyncio.wait_for(self.pool.close(), self.settings.query_deadline)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[asyncpg.Connection]:
        connection = await self.acquire()
        try:
            yield connection
        except BaseException as error:
            if not isinstance(error, ANSWERED):
                discard(connection)
            raise
        finally:
            await self.release(connection)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[asyncpg.Connection]:
        async with self.connection() as connection:
            await connection.execute("BEGIN")
            try:
                yield connection
            except ANSWERED:
                try:
                    await connection.execute("ROLLBACK")
                except Exception:
                    discard(connection)  # closing rolls back too, and the first error is kept
                raise
            # After a swallowed error, COMMIT succeeds and rolls back. Only its tag tells.
            if await connection.execute("COMMIT") != "COMMIT":
                raise RuntimeError("the transaction had failed, and was rolled back")

    async def acquire(self) -> asyncpg.Connection:
        """The timeout covers the queue, and opening a connection if one is needed."""
        started = time.perf_counter()
        self.waiting += 1
        try:
            connection = await self.pool.acquire(timeout=self.checkout_timeout)
        except TimeoutError:
            raise CheckoutTimeout from None
        finally:
            self.waiting -= 1
            self.on_acquire(time.perf_counter() - started)
        self.in_use += 1
        return connection

    async def release(self, connection: asyncpg.Connection) -> None:
        try:
            await self.pool.release(connection, timeout=self.query_deadline)
        except Exception as error:
            # The pool has closed it. Work that has committed must not be reported as failed.
            log.warning("connection dropped on release: %r", error)
        finally:
            self.in_use -= 1

    async def initialise(self, connection: asyncpg.Connection) -> None:
        try:
            await connection.execute(self.timeouts(connection))
        except BaseException:
            discard(connection)  # the pool would close it politely, waiting on a dead network
            raise

    async def reset(self, connection: asyncpg.Connection) -> None:
        """asyncpg's reset ends in RESET ALL, which would take the timeouts with it."""
        await connection.execute(f"{connection.get_reset_query()}\n{self.timeouts(connection)}")

    def timeouts(self, connection: asyncpg.Connection) -> str:
        seconds = self.limits(connection)
        return " ".join(f"SET {name} = {round(value * 1000)};" for name, value in seconds.items())

    def limits(self, connection: asyncpg.Connection) -> dict[str, float]:
        seconds = {
            "statement_timeout": self.settings.statement_timeout,
            "lock_timeout": self.settings.lock_timeout,
            "idle_in_transaction_session_timeout": self.settings.idle_in_transaction_timeout,
        }
        if connection.get_server_version().major >= 17:
            seconds["transaction_timeout"] = self.settings.transaction_timeout
        return seconds


def discard(connection: asyncpg.Connection) -> None:
    """Close without a word to the server. The pool opens another when it needs one."""
    with suppress(asyncpg.InterfaceError):  # already lost, and taken back by the pool
        connection.terminate()
