"""For every driver, an injected error and the server's own leave the same things behind."""

import contextlib

import asyncpg
import pytest

from poolproof.wire import errors
from taps.rig import INSERT

INJECTED = [
    errors.CHECK_VIOLATION,
    errors.DEADLOCK,
    errors.SERIALIZATION,
    errors.STATEMENT_TIMEOUT,
    errors.LOCK_TIMEOUT,
    errors.READ_ONLY,
    errors.CANCELED,
]
# Each way to insert a 2, and which of its writes that is.
WAYS = {
    "bound": (("bind", INSERT, 2), 1),
    "plain": (("run", "insert into numbers values (2)"), 1),
    "several": (
        ("run", "select 1; insert into numbers values (2); insert into numbers values (3)"),
        1,
    ),
    "batch": (("batch", INSERT), 2),
}


async def story(rig, driver, commands):
    """What the driver and the server say after each command, and what is left at the end."""
    told = []
    for command in commands:
        outcome = await driver(*command)
        await rig.at_rest()
        state = await rig.backend()
        transaction = rig.channel.connection.transaction
        assert bool(transaction) == ("transaction" in state[0])
        assert bool(transaction and transaction.aborted) == ("aborted" in state[0])
        told.append((outcome, state))
    ending = await rig.numbers(), rig.fates()
    await rig.clear()
    return told, ending


async def both(rig, driver, commands, error, kind="write", occurrence=1, moment="at_once"):
    await rig.sabotage(2, error, moment)
    real = await story(rig, driver, commands)
    trap = rig.trap(kind, lambda held: held.fail(error), occurrence)
    injected = await story(rig, driver, commands)
    assert trap.caught[0].statement.error == error.sqlstate
    assert injected == real
    return injected


async def test_each_error_aborts_the_transaction(rig, driver):
    commands = [("begin",), *(("bind", INSERT, n) for n in (1, 2, 3)), ("rollback",)]
    for error in INJECTED:
        told, (rows, fates) = await both(rig, driver, commands, error, occurrence=2)
        assert [outcome.value for outcome, _ in told[2:4]] == [error.sqlstate, "25P02"]
        assert told[2][1] == ("idle in transaction (aborted)", False)
        assert (rows, fates[0]) == ([], "discarded")


async def test_each_way_to_send_a_statement(rig, driver):
    for command, occurrence in WAYS.values():
        for commands in ([command], [("begin",), command, ("rollback",)]):
            commands = [*commands, ("bind", INSERT, 9)]
            told, (rows, _) = await both(
                rig, driver, commands, errors.DEADLOCK, "write", occurrence
            )
            assert [outcome.value for outcome, _ in told if not outcome.ok] == ["40P01"]
            assert set(rows) - {1} == {9}


async def test_a_commit_after_an_error_discards_the_writes(rig, driver):
    commands = [("begin",), ("bind", INSERT, 1), ("bind", INSERT, 2), ("commit",), ("rollback",)]
    _, (rows, fates) = await both(rig, driver, commands, errors.DEADLOCK, occurrence=2)
    assert (rows, fates) == ([], ["discarded", None])


async def test_a_failed_commit_ends_the_transaction(rig, driver):
    commands = [("begin",), ("bind", INSERT, 2), ("commit",), ("rollback",), ("bind", INSERT, 9)]
    for error in (errors.CHECK_VIOLATION, errors.SERIALIZATION):
        told, ending = await both(rig, driver, commands, error, "commit", moment="at_commit")
        assert (told[2][0].value, told[2][1]) == (error.sqlstate, ("idle", False))
        assert ending == ([9], ["discarded", "committed"])


@pytest.mark.parametrize(
    ("error", "sql"),
    [
        (errors.STATEMENT_TIMEOUT, "set local statement_timeout = 1; select pg_sleep(30)"),
        (errors.LOCK_TIMEOUT, "set local lock_timeout = 1; select pg_advisory_xact_lock(7)"),
        (errors.READ_ONLY, "set transaction read only; insert into numbers values (1)"),
        (errors.CANCELED, "select pg_cancel_backend(pg_backend_pid()), pg_sleep(30)"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
async def test_the_words_are_the_servers_own(rig, error, sql):
    async with rig.admin.transaction(), rig.asyncpg() as connection:
        await rig.admin.execute("select pg_advisory_xact_lock(7)")
        with pytest.raises(Exception, match=f"^{error.message}$") as real:
            await connection.execute(sql)
    assert (real.value.sqlstate, real.value.severity) == (error.sqlstate, error.severity)


async def test_only_one_statement_of_a_query_is_replaced(rig):
    rig.trap("write", lambda held: held.fail(errors.DEADLOCK))
    async with rig.asyncpg() as connection:
        with pytest.raises(Exception, match="deadlock"):
            await connection.execute("begin /* ; */; -- '\ninsert into numbers values (1); commit")
        assert (await rig.backend())[0] == "idle in transaction (aborted)"


async def test_errors_in_two_batches_of_one_pipeline_are_both_reworded(rig):
    trap = rig.trap("write", lambda held: held.fail(errors.DEADLOCK), count=4)
    async with rig.psycopg() as connection:
        wire = connection.pgconn
        wire.enter_pipeline_mode()
        for _ in range(2):
            for _ in range(2):
                wire.send_query_params(b"insert into numbers values (1)", [])
            wire.pipeline_sync()
        await rig.until(lambda: len(trap.caught) == 4)
        await rig.at_rest()
    assert [statement.error for statement in rig.statements] == ["40P01"] * 4


@pytest.mark.parametrize("before", ["select 1", "begin; select 1 / 0"])
async def test_a_commit_with_nothing_to_commit_cannot_fail(rig, before):
    rig.trap("commit", lambda held: held.fail(errors.SERIALIZATION))
    async with rig.asyncpg() as connection:
        with contextlib.suppress(asyncpg.DivisionByZeroError):
            await connection.execute(before)
        assert await connection.execute("commit") in ("COMMIT", "ROLLBACK")
        await rig.at_rest()
        assert await rig.backend() == ("idle", False)
