"""What the tap says became of each write is what the table shows."""

import contextlib

import asyncpg
import pytest

from poolproof.wire import errors

# Each number is an insert of it, and each string a Query. A negative number fails.
STORIES = {
    "autocommit": ([1], "committed"),
    "commit": (["begin", 1, 2, "commit"], "committed committed"),
    "rollback": (["begin", 1, "abort"], "discarded"),
    "open": (["start transaction", 1], "pending"),
    "commit after an error": (["begin", 1, -1, "commit"], "discarded -"),
    "chain": (["begin", 1, "commit and chain", 2, "rollback"], "committed discarded"),
    "no row": (["update numbers set n = 0 where false"], "-"),
    "savepoint": (
        ["begin", 1, "savepoint a", 2, -1, "rollback to a", 3, "end"],
        "committed undone - committed",
    ),
    "outer savepoint": (
        ["begin; savepoint a", 1, "savepoint b", 2, 'rollback to savepoint "a"', 3, "commit"],
        "undone undone committed",
    ),
    "released savepoint": (
        ["begin; savepoint a", 1, "savepoint a", 2, "release a", "rollback to A", "commit"],
        "undone undone",
    ),
    "one Query that fails": (["insert into numbers values (1); select 1 / 0"], "discarded"),
    "one Query that commits": (
        ["begin; insert into numbers values (1); commit; select 1 / 0"],
        "committed",
    ),
    "isolation and a savepoint at once": (
        ["begin isolation level serializable; savepoint a", 1, "rollback to a; commit"],
        "undone",
    ),
}


async def tell(connection, story):
    for step in story:
        with contextlib.suppress(asyncpg.CheckViolationError, asyncpg.DivisionByZeroError):
            if isinstance(step, str):
                await connection.execute(step)
            else:
                await connection.execute("insert into numbers values ($1)", step)


@pytest.mark.parametrize(("story", "fates"), STORIES.values(), ids=STORIES)
async def test_fates(rig, story, fates):
    async with rig.asyncpg() as connection:
        await tell(connection, story)
        assert [fate or "-" for fate in rig.fates()] == fates.split()
        assert len(await rig.numbers()) == fates.count("committed")
        assert rig.channel.occupied == connection.is_in_transaction()


async def test_an_implicit_transaction_can_fail_after_its_statement_succeeded(rig):
    await rig.sabotage(2, errors.CHECK_VIOLATION, "at_commit")
    async with rig.asyncpg() as connection:
        await tell(connection, [2])
        await rig.at_rest()
    assert (rig.statements[0].tag, rig.fates()) == ("INSERT 0 1", ["discarded"])


async def test_a_commit_whose_answer_never_came_is_unknown(rig):
    trap = rig.trap("commit")
    async with rig.psycopg() as connection:
        await connection.execute("begin; insert into numbers values (1)")
        connection.pgconn.send_query(b"commit")
        held = await rig.caught(trap)
        held.release()
        held.channel.reset()
    assert rig.fates() == ["unknown"]


SESSION = "set session characteristics as transaction isolation level"


@pytest.mark.parametrize(
    "story",
    [
        ["begin"],
        ["begin isolation level repeatable read"],
        ["begin", "set transaction isolation level serializable"],
        ["begin isolation level serializable", "commit", "begin"],
        [f"{SESSION} serializable", "begin"],
        [f"{SESSION} serializable", "begin isolation level read committed"],
        [f"{SESSION} serializable", f"{SESSION} read committed", "begin"],
        ["set default_transaction_isolation = 'serializable'", "begin"],
        ["set default_transaction_isolation = 'serializable'", "reset all", "begin"],
        ["set application_name = 'serializable'", "begin"],
    ],
    ids="; ".join,
)
async def test_a_transaction_is_strict_when_the_server_says_so(rig, story):
    async with rig.asyncpg() as connection:
        await tell(connection, story)
        level = await connection.fetchval("show transaction_isolation")
        assert rig.channel.connection.transaction.strict == (level != "read committed")
