"""A database tap in front of real PostgreSQL, with an administrator's view of the server."""

import asyncio
import contextlib

import psycopg

from poolproof.taps.database import DatabaseTap
from poolproof.taps.journal import Journal, Trap
from support.servers import as_service

LIMIT = 30
INSERT = "insert into numbers values ($1)"
# A row in `sabotage` makes the server itself refuse a number, at once or at COMMIT.
SCHEMA = """
create table numbers (n int check (n >= 0));
create table sabotage (n int, sqlstate text, message text, moment text);
create function refuse() returns trigger language plpgsql as $$
declare wanted sabotage;
begin
    select * into wanted from sabotage where n = new.n and moment = tg_name;
    if found then raise using errcode = wanted.sqlstate, message = wanted.message; end if;
    return new;
end $$;
create trigger at_once before insert on numbers for each row execute function refuse();
create constraint trigger at_commit after insert on numbers initially deferred
    for each row execute function refuse();
"""


class Rig:
    def __init__(self, postgres, database, admin, certificate):
        self.postgres, self.database, self.admin = postgres, database, admin
        self.journal = Journal()
        self.tap = DatabaseTap(self.journal, postgres.address, certificate=certificate)
        self.address = ("127.0.0.1", self.tap.listener.port)

    @property
    def statements(self):
        return self.journal.history.statements

    @property
    def channel(self):
        return self.tap.channels[-1]

    def fates(self):
        return [s.fate for s in self.statements if s.sql.kind == "write"]

    def asyncpg(self, **options):
        return as_service(self.postgres, self.database, self.address, **options)

    @contextlib.asynccontextmanager
    async def psycopg(self, **options):
        host, port = self.address
        login = {"user": self.postgres.user, "password": self.postgres.password}
        connection = await psycopg.AsyncConnection.connect(
            host=host, port=port, dbname=self.database, autocommit=True, **login, **options
        )
        try:
            yield connection
        finally:
            await connection.close()

    async def connect(self, driver, ca="-"):
        login = (self.postgres.user, self.postgres.password, self.database)
        return await driver("connect", *self.address, *login, ca)

    def trap(self, kind, then=None, occurrence=1, count=1):
        seen = []

        def matches(statement):
            seen.extend([statement] * (statement.sql.kind == kind))
            return statement.sql.kind == kind and len(seen) >= occurrence

        self.tap.traps.append(Trap(matches, count, then))
        return self.tap.traps[-1]

    async def until(self, condition):
        assert await self.journal.until(condition, LIMIT)

    async def caught(self, trap):
        await self.until(lambda: trap.caught)
        return trap.caught[0]

    async def at_rest(self):
        """The tap has matched every answer to its question, and edits nothing any more."""
        session = self.channel.session
        await self.until(lambda: not session.queue)
        assert session.transparent
        assert all(statement.done for statement in self.statements)

    async def numbers(self):
        return [row[0] for row in await self.admin.fetch("select n from numbers order by n")]

    async def clear(self):
        await self.admin.execute("delete from numbers; delete from sabotage")
        self.journal.turn_page()

    async def sabotage(self, number, error, moment="at_once"):
        sql = "insert into sabotage values ($1, $2, $3, $4)"
        await self.admin.execute(sql, number, error.sqlstate, error.message, moment)

    async def backend(self, pid=None):
        """Its state, and whether it still locks the table."""
        sql = """select state, exists(select from pg_locks l
                                      where l.pid = a.pid and relation = 'numbers'::regclass)
                 from pg_stat_activity a where pid = $1"""
        row = await self.admin.fetchrow(sql, pid or self.channel.connection.pid)
        return row and tuple(row)

    async def server_says(self, sql, *values):
        async with asyncio.timeout(LIMIT):
            while not await self.admin.fetchval(sql, *values):
                await asyncio.sleep(0.002)

    async def gone(self, pid):
        await self.server_says("select count(*) = 0 from pg_stat_activity where pid = $1", pid)

    async def sleeping(self):
        await self.server_says(
            "select count(*) from pg_stat_activity"
            " where wait_event = 'PgSleep' and datname = current_database()"
        )
