"""Also run against containers, by test_docker.py."""

import itertools

import asyncpg
import pytest

from support.needs import needs_pgbouncer
from support.servers import as_service

pytestmark = needs_pgbouncer


async def test_transaction_mode_switches_backend_and_breaks_named_statements(stack, database):
    pooler = await stack.pooler(database, "transaction", stack.postgres.address)
    async with as_service(stack.postgres, database, pooler.address) as connection:
        await connection.execute("create table seen (n serial, pid int default pg_backend_pid())")
        for _ in range(8):
            await connection.execute("insert into seen default values")
        async with connection.transaction():
            pids = await connection.fetchval("select array_agg(pid order by n) from seen")
            statement = await connection.prepare("select 1")
            assert await statement.fetchval() == 1
        assert all(one != other for one, other in itertools.pairwise(pids))
        with pytest.raises(asyncpg.InvalidSQLStatementNameError):
            await statement.fetchval()
    await pooler.close()


async def test_session_mode_keeps_its_backend_and_takes_usual_parameters(stack, database):
    pooler = await stack.pooler(database, "session", stack.postgres.tcp)
    settings = {"extra_float_digits": "2", "options": "-c jit=off", "statement_timeout": "5000"}
    async with as_service(stack.postgres, database, pooler.address, server_settings=settings) as c:
        assert len({await c.fetchval("select pg_backend_pid()") for _ in range(5)}) == 1
    await pooler.close()
    await stack.check()
    with pytest.raises(ConnectionError):
        async with as_service(stack.postgres, database, pooler.address):
            pass
