"""The probe's one connection to PostgreSQL, and the statements that it sends."""

import time
from collections import Counter
from typing import Any

import asyncpg

from poolproof.errors import SetupError
from poolproof.live.samples import Activity, Allowance, PoolKey, Sample, Session

APPLICATION = "poolproof-probe"
TIMEOUT = 3.0
FAILURES: tuple[type[Exception], ...] = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)

_OWN_SETTINGS = {
    "application_name": APPLICATION,
    "default_transaction_read_only": "on",
    "statement_timeout": "2s",
    "lock_timeout": "500ms",
    "idle_in_transaction_session_timeout": "2s",
    "search_path": "pg_catalog",
}
_FACTS = """
select current_database(), current_user::text, current_setting('server_version'),
       current_setting('max_connections')::int
       - current_setting('superuser_reserved_connections')::int
       - coalesce(current_setting('reserved_connections', true)::int, 0)
"""
_CAPS = """
select 'role', rolname::text, rolconnlimit from pg_roles where rolconnlimit > 0 and not rolsuper
union all
select 'database', datname::text, datconnlimit from pg_database where datconnlimit > 0
"""
# backend_type is null where we may not look. Of an idle session's statement only LISTEN matters.
_SESSIONS = """
select pid, datname, usename, application_name, client_addr, state, wait_event_type, wait_event,
       date_part('epoch', state_change) as since, date_part('epoch', xact_start) as transaction,
       case when state = 'idle' then left(query, 6) else query end as query,
       age(backend_xmin) as snapshot_age, date_part('epoch', now()) as clock, backend_type
from pg_stat_activity
where datname is not null and (backend_type is not null or usename is not null)
"""
# No array goes in or out: asyncpg would look its type up with a far costlier statement.
_BLOCKERS = """
select pid, blocker
from unnest(string_to_array($1, ',')::int[]) as pid, unnest(pg_blocking_pids(pid)) as blocker
"""
# pg_blocking_pids briefly stops the lock manager, so it is rationed.
_WAITERS_TRACED = 5
_LONGEST_CHAIN = 8
_TRACE_INTERVAL = 1.0


class Server:
    """Connects when it is first sampled, and again after any failure."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: asyncpg.Connection | None = None
        self._caps: list[tuple[Any, str, int]] = []
        self._usable = 0
        self._traced = -_TRACE_INTERVAL
        self.database = self.role = self.version = ""

    async def sample(self, origin: float) -> Sample:
        try:
            connection = self._connection or await self._connect()
            asked = time.monotonic()
            rows = await connection.fetch(_SESSIONS)
            sample = self._read(rows, (asked + time.monotonic()) / 2 - origin)
            if asked - self._traced >= _TRACE_INTERVAL:
                sample.blockers = await _trace_locks(connection, sample.sessions)
                if sample.blockers:
                    self._traced = asked
        except BaseException:
            self.close()
            raise
        return sample

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()
            self._connection = None

    async def _connect(self) -> asyncpg.Connection:
        try:
            self._connection = await asyncpg.connect(
                self._url, timeout=TIMEOUT, command_timeout=TIMEOUT, server_settings=_OWN_SETTINGS
            )
        except asyncpg.ClientConfigurationError as error:
            raise SetupError(f"the connection settings cannot be used: {error}") from None
        except ValueError, OverflowError:
            raise SetupError("the connection settings have an invalid host or port") from None
        facts = await self._connection.fetchrow(_FACTS)
        self.database, self.role, self.version, self._usable = facts
        self._caps = [tuple(row) for row in await self._connection.fetch(_CAPS)]
        return self._connection

    def _read(self, rows: list[asyncpg.Record], at: float) -> Sample:
        clients = [row for row in rows if row["backend_type"] in ("client backend", None)]
        used = {
            "role": Counter(row["usename"] for row in clients),
            "database": Counter(row["datname"] for row in clients),
        }
        others = [row for row in rows if row["application_name"] != APPLICATION]
        sample = Sample(at, rows[0]["clock"], [_session(row) for row in others])
        sample.allowances = [
            Allowance("server", "", len(clients), self._usable),
            *(Allowance(kind, name, used[kind][name], cap) for kind, name, cap in self._caps),
        ]
        sample.snapshot_age, sample.snapshot_pid = max(
            ((row["snapshot_age"], row["pid"]) for row in others if row["snapshot_age"]),
            default=(0, None),
        )
        return sample


def _session(row: asyncpg.Record) -> Session:
    pid, database, role, application, client, *_, backend_type = row
    worker = backend_type not in ("client backend", None)
    pool = PoolKey(database, role or "", backend_type if worker else application, str(client or ""))
    wait = f"{row['wait_event_type']}:{row['wait_event']}" if row["wait_event"] else ""
    query = row["query"] or ""
    since = row["since"] or row["clock"]
    activity = _activity(row["state"], wait, query)
    return Session(pid, pool, activity, since, row["transaction"], query, wait, worker)


def _activity(state: str | None, wait: str, query: str) -> Activity:
    match state:
        case None if query == "<insufficient privilege>":
            return "hidden"
        case "disabled":
            return "untracked"
        case "idle in transaction":
            return "open"
        case "idle in transaction (aborted)":
            return "aborted"
        case "active" | "fastpath function call":
            # A client that sent Execute and no Sync leaves the session "active", doing nothing.
            if wait == "Client:ClientRead" and query.lstrip()[:4].lower() != "copy":
                return "open"
            return "locked" if wait.startswith("Lock:") else "running"
    return "idle"


async def _trace_locks(
    connection: asyncpg.Connection, sessions: list[Session]
) -> dict[int, list[int]]:
    """Follow the longest waiter of each pool to the sessions that block it."""
    locked = [session for session in sessions if session.activity == "locked"]
    locked.sort(key=lambda session: -session.since)
    asking = list({session.pool: session.pid for session in locked}.values())
    blockers: dict[int, list[int]] = {}
    for _ in range(_LONGEST_CHAIN):
        if not asking:
            break
        found: dict[int, list[int]] = {pid: [] for pid in asking[:_WAITERS_TRACED]}
        for pid, blocker in await connection.fetch(_BLOCKERS, ",".join(map(str, found))):
            found[pid].append(blocker)
        blockers |= found
        asking = sorted({pid for pids in found.values() for pid in pids if pid} - blockers.keys())
    return blockers
