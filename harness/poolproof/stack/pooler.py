"""PgBouncer in front of one database, as strict as a hosted pooler."""

import asyncio
from contextlib import ExitStack, closing, suppress
from typing import Literal, Self

import asyncpg

from poolproof.errors import HarnessError
from poolproof.stack import scram
from poolproof.stack.address import LOOPBACK, Address
from poolproof.stack.backend import ANSWER_LIMIT, START_LIMIT, Backend, Server, failure, until_ready
from poolproof.stack.ports import reserve_port
from poolproof.stack.postgres import UNREACHABLE, Postgres

Mode = Literal["session", "transaction"]
# A prime, so that a request of two, three or four transactions does not keep meeting itself.
OPEN_BACKENDS = 5
SSL_REQUEST = (8).to_bytes(4) + (80877103).to_bytes(4)

CONFIG = """\
[databases]
{database} = host={host} port={upstream}

[pgbouncer]
listen_addr = {bind}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
admin_users = admin
pool_mode = {mode}
default_pool_size = 100
max_client_conn = 500
server_round_robin = 1
server_login_retry = 0
server_idle_timeout = 0
log_connections = 0
log_disconnections = 0
log_stats = 0
ignore_startup_parameters = extra_float_digits, options, search_path, statement_timeout, \
lock_timeout, idle_in_transaction_session_timeout, idle_session_timeout, transaction_timeout, \
jit, geqo, intervalstyle, bytea_output, client_min_messages, default_transaction_isolation, \
default_transaction_read_only, plan_cache_mode
"""


class Pooler:
    def __init__(self, server: Server, address: Address, mode: Mode, held: ExitStack) -> None:
        self.mode = mode
        self.address = address
        self.server = server
        self.closed = False
        self._held = held

    @classmethod
    async def start(
        cls, backend: Backend, postgres: Postgres, database: str, mode: Mode, upstream: Address
    ) -> Self:
        admin_password = scram.new_password()
        with ExitStack() as held:
            port = held.enter_context(reserve_port())
            config = CONFIG.format(
                database=database,
                host=upstream.host if upstream.socket_path else backend.host,
                upstream=upstream.port,
                bind=backend.bind,
                port=port,
                mode=mode,
            )
            users = f'"{postgres.user}" "{postgres.password}"\n"admin" "{admin_password}"\n'
            server = await backend.pgbouncer({"pgbouncer.ini": config, "users.txt": users}, port)
            self = cls(server, Address(LOOPBACK, port), mode, held.pop_all())
        try:
            await self._forbid_prepared_statements(admin_password)
            await self.open_backends(postgres, database)
        except BaseException:
            await self.close()
            raise
        return self

    async def check(self) -> None:
        try:
            if not self.closed:
                await self._ping()
        except HarnessError:
            if not self.closed:  # its lane may have closed it while we were asking
                raise

    async def close(self) -> None:
        self.closed = True
        with self._held:
            await self.server.stop()

    async def _ping(self) -> None:
        """Asking for TLS gets an answer with no login, and takes no backend's turn."""
        try:
            async with asyncio.timeout(ANSWER_LIMIT):
                reader, writer = await asyncio.open_connection(*self.address)
                with closing(writer):
                    writer.write(SSL_REQUEST)
                    await reader.readexactly(1)
        except (OSError, EOFError) as error:
            what = "did not answer" if isinstance(error, TimeoutError) else "has stopped"
            raise HarnessError(await failure(self.server, f"PgBouncer {what}")) from None

    async def _connect(self, user: str, password: str, database: str) -> asyncpg.Connection:
        host, port = self.address
        return await asyncpg.connect(
            host=host, port=port, user=user, password=password, database=database, ssl=False
        )

    async def _forbid_prepared_statements(self, password: str) -> None:
        console = await until_ready(
            self.server,
            "PgBouncer",
            lambda: self._connect("admin", password, "pgbouncer"),
            UNREACHABLE,
        )
        # In the file, this setting would stop a PgBouncer older than 1.21 from starting.
        with suppress(asyncpg.ProtocolViolationError):
            await console.execute("set max_prepared_statements = 0")
        console.terminate()

    async def open_backends(self, postgres: Postgres, database: str) -> None:
        """With a single backend, a pool of one would never be moved, and would hide its bugs."""
        if self.mode != "transaction":
            return
        clients = []
        try:
            async with asyncio.timeout(START_LIMIT):
                for _ in range(OPEN_BACKENDS):
                    clients.append(await self._connect(postgres.user, postgres.password, database))
                    await clients[-1].execute("begin")
                for client in clients:
                    await client.execute("commit")
        except UNREACHABLE as error:
            what = f"PgBouncer cannot reach PostgreSQL: {error}"
            raise HarnessError(await failure(self.server, what)) from None
        finally:
            for client in clients:
                client.terminate()
