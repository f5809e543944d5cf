"""PgBouncer's queue. Its console takes only the simple protocol, which asyncpg cannot read from."""

import asyncio
from typing import Any

import psycopg
from psycopg.rows import dict_row

from poolproof.live.addresses import server_address
from poolproof.live.samples import Queue, Unreadable
from poolproof.live.server import APPLICATION, TIMEOUT
from poolproof.live.settings import Scope


class Console:
    def __init__(self, url: str, scope: Scope) -> None:
        self._url = url
        self._scope = scope
        self._connection: psycopg.AsyncConnection[dict[str, Any]] | None = None

    async def queue(self, connected_to: str) -> Queue:
        source = f"PgBouncer at {server_address(self._url)}"
        try:
            async with asyncio.timeout(TIMEOUT):
                databases = await self._show("SHOW DATABASES")
                pools = await self._show("SHOW POOLS")
        except (psycopg.Error, TimeoutError) as error:
            await self.close()
            cause = str(error).partition("\n")[0] or "it timed out"
            raise Unreadable(
                f"{source} cannot be read: {cause}. The user must be in its stats_users."
            ) from None
        # Clients may know a database under another name than the server does.
        aliases = {
            row["name"]
            for row in databases
            if self._scope.covers_database(row["database"], connected_to)
        }
        ours = [row for row in pools if row["database"] in aliases - {"pgbouncer"}]
        if not ours:
            raise Unreadable(f"{source} has no pool for {self._scope.database or connected_to}.")
        return Queue(
            sum(int(row["cl_waiting"]) for row in ours),
            max(int(row["maxwait"]) + int(row["maxwait_us"]) / 1e6 for row in ours),
        )

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()
            self._connection = None

    async def _show(self, command: str) -> list[dict[str, Any]]:
        self._connection = self._connection or await psycopg.AsyncConnection.connect(
            self._url,
            dbname="pgbouncer",
            application_name=APPLICATION,
            autocommit=True,
            prepare_threshold=None,
            row_factory=dict_row,
        )
        return await (await self._connection.execute(command)).fetchall()
