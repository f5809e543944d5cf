"""The faults keep their meaning with the real PgBouncer between the tap and the server."""

import asyncio

import psycopg
import pytest

from poolproof.taps.channel import HeldStatement
from poolproof.wire import errors
from support.needs import needs_pgbouncer

pytestmark = needs_pgbouncer
INSERT = "insert into numbers values (%s)"
OPEN_TRANSACTIONS = """select count(*) from pg_stat_activity
    where datname = current_database() and state like 'idle in transaction%'"""


@pytest.fixture(params=["session", "transaction"])
async def connection(request, stack, rig):
    pooler = await stack.pooler(rig.database, request.param, stack.postgres.address)
    rig.tap.upstream = pooler.address
    async with rig.psycopg(prepare_threshold=None) as connection:
        await connection.execute("begin")
        await connection.execute(INSERT, [1])
        yield connection
    await pooler.close()


async def test_errors_cancels_and_hidden_questions(rig, connection):
    assert (await rig.channel.ask("select n from numbers")).rows == [["1"]]
    rig.trap("commit", lambda held: held.fail(errors.SERIALIZATION))
    with pytest.raises(psycopg.errors.SerializationFailure):
        await connection.execute("commit")
    assert await rig.admin.fetchval(OPEN_TRANSACTIONS) == 0

    await connection.execute("begin")
    rig.trap("write", lambda held: held.fail(errors.DEADLOCK))
    with pytest.raises(psycopg.errors.DeadlockDetected):
        await connection.execute(INSERT, [2])
    assert await rig.admin.fetchval(OPEN_TRANSACTIONS + " and state like '%aborted%'") == 1
    await connection.execute("rollback")

    sleep = asyncio.create_task(connection.execute("select pg_sleep(30)"))
    await rig.sleeping()
    await connection.cancel_safe()
    with pytest.raises(psycopg.errors.QueryCanceled):
        await sleep
    await rig.at_rest()
    assert (await rig.numbers(), rig.fates()) == ([], ["discarded", None])


@pytest.mark.parametrize(
    ("fault", "rows"), [(HeldStatement.reset, []), (HeldStatement.lose_reply, [1])]
)
async def test_a_connection_lost_at_commit(rig, connection, fault, rows):
    rig.trap("commit", fault)
    with pytest.raises(psycopg.OperationalError):
        await connection.execute("commit")
    await rig.server_says(f"select ({OPEN_TRANSACTIONS}) = 0")
    assert await rig.numbers() == rows
    assert rig.fates() == ["committed" if rows else "discarded"]
