"""For every driver: what it sees of each connection fault, and what the server is left with."""

from poolproof.taps.channel import HeldStatement
from poolproof.taps.observer import Observer
from poolproof.wire import errors
from taps.rig import INSERT

ECHO = "select $1::int + 0"


async def in_transaction(driver):
    assert (await driver("begin")).ok
    assert (await driver("bind", INSERT, 1)).ok


async def test_a_reset_rolls_back(rig, driver):
    for kind, command in [("write", ("bind", INSERT, 2)), ("commit", ("commit",))]:
        await in_transaction(driver)
        connection = rig.channel.connection
        trap = rig.trap(kind, HeldStatement.reset)
        assert (await driver(*command)).disconnected
        await rig.gone(connection.pid)
        assert (await rig.numbers(), rig.fates()[0]) == ([], "discarded")
        assert trap.caught[0].statement.undelivered
        assert connection.cut and not connection.closed_by_service
        await rig.clear()
        await rig.connect(driver)


async def test_termination_at_a_held_statement_is_like_one_in_mid_statement(rig, driver):
    outcomes, observer = [], Observer(rig.admin)
    for hold in (False, True):
        await in_transaction(driver)
        pid = rig.channel.connection.pid
        trap = hold and rig.trap("read")
        outcome = driver("bind", "select 1 from pg_sleep($1::int)", 30)
        await (rig.caught(trap) if hold else rig.sleeping())
        assert await observer.terminate([pid]) == 1
        outcomes.append(await outcome)
        await rig.until(lambda: not rig.tap.channels)
        await rig.gone(pid)
        assert (await rig.numbers(), rig.fates()) == ([], ["discarded"])
        await rig.clear()
        await rig.connect(driver)
    assert outcomes[0] == outcomes[1]
    assert outcomes[0].value == "57P01" or outcomes[0].disconnected


async def test_a_lost_reply_has_had_its_effect(rig, driver):
    for begin, kind, command, rows, fate in [
        (False, "write", ("bind", INSERT, 2), [2], "committed"),
        (False, "write", ("run", "insert into numbers values (2)"), [2], "committed"),
        (True, "write", ("bind", INSERT, 2), [], "discarded"),
        (True, "write", ("batch", INSERT), [], "discarded"),
        (True, "commit", ("commit",), [1], "committed"),
    ]:
        if begin:
            await in_transaction(driver)
        pid = rig.channel.connection.pid
        trap = rig.trap(kind, HeldStatement.lose_reply)
        assert (await driver(*command)).disconnected
        await rig.gone(pid)
        assert trap.caught[0].statement.tag
        assert (await rig.numbers(), rig.fates()[0]) == (rows, fate)
        await rig.clear()
        await rig.connect(driver)


async def test_a_late_reply_arrives_whole_after_the_effect(rig, driver):
    trap = rig.trap("write", HeldStatement.delay_reply)
    outcome = driver("bind", INSERT + " returning n", 2)
    held = await rig.caught(trap)
    await rig.until(lambda: held.statement.fate == "committed")
    assert await rig.numbers() == [2]
    assert not outcome.done()
    held.release_reply()
    assert await outcome == ("ok", "2", "")
    assert (await driver("bind", ECHO, 5)).value == "5"
    await rig.at_rest()


async def test_a_black_hole_hides_even_the_servers_end(rig, driver):
    await in_transaction(driver)
    trap = rig.trap("write", HeldStatement.black_hole)
    outcome = driver("bind", INSERT, 2)
    channel = (await rig.caught(trap)).channel
    assert (await rig.backend())[1], "the server should still hold the transaction's locks"
    await Observer(rig.admin).terminate([channel.connection.pid])
    await rig.until(lambda: not channel.server)
    assert not outcome.done() and not channel.connection.closed
    await rig.tap.lift()
    assert (await outcome).disconnected
    assert await rig.numbers() == []


