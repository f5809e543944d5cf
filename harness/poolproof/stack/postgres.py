"""The run's PostgreSQL server and its databases, on either backend."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

import asyncpg

from poolproof.errors import HarnessError, SetupError
from poolproof.stack import schema, scram
from poolproof.stack.address import LOOPBACK, Address
from poolproof.stack.backend import ANSWER_LIMIT, Backend, Cluster, failure, until_ready

SETTINGS = {
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "jit": "off",
    "restart_after_crash": "off",  # a crash must end the run, not pass for the service's fault
    "max_connections": "500",
    "shared_buffers": "32MB",
    "max_wal_size": "256MB",
    "dynamic_shared_memory_type": "mmap",  # files in the data folder, which go with it
    "timezone": "UTC",
    "lc_messages": "C",
    # Injected errors would drown the log, and statements would put literals in it.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_checkpoints": "off",
}
# What the user sets for the service must not cut the harness's own sessions short.
OWN_SESSION = {
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "default_transaction_read_only": "off",
}
# The least that RFC 7677 recommends. Some drivers, such as lib/pq, refuse a small count.
SERVICE_ITERATIONS = 4096
UNREACHABLE = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError)


class Postgres:
    """`user` and `password` are the service's: a role that owns its databases and nothing more."""

    user = "service"
    major: int
    version: str

    def __init__(self, cluster: Cluster) -> None:
        self.address = cluster.address
        self.tcp = Address(LOOPBACK, cluster.address.port)
        self.password = scram.new_password()
        self.cluster = cluster
        self._numbers = itertools.count(1)
        self._loading = asyncio.Lock()

    @classmethod
    async def start(
        cls, backend: Backend, port: int, locale: str, settings: Mapping[str, str]
    ) -> Self:
        settings = {name.lower(): value for name, value in settings.items()}
        fixed = {"listen_addresses": backend.bind, "port": str(port)}
        if taken := sorted(fixed.keys() & settings.keys()):
            raise SetupError(f"the PostgreSQL setting {taken[0]} is poolproof's to choose")
        options = [f"--{name}={value}" for name, value in {**SETTINGS, **settings, **fixed}.items()]
        postgres = cls(await backend.postgres(port, locale, options))
        try:
            await postgres._wait_ready()
        except HarnessError as error:
            if any(f'"{word}"' in str(error) for word in (locale, *settings, *settings.values())):
                raise SetupError(str(error)) from None
            raise
        await postgres._create_role()
        return postgres

    async def connect(self, database: str = "postgres") -> asyncpg.Connection:
        """A superuser's connection, which the caller closes."""
        return await asyncpg.connect(
            host=self.address.host,
            port=self.address.port,
            user="postgres",
            password=self.cluster.password,
            database=database,
            ssl=False,
            direct_tls=False,
            target_session_attrs="any",
            server_settings={"application_name": "poolproof", **OWN_SESSION},
        )

    async def create_database(self, template: str | None = None) -> str:
        name = f"poolproof_{next(self._numbers)}"
        source = template or "template0"
        strategy = "strategy file_copy" if self.major >= 15 else ""
        async with self._admin("create a database") as admin:
            await _end_sessions(admin, source)
            await admin.execute(
                f"create database {name} owner {self.user} template {quoted(source)} {strategy}"
            )
            if template:
                await admin.execute(_COPY_SETTINGS_AND_GRANTS, template, name)
        return name

    async def drop_database(self, name: str) -> None:
        async with self._admin("drop a database") as admin:
            await _end_sessions(admin, name)
            await admin.execute(f"drop database if exists {quoted(name)} with (force)")

    async def load_schema(self, database: str, files: Sequence[Path]) -> None:
        """Run SQL files as the service's role, which is a superuser for just that long."""
        if not files:
            return
        scripts = [await asyncio.to_thread(schema.read, file) for file in files]
        options = {**OWN_SESSION, "client_min_messages": "error"}
        env = {
            "PGHOST": self.address.host,
            "PGPORT": str(self.address.port),
            "PGUSER": self.user,
            "PGPASSWORD": self.password,
            "PGDATABASE": database,
            "PGCLIENTENCODING": "UTF8",
            "PGOPTIONS": " ".join(f"--{name}={value}" for name, value in options.items()),
        }
        async with self._loading, self._admin("load the schema") as admin:
            await admin.execute(f"alter role {self.user} superuser")
            try:
                for file, script in zip(files, scripts, strict=True):
                    code, lines = await self.cluster.psql(env, script, file.parent)
                    if code:
                        await self.check()
                        raise SetupError(schema.explain(file, lines))
            finally:
                await admin.execute(f"alter role {self.user} nosuperuser")
            for (role,) in await admin.fetch(_HARMLESS_ROLES, self.user):
                await admin.execute(f"grant {quoted(role)} to {self.user}")

    async def restart(self) -> None:
        """A fast shutdown, then a start on the same addresses."""
        await self.cluster.restart()
        await self._wait_ready()

    async def check(self) -> None:
        if not await self.cluster.alive():
            raise HarnessError(await failure(self.cluster, "PostgreSQL has stopped"))
        async with self._admin("answer", ANSWER_LIMIT) as admin:
            await admin.execute("select 1")

    @asynccontextmanager
    async def _admin(self, task: str, limit: float = 600) -> AsyncIterator[asyncpg.Connection]:
        try:
            async with asyncio.timeout(limit):
                connection = await self.connect()
                try:
                    yield connection
                    await connection.close()
                finally:
                    connection.terminate()
        except UNREACHABLE as error:
            what = f"PostgreSQL did not {task}: {str(error) or 'it timed out'}"
            raise HarnessError(await failure(self.cluster, what)) from None

    async def _wait_ready(self) -> None:
        connection = await until_ready(self.cluster, "PostgreSQL", self.connect, UNREACHABLE)
        self.major = connection.get_server_version().major
        self.version = connection.get_settings().server_version.split()[0]
        await connection.close()

    async def _create_role(self) -> None:
        # Before 16, CREATEROLE can grant itself the right to run programs on the server.
        rights = "createrole" if self.major >= 16 else ""
        secret = scram.verifier(self.password, SERVICE_ITERATIONS)
        async with self._admin("create the service's role") as admin:
            await admin.execute(
                f"create role {self.user} login {rights} password '{secret}';"
                f"alter role postgres password '{scram.verifier(self.cluster.password, 1)}'"
            )


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


