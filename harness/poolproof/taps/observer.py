"""The view from inside PostgreSQL, over a connection that the service knows nothing of."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

from poolproof.errors import HarnessError, SetupError
from poolproof.history.looks import Backend
from poolproof.wire.literals import strip_literals

TIMEOUT = 10
_OF_THE_SERVICE = """datname = current_database() and backend_type = 'client backend'
    and usename <> session_user"""
_BACKENDS = f"""
    select pid, state, query,
           -- An aborted transaction has no xact_start.
           extract(epoch from clock_timestamp() - coalesce(xact_start, state_change))::float8 age,
           (select count(*) from pg_locks held
            where held.pid = activity.pid and granted and locktype <> 'virtualxid') locks
    from pg_stat_activity activity where {_OF_THE_SERVICE}"""
_TERMINATE = f"""
    select pg_terminate_backend(pid) from pg_stat_activity
    where {_OF_THE_SERVICE} and ($1::int[] is null or pid = any($1))"""
_ADVISORY_LOCKS = f"""
    select pid, classid, objid from pg_locks join pg_stat_activity using (pid)
    where locktype = 'advisory' and granted and state = 'idle' and {_OF_THE_SERVICE}"""


class Blocked(Exception):
    """The user's SQL waited for a lock until we gave up."""


class Observer:
    def __init__(self, connection: asyncpg.Connection) -> None:
        self._connection = connection
        self._turn = asyncio.Lock()

    def close(self) -> None:
        self._connection.terminate()

    async def fetch(self, sql: str, *arguments: Any) -> list[Any]:
        async with self._using():
            return list(await self._connection.fetch(sql, *arguments, timeout=TIMEOUT))

    async def backends(self) -> list[Backend]:
        return [
            Backend(
                row["pid"], row["state"], row["age"], strip_literals(row["query"]), row["locks"]
            )
            for row in await self.fetch(_BACKENDS)
            if row["state"]
        ]

    async def terminate(self, pids: Collection[int] | None = None) -> int:
        """End these backends, or all of the service's, as an administrator would."""
        return len(await self.fetch(_TERMINATE, None if pids is None else list(pids)))

    async def advisory_locks(self) -> set[tuple[int, ...]]:
        """Those that no transaction will release, each starting with its pid."""
        return {tuple(row) for row in await self.fetch(_ADVISORY_LOCKS)}

    async def rows(self, key: str, sql: str) -> list[tuple[str, ...]]:
        """Run the user's query, which the config has under `key`. Values come as text."""
        async with self._using(key):
            found = await self._connection.fetch(sql, timeout=TIMEOUT)
        return [tuple(map(str, row)) for row in found]

    async def run(self, key: str, script: str) -> None:
        """Run the user's statements. Rows that the service has locked are not waited for long."""
        async with self._using(key):
            await self._connection.execute(
                f"set local lock_timeout = '100ms'; {script}", timeout=TIMEOUT
            )

    @asynccontextmanager
    async def _using(self, key: str | None = None) -> AsyncIterator[None]:
        connection = self._connection
        try:
            async with self._turn:
                try:
                    yield
                finally:
                    # A script's own BEGIN would freeze pg_stat_activity, or fail all that follows.
                    if not connection.is_closed() and connection.is_in_transaction():
                        await connection.execute("rollback", timeout=TIMEOUT)
        except asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError:
            raise Blocked(f"{key} waited for a lock that the service holds") from None
        except TimeoutError:
            what = key or "the observer"
            raise HarnessError(f"PostgreSQL did not answer {what} in {TIMEOUT} s") from None
        except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
            state = getattr(error, "sqlstate", None) or ""
            ours = connection.is_closed() or state[:2] in ("08", "53", "57", "58", "XX")
            if key and not ours:
                raise SetupError(f"{key}: {error}") from None
            raise HarnessError(f"PostgreSQL stopped answering: {error}") from None
