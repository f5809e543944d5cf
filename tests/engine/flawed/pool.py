"""A small pool that is correct, unless FLAW names one of the mistakes that real pools have made."""

import asyncio
import collections
import contextlib
import os

import asyncpg

FLAWS = set(os.environ.get("FLAW", "").split())
CHECKOUT_TIMEOUT = None if "no-checkout-timeout" in FLAWS else float(os.environ.get("WAIT", 0.9))
QUERY_TIMEOUT = 0.3 if os.environ.get("IMPATIENT") else None


class Pool:
    def __init__(self, size=None):
        self.free = size or int(os.environ["POOL_SIZE"])
        self.idle = []
        self.waiters = collections.deque()

    async def acquire(self):
        if self.free:
            self.free -= 1
        else:
            await self._wait()
        try:
            return await self._connection()
        except BaseException:
            if "failed-connect-keeps-slot" not in FLAWS:
                self._free_slot()
            raise

    def release(self, connection, discard=False):
        if discard:
            connection.terminate()
        if not connection.is_closed() or "pools-dead-connections" in FLAWS:
            self.idle.append(connection)
        elif "dead-connection-wakes-nobody" in FLAWS:
            self.free += 1
            return
        self._free_slot()

    @contextlib.asynccontextmanager
    async def connection(self):
        connection = await self.acquire()
        try:
            yield connection
        except BaseException as error:
            unsure = not isinstance(error, asyncpg.PostgresError) or connection.is_in_transaction()
            self.release(connection, discard=unsure and "never-discards" not in FLAWS)
            raise
        self.release(connection)

    @contextlib.asynccontextmanager
    async def transaction(self):
        async with self.connection() as connection:
            try:
                await run(connection, "begin")
            except Exception:
                if "failed-begin-keeps-slot" in FLAWS:
                    self.free -= 1
                raise
            try:
                yield connection
            except Exception:
                await run(connection, "rollback")
                raise
            await run(connection, "commit")

    async def _wait(self):
        waiter = asyncio.get_running_loop().create_future()
        self.waiters.append(waiter)
        try:
            await asyncio.wait([waiter], timeout=CHECKOUT_TIMEOUT)
        except asyncio.CancelledError:
            if waiter.done():
                self._free_slot()
            elif "cancelled-waiter-is-served" not in FLAWS:
                self.waiters.remove(waiter)
            raise
        if not waiter.done():
            self.waiters.remove(waiter)
            raise TimeoutError("no connection is free")

    def _free_slot(self):
        if self.waiters and self.free >= 0:
            self.waiters.popleft().set_result(None)
        else:
            self.free += 1

    async def _connection(self):
        while self.idle:
            connection = self.idle.pop()
            if "pools-dead-connections" in FLAWS:
                return connection
            try:
                await run(connection, "select 1")
                return connection
            except asyncio.CancelledError:
                if "cancelled-ping-keeps-slot" in FLAWS:
                    self.free -= 1
                connection.terminate()
                raise
            except Exception:
                connection.terminate()
        connection = await asyncpg.connect(
            os.environ["DATABASE_URL"],
            ssl=os.environ.get("SSL", False),
            statement_cache_size=int(os.environ.get("STATEMENT_CACHE", 100)),
            timeout=0.9,
        )
        if "dies-with-a-connection" in FLAWS:
            connection.add_termination_listener(lambda _: os._exit(7))
        return connection


async def run(connection, sql):
    """Like drivers whose timeout only stops the waiting: a statement once sent goes on."""
    async with asyncio.timeout(QUERY_TIMEOUT):
        if earlier := _running.get(connection):
            await asyncio.wait([earlier])
        statement = _running[connection] = asyncio.ensure_future(connection.execute(sql))
        statement.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(statement)


_running = {}
