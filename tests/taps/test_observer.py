import contextlib

import asyncpg
import pytest

from poolproof.errors import HarnessError, SetupError
from poolproof.taps.observer import Blocked, Observer


@pytest.fixture
async def observer(rig):
    with contextlib.closing(Observer(await rig.postgres.connect(rig.database))) as observer:
        yield observer


async def test_it_sees_the_services_backends_and_no_literal(rig, observer):
    async with rig.asyncpg() as connection:
        await connection.execute("begin; insert into numbers values (length('secret'))")
        [open_] = await observer.backends()
        with contextlib.suppress(asyncpg.DivisionByZeroError):
            await connection.execute("select 1 / 0")
        await rig.at_rest()
        [aborted] = await observer.backends()
        assert (open_.pid, open_.state) == (connection.get_server_pid(), "idle in transaction")
    assert open_.locks and "secret" not in repr(open_)
    assert (aborted.state, aborted.locks) == ("idle in transaction (aborted)", 0)
    assert aborted.age >= 0


async def test_it_terminates_only_what_it_is_asked_to(rig, observer):
    async with rig.asyncpg() as first, rig.asyncpg() as second:
        assert await observer.terminate([]) == 0
        assert await observer.terminate([rig.admin.get_server_pid()]) == 0
        pid = first.get_server_pid()
        assert await observer.terminate([pid]) == 1
        await rig.gone(pid)
        assert await second.fetchval("select 1") == 1
        assert await observer.terminate() == 1


async def test_only_advisory_locks_that_outlive_transactions_count(rig, observer):
    async with rig.asyncpg() as connection:
        await connection.execute("begin; select pg_advisory_xact_lock(1)")
        assert not await observer.advisory_locks()
        await connection.execute("select pg_advisory_lock(2); commit")
        assert await observer.advisory_locks() == {(connection.get_server_pid(), 0, 2)}


async def test_the_users_rows_come_as_text(observer):
    assert await observer.rows("key", "select 7, 'a', 1.50;") == [("7", "a", "1.50")]


@pytest.mark.parametrize("sql", ["selec 1", "select * from missing", "select $1::int"])
async def test_a_mistake_in_the_users_sql_names_its_key(observer, sql):
    with pytest.raises(SetupError, match=r"^recovery\.stuck: "):
        await observer.rows("recovery.stuck", sql)


@pytest.mark.parametrize("script", ["delete from numbers", "begin; delete from numbers; commit"])
async def test_a_script_that_meets_the_services_lock_can_be_run_again(rig, observer, script):
    async with rig.asyncpg() as connection:
        await connection.execute("insert into numbers values (1)")
        await connection.execute("begin; update numbers set n = 2")
        with pytest.raises(Blocked, match=r"recovery\.advance"):
            await observer.run("recovery.advance", script)
        await connection.execute("commit")
    await observer.run("recovery.advance", script)
    assert await rig.numbers() == []


async def test_a_lost_server_is_not_the_users_mistake(observer):
    with pytest.raises(HarnessError):
        await observer.rows("key", "select pg_terminate_backend(pg_backend_pid()), pg_sleep(30)")
    with pytest.raises(HarnessError):
        await observer.backends()
