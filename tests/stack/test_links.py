"""Also run against containers, by test_docker.py."""

import asyncio
import time

import pytest

from poolproof.errors import SetupError
from poolproof.stack.address import Address
from support.needs import needs_toxiproxy
from support.servers import as_service

pytestmark = needs_toxiproxy


@pytest.fixture
async def link(stack):
    """A link to a server in this process, as the provider stub is."""

    async def greet(_, writer):
        writer.write(b"hello")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        link = await stack.link(Address(*server.sockets[0].getsockname()))
        yield link
        await link.close()


async def greeting(link):
    reader, writer = await asyncio.open_connection(*link.address)
    try:
        return await reader.read()
    finally:
        writer.close()


async def test_a_toxic_lasts_for_its_block(link):
    async with link.toxic("limit_data", bytes=2):
        assert await greeting(link) == b"he"
    assert await greeting(link) == b"hello"


async def test_latency_delays_a_query(stack, database):
    link = await stack.link(stack.postgres.tcp)
    async with as_service(stack.postgres, database, link.address) as connection:
        async with link.toxic("latency", latency=100):
            began = time.monotonic()
            await connection.execute("select 1")
            assert time.monotonic() - began >= 0.09
        assert await connection.fetchval("select 2") == 2
    await link.close()


async def test_a_partition_refuses_connections_then_heals(link):
    async with link.partition():
        with pytest.raises(ConnectionError):
            await greeting(link)
    assert await greeting(link) == b"hello"


async def test_a_misspelt_toxic_is_refused_and_does_not_stay(link):
    with pytest.raises(SetupError, match="takes bytes, not btyes"):
        async with link.toxic("limit_data", btyes=2):
            pass
    with pytest.raises(SetupError, match="invalid toxic type"):
        async with link.toxic("latnecy"):
            pass
    assert await greeting(link) == b"hello"


async def test_a_toxic_cancelled_on_its_way_in_does_not_stay(link):
    adding = asyncio.create_task(link.toxic("limit_data", bytes=2).__aenter__())
    await asyncio.sleep(0)
    adding.cancel()
    await asyncio.wait([adding])
    assert await greeting(link) == b"hello"


async def test_the_users_http_proxy_is_not_used(stack, link, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{link.address.port}")
    monkeypatch.setenv("no_proxy", "")
    async with link.toxic("limit_data", bytes=1):
        assert await greeting(link) == b"h"
