"""What must cross the tap unharmed, and leave its bookkeeping straight."""

import asyncio
import contextlib
import os
import ssl
import struct

import asyncpg
import psycopg
import pytest

from poolproof.taps.channel import MAX_BUFFERED, HeldStatement
from poolproof.taps.journal import Trap
from poolproof.wire import errors, messages
from support.servers import until
from taps.rig import INSERT

LARGE = "select repeat('x', 1000) from generate_series(1, 40000)"


@pytest.fixture(params=["unarmed", "armed"])
def rig(request, rig):
    """A trap, even one that never springs, sends the client's bytes down another path."""
    if request.param == "armed":
        rig.tap.traps.append(Trap(lambda _: False))
    return rig


async def test_copy_both_ways(rig):
    async with rig.asyncpg() as connection:
        await connection.copy_records_to_table("numbers", records=[[n] for n in range(3000)])
        await rig.at_rest()
    async with rig.psycopg() as connection:
        async with connection.cursor().copy("copy numbers to stdout") as copy:
            assert [int(row[0]) async for row in copy.rows()] == list(range(3000))
        with pytest.raises(psycopg.errors.CheckViolation):
            async with connection.cursor().copy("copy numbers from stdin") as copy:
                await copy.write("1\n-1\n" + "1\n" * 100_000)
        with pytest.raises(KeyError):
            async with connection.cursor().copy("copy numbers from stdin") as copy:
                raise KeyError
        await rig.at_rest()
    writes = [(s.tag, s.error, s.fate) for s in rig.statements if s.sql.kind == "write"]
    assert writes == [("COPY 3000", None, "committed"), ("", "23514", None), ("", "57014", None)]


@pytest.mark.parametrize("table", ["numbers", "missing"])
@pytest.mark.parametrize("extended", [False, True])
async def test_copy_data_sent_ahead_of_the_invitation(rig, table, extended):
    sql, sync = f"copy {table} from stdin", messages.message(b"S")
    data = messages.message(b"d", b"7\n") + messages.message(b"c")
    parse, bind, execute = messages.run_named("", sql)[2:5]
    sent = parse + bind + execute + sync + data + sync if extended else messages.query(sql) + data
    async with rig.psycopg() as connection:
        os.write(connection.fileno(), sent + messages.query("select 1 + 1"))
        await rig.until(lambda: len(rig.statements) == 2 and rig.statements[1].done)
        await rig.at_rest()
    assert [s.tag or s.error for s in rig.statements] == [
        "COPY 1" if table == "numbers" else "42P01",
        "SELECT 1",
    ]


async def test_cursors_and_suspended_portals(rig):
    series = "select generate_series(1, 25)"
    async with rig.asyncpg() as connection, connection.transaction():
        assert len([row async for row in connection.cursor(series, prefetch=10)]) == 25
    assert [s.sql.text for s in rig.statements].count("select generate_series(?)") == 3
    shapes = []
    async with rig.psycopg() as connection:
        for name in ("first", "Second one"):
            rig.journal.turn_page()
            async with connection.transaction(), connection.cursor(name) as cursor:
                await cursor.execute(series)
                assert len(await cursor.fetchmany(10) + await cursor.fetchall()) == 25
            await rig.at_rest()
            shapes.append([statement.sql for statement in rig.statements])
    assert shapes[0] == shapes[1]


async def test_a_notification_arrives_even_amid_a_hidden_question(rig):
    heard = asyncio.Queue()
    async with rig.asyncpg() as connection:
        await connection.add_listener("news", lambda *call: heard.put_nowait(call[-1]))
        await rig.admin.execute("notify news, 'first'")
        assert await heard.get() == "first"
        assert not rig.channel.occupied
        await rig.channel.ask("select pg_notify('news', 'second')")
        assert await heard.get() == "second"


async def test_a_hidden_question_that_fails_is_hidden_too(rig):
    async with rig.asyncpg() as connection:
        for sql in ("nonsense", "select 1 / (random() * 0)::int", "select current_setting('a.b')"):
            answer = await rig.channel.ask(sql)
            assert answer.done and answer.error
            assert (await rig.channel.ask("select 1")).rows == [["1"]]
        assert await connection.fetchval("select 2") == 2
        assert not rig.channel.connection.sqlstates


async def test_the_servers_last_words_are_not_hidden(rig):
    async with rig.psycopg() as connection:
        channel = rig.channel
        answer = await channel.ask("select pg_terminate_backend(pg_backend_pid()), pg_sleep(30)")
        assert answer.error == "57P01"
        with pytest.raises(psycopg.errors.AdminShutdown):
            await connection.execute("select 1")


async def test_a_goodbye_counts_as_the_services_own_close(rig):
    async with rig.asyncpg() as connection:
        record = rig.channel.connection
        await connection.close()  # which waits for the server to hang up first
    await rig.until(lambda: record.closed)
    assert record.closed_by_service


async def test_large_values_cross_in_both_directions(rig):
    value = os.urandom(3 * MAX_BUFFERED)
    async with rig.asyncpg() as connection:
        assert await connection.fetchval("select $1::bytea", value) == value
        await rig.at_rest()