async def _end_sessions(admin: asyncpg.Connection, database: str) -> None:
    """The server would wait for them too, but in steps of 100 ms."""
    sql = "select count(pg_terminate_backend(pid)) from pg_stat_activity where datname = $1"
    for _ in range(100):
        if not await admin.fetchval(sql, database):
            return
        await asyncio.sleep(0.002)


# CREATE DATABASE copies neither. The catalogs hold both in a form that needs no quoting.
_COPY_SETTINGS_AND_GRANTS = """
with source as (select oid, datacl from pg_database where datname = $1),
copy as (
    update pg_database set datacl = (select datacl from source) where datname = $2 returning oid
)
insert into pg_db_role_setting
select copy.oid, setrole, setconfig from pg_db_role_setting, source, copy
where setdatabase = source.oid
"""

# The schema's own roles, which a service may SET ROLE to, less any that reach beyond the database.
_HARMLESS_ROLES = """
select rolname from pg_roles candidate
where rolname !~ '^pg_' and not pg_has_role($1, oid, 'member')
  and not pg_has_role(oid, $1, 'member')
  and not exists (
    select from pg_roles strong
    where pg_has_role(candidate.oid, strong.oid, 'member')
      and (strong.rolsuper or strong.rolcreaterole or strong.rolname ~ '^pg_.*_server_')
  )
"""