async def test_a_cancel_at_a_held_statement_is_like_one_in_mid_statement(rig, driver):
    seen = []
    for hold in (False, True):
        await in_transaction(driver)
        trap, cancels = hold and rig.trap("read"), rig.tap.cancels
        outcome = driver("bind", "select 1 from pg_sleep($1::int)", 30)
        held = await (rig.caught(trap) if hold else rig.sleeping())
        driver.cancel()
        await rig.until(lambda cancels=cancels: rig.tap.cancels > cancels)
        if held:
            assert held.cancelled and held.waiting
            held.fail(errors.CANCELED)
        outcome = await outcome
        await rig.at_rest()
        seen.append((outcome, rig.statements[-1].error, await rig.backend()))
        assert (await driver("rollback")).ok
        assert (await driver("bind", ECHO, 5)).value == "5"
    assert seen[0] == seen[1]
    assert seen[0][1:] == ("57014", ("idle in transaction (aborted)", False))


async def test_a_hidden_question_changes_nothing_for_the_driver(rig, driver):
    async def ask(channel):
        answer = await channel.ask("select current_setting('app.user'), null union select '', 'é'")
        assert (answer.done, answer.error) == (True, None)
        assert sorted(answer.rows) == [["", "é"], ["ann", None]]

    await driver("run", "set \"app.user\" = 'ann'")
    assert "app.user" in rig.channel.session.custom_settings
    for begin in (False, True):
        if begin:
            await in_transaction(driver)
        await ask(rig.channel)
        for command in [("bind", ECHO, 5)] * 7 + [("run", "select 2 + 3")]:  # until it is prepared
            trap = rig.trap("read")
            outcome = driver(*command)
            held = await rig.caught(trap)
            await ask(held.channel)
            held.release()
            assert (await outcome)[:2] in [("ok", "5"), ("ok", "-")][: 1 + (command[0] == "run")]
    assert await rig.backend() == ("idle in transaction", True)
    assert (await driver("commit")).ok
    await rig.at_rest()
    assert (await rig.numbers(), rig.fates()) == ([1], ["committed"])
    assert not any("current_setting" in statement.sql.text for statement in rig.statements)


async def test_the_servers_own_idle_timeout_reaches_the_driver(rig, driver):
    await in_transaction(driver)
    connection = rig.channel.connection
    await rig.channel.ask("set local idle_in_transaction_session_timeout = 1")
    await rig.until(lambda: connection.closed)
    assert not (await driver("commit")).ok
    assert (connection.sqlstates, rig.fates()) == ({"25P03"}, ["discarded"])


async def test_a_shut_door_is_like_a_full_server(rig, driver):
    await rig.admin.execute(f"alter database {rig.database} connection limit 0")
    try:
        real = await rig.connect(driver)
    finally:
        await rig.admin.execute(f"alter database {rig.database} connection limit -1")
    rig.tap.door = errors.TOO_MANY_CLIENTS
    assert await rig.connect(driver) == real
    assert real.value in ("53300", "-")


async def test_tls_is_verified_and_faults_work_inside_it(rig, driver):
    rig.tap.certificate.wanted = True
    assert (await rig.connect(driver, rig.tap.certificate.path)).ok
    assert (await driver("bind", "select length(repeat('x', $1::int))", 100_000)).value == "100000"
    rig.trap("write", lambda held: held.fail(errors.DEADLOCK))
    assert (await driver("bind", INSERT, 1)).value == "40P01"
    rig.trap("write", HeldStatement.lose_reply)
    assert (await driver("bind", INSERT, 2)).disconnected
    assert await rig.numbers() == [2]


async def test_a_driver_that_insists_on_tls_is_noticed(rig, driver):
    certificate = rig.tap.certificate
    assert not certificate.wanted, "the driver has connected, content with plain text"
    assert not (await rig.connect(driver, certificate.path)).ok
    await rig.until(lambda: certificate.wanted)
    assert (await rig.connect(driver, certificate.path)).ok


async def test_leaving_in_mid_handshake_means_nothing_once_plain_text_has_worked(rig, driver):
    certificate = rig.tap.certificate
    certificate.settled.add("service")
    for _ in range(2):
        assert not (await rig.connect(driver, certificate.path)).ok
    assert not certificate.wanted
