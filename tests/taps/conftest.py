import pytest

from poolproof.taps.tls import Certificate
from support.servers import as_service
from taps.programs import DRIVERS, Program
from taps.rig import SCHEMA, Rig


@pytest.fixture(scope="session")
async def numbers_database(stack):
    name = await stack.postgres.create_database()
    async with as_service(stack.postgres, name) as connection:
        await connection.execute(SCHEMA)
    admin = await stack.postgres.connect(name)
    yield name, admin
    admin.terminate()


@pytest.fixture
async def rig(stack, numbers_database, tmp_path):
    rig = Rig(stack.postgres, *numbers_database, Certificate(tmp_path, "127.0.0.1", wanted=False))
    await rig.clear()
    await rig.tap.listener.open()
    yield rig
    rig.tap.close()
    for (pid,) in await rig.admin.fetch(
        "select pid from pg_stat_activity where datname = $1 and usename = 'service'", rig.database
    ):
        await rig.admin.execute("select pg_terminate_backend($1)", pid)
        await rig.gone(pid)


@pytest.fixture(scope="session")
async def programs():
    running = {}
    yield running
    for program in running.values():
        await program.stop()


@pytest.fixture(params=DRIVERS)
async def driver(request, programs, rig):
    """A driver program, newly connected through the rig's tap."""
    if request.param not in programs:
        programs[request.param] = await Program.start(request.param)
    program = programs[request.param]
    assert (await rig.connect(program)).ok
    rig.journal.turn_page()
    yield program
    if program.busy:  # a test failed, and the next would read this one's answer
        await programs.pop(request.param).stop()