@pytest.mark.parametrize("late", [False, True])
async def test_a_large_result_waits_in_the_server_for_a_slow_client(rig, late):
    async def server_is_blocked():
        await until(lambda: not rig.channel.server.is_reading())
        sql = "select wait_event = 'ClientWrite' from pg_stat_activity where pid = $1"
        await rig.server_says(sql, rig.channel.connection.pid)
        assert not rig.statements[-1].done

    async with rig.psycopg() as connection:
        trap = late and rig.trap("read", HeldStatement.delay_reply)
        connection.pgconn.send_query(LARGE.encode())
        await server_is_blocked()
        if trap:
            assert MAX_BUFFERED < len(rig.channel.delayed) < 2 * MAX_BUFFERED
            trap.caught[0].release_reply()
            await server_is_blocked()
        while connection.pgconn.is_busy():
            await asyncio.sleep(0)
            connection.pgconn.consume_input()
        assert connection.pgconn.get_result().ntuples == 40000


async def test_a_flood_behind_a_held_statement_waits_in_the_client(rig):
    trap = rig.trap("write")
    values = [["x" * 100_000]] * 300
    async with rig.asyncpg() as connection:
        sql = "insert into numbers values (length($1))"
        flood = asyncio.create_task(connection.executemany(sql, values))
        held = await rig.caught(trap)
        await rig.until(lambda: sum(map(len, held.channel.inbox)) > MAX_BUFFERED - 300_000)
        await rig.admin.execute("select pg_sleep(0.05)")  # time enough for the rest, were it read
        assert sum(map(len, held.channel.inbox)) < 2 * MAX_BUFFERED
        held.release()
        await flood
    assert len(await rig.numbers()) == 300


async def test_a_reply_is_lost_even_with_more_of_the_pipeline_behind_it(rig):
    rig.trap("write", HeldStatement.lose_reply)
    insert = b"".join(messages.run_named("", "insert into numbers values (1)")[2:5])
    async with rig.psycopg() as connection:
        os.write(connection.fileno(), insert + messages.message(b"S") + insert)
        await rig.until(lambda: not rig.tap.channels)
        with pytest.raises(ConnectionResetError):
            os.read(connection.fileno(), 1000)
    assert await rig.numbers() == [1]


async def test_a_delayed_cancel_hits_whatever_runs_when_it_arrives(rig):
    rig.tap.delayed_cancels = []
    async with rig.psycopg() as connection:
        cancel = asyncio.create_task(connection.cancel_safe())
        await rig.until(lambda: rig.tap.delayed_cancels)
        victim = asyncio.create_task(connection.execute("select pg_sleep(30)"))
        await rig.sleeping()
        assert not cancel.done() and rig.tap.newcomers
        await rig.tap.lift()
        await cancel
        with pytest.raises(psycopg.errors.QueryCanceled):
            await victim


async def test_direct_tls(rig):
    context = ssl.create_default_context(cafile=rig.tap.certificate.path)
    context.set_alpn_protocols(["postgresql"])
    async with rig.asyncpg(ssl=context, direct_tls=True) as connection:
        assert len(await connection.fetch(LARGE + " limit 2000")) == 2000
    async with rig.psycopg(sslmode="require", sslnegotiation="direct") as connection:
        assert connection.pgconn.ssl_in_use
        await connection.cancel_safe()
    assert rig.tap.cancels == 1
    await rig.until(lambda: not rig.tap.newcomers)


async def test_protocol_3_2_and_its_longer_cancel_key(rig):
    async with rig.psycopg(max_protocol_version="latest") as connection:
        assert rig.channel.connection.pid == connection.info.backend_pid
        assert len(rig.channel.session.cancel_key) == (36 if rig.postgres.major >= 18 else 8)


async def test_a_refusal_of_encryption_leaves_the_connection_usable(rig):
    reader, writer = await asyncio.open_connection(*rig.address)
    with contextlib.closing(writer):
        for code in (messages.GSS_REQUEST, messages.SSL_REQUEST):
            writer.write(struct.pack("!II", 8, code))
            assert await reader.read(1) == b"N"
        writer.write(messages.message(b"", b"\0\3\0\0user\0service\0\0"))
        assert await reader.read(1) == b"R"
    assert not rig.tap.certificate.wanted


@pytest.mark.parametrize("sent", [b"GET / HTTP/1.1\r\n\r\n", bytes(8), b"\x16\x03\x01\0\4c\0\0\0"])
async def test_another_protocol_is_shown_the_door(rig, sent):
    reader, writer = await asyncio.open_connection(*rig.address)
    with contextlib.closing(writer):
        writer.write(sent)
        assert len(await reader.read()) < 10  # a TLS alert at most
    assert not rig.tap.connections_made


async def test_doors(rig):
    rig.tap.door = "reset"
    with pytest.raises((ConnectionError, asyncpg.ConnectionDoesNotExistError)):
        await rig.asyncpg().__aenter__()
    rig.tap.door = errors.STARTING_UP
    with pytest.raises(asyncpg.CannotConnectNowError):
        await rig.asyncpg().__aenter__()

    async def insert():
        async with rig.asyncpg() as connection:
            await connection.execute(INSERT, 1)

    rig.tap.door = "stalled"
    waiting = asyncio.create_task(insert())
    await rig.until(lambda: rig.tap.stalled)
    assert not rig.channel.server
    await rig.tap.lift()
    await waiting
    assert await rig.numbers() == [1]
