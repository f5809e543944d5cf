import asyncio
import os
import signal
import sys
import tempfile

import pytest

from poolproof.errors import HarnessError, SetupError
from poolproof.stack import links, postgres, programs
from poolproof.stack.stack import open_stack
from support.needs import needs_pgbouncer, needs_toxiproxy
from support.servers import as_service, frozen, until


async def test_two_cold_starts_at_once_share_a_cache_and_nothing_else(monkeypatch, stack):
    if programs.cache_folder() in (await programs.find_postgres(stack.keeper, None)).parents:
        pytest.skip("needs PostgreSQL installed, as an empty cache would fetch it again")
    cache = stack.keeper.folder / "cache"
    monkeypatch.setenv("POOLPROOF_CACHE", str(cache))
    both = asyncio.Barrier(2)

    async def run():
        async with open_stack(backend="local") as own:
            name = await own.postgres.create_database()
            async with as_service(own.postgres, name) as connection:
                await connection.execute("create table mine ()")
            await both.wait()
            return own.postgres.tcp

    first, second = await asyncio.gather(run(), run())
    assert first != second
    assert len(list(cache.glob("cluster-*/data"))) == 1


async def test_settings_reach_the_service_but_not_the_harness(tmp_path, monkeypatch):
    awkward = tmp_path / ("a long, private folder " * 5)
    awkward.mkdir(mode=0o700)
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    monkeypatch.setenv("PGOPTIONS", "--nonsense")
    settings = {"statement_timeout": "1ms", "default_transaction_read_only": "on"}
    async with open_stack(backend="local", settings=settings) as stack:
        name = await stack.postgres.create_database()
        async with as_service(stack.postgres, name) as connection:
            assert connection.get_settings().default_transaction_read_only == "on"
    assert os.listdir(awkward) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"work_men": "1MB"}}, 'parameter "work_men"'),
        ({"settings": {"work_mem": "much"}}, '"much"'),
        ({"settings": {"Listen_Addresses": "localhost"}}, "listen_addresses is poolproof's"),
        ({"locale": "xx_XX"}, 'locale "xx_XX"'),
        ({"version": "../17"}, "must be 14 or later"),
        ({"version": "9.6"}, "must be 14 or later"),
        ({"backend": "docker"}, "no Docker engine answers"),
    ],
)
async def test_a_bad_choice_is_named(options, message):
    with pytest.raises(SetupError, match=message):
        async with open_stack(**options):
            pass


async def test_another_version_is_found_or_fetched():
    async with open_stack(backend="local", version="14") as stack:
        assert stack.postgres.major == 14
        assert stack.description.startswith("local: PostgreSQL 14.")
        assert await stack.postgres.create_database(await stack.postgres.create_database())


async def test_without_docker_or_toxiproxy_the_stack_says_so(monkeypatch):
    monkeypatch.setattr(programs, "find", lambda *_: None)
    async with open_stack() as stack:
        assert stack.description.startswith("local: ")
        assert stack.description.endswith(", no Toxiproxy")
        with pytest.raises(SetupError, match="put toxiproxy-server on PATH"):
            await stack.link(stack.postgres.tcp)


async def test_a_local_start_imports_nothing_heavy():
    code = """
import asyncio, sys
from poolproof.stack.stack import open_stack
async def main():
    async with open_stack(): pass
asyncio.run(main())
print(*{"docker", "testcontainers", "requests", "rattler"} & set(sys.modules))
"""
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdout=-1)
    assert (await child.communicate())[0] == b"\n"


@pytest.mark.parametrize(
    ("part", "number"),
    [
        ("PostgreSQL", signal.SIGKILL),
        ("PostgreSQL", signal.SIGSTOP),
        pytest.param("Toxiproxy", signal.SIGKILL, marks=needs_toxiproxy),
        pytest.param("Toxiproxy", signal.SIGSTOP, marks=needs_toxiproxy),
        pytest.param("PgBouncer", signal.SIGKILL, marks=needs_pgbouncer),
    ],
)
async def test_a_server_that_dies_or_hangs_is_named(part, number, monkeypatch):
    async with open_stack(backend="local") as stack:
        server = stack.postgres.cluster
        if part == "Toxiproxy":
            await stack.link(stack.postgres.tcp)
            server = stack.toxiproxy.server
        elif part == "PgBouncer":
            server = (await stack.pooler("postgres", "session", stack.postgres.tcp)).server
        await stack.check()
        server.process.signal(number)
        if number == signal.SIGKILL:
            await server.process.wait()
        else:
            await until(lambda: frozen(server.process.pid))
            monkeypatch.setattr(postgres if part == "PostgreSQL" else links, "ANSWER_LIMIT", 0.2)
        with pytest.raises(HarnessError, match=f"^{part} (has stopped|did not answer)"):
            await stack.check()
    assert server.process.members() == []


@needs_toxiproxy
async def test_a_removal_that_hangs_is_a_harness_error(monkeypatch):
    async with open_stack(backend="local") as stack:
        link = await stack.link(stack.postgres.tcp)
        with pytest.raises(HarnessError, match="did not remove the toxic latency"):
            async with link.toxic("latency", latency=1):
                monkeypatch.setattr(links, "ANSWER_LIMIT", 0.2)
                server = stack.toxiproxy.server.process
                server.signal(signal.SIGSTOP)
                await until(lambda: frozen(server.pid))
