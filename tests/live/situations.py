"""The states that a pool can get into, each made for real, and the diagnosis that is due."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import asyncpg

from live.shop import CARD, UPDATE, abort, running_service
from poolproof.live.collect import collect
from poolproof.live.diagnose import diagnose
from poolproof.live.server import Server
from poolproof.live.settings import Settings


def transaction(query_for=0.0, pause_for=0.0, row=None):
    async def request(connection, own_row):
        await connection.execute("begin")
        await connection.execute(UPDATE, row or own_row)
        await connection.execute(f"select pg_sleep({query_for})")
        await asyncio.sleep(pause_for)
        await connection.execute("commit")

    return request


async def leave_open(connection, row=100):
    await connection.execute("begin")
    await connection.execute(
        f"/* request_id='req-{row}' */ update accounts set card = '{CARD}' where id = {row}"
    )
    return connection


async def healthy_and_busy(service):
    """Short pauses, and short waits for one row.

    That row is locked and freed within one message, and a connection is always spare.
    Otherwise a busy machine, by delaying the clients, would make real contention of it.
    """

    async def request(connection, own_row):
        await connection.execute("begin")
        await connection.execute(UPDATE, own_row)
        await asyncio.sleep(0.005)
        await connection.execute(f"{UPDATE.replace('$1', '10')}; select pg_sleep(0.03); commit")

    await service.grow(4)
    service.clients(3, request, think=0.1)


async def brief_spike(service):
    await healthy_and_busy(service)

    async def spike(row):
        await asyncio.sleep(1)
        async with service.borrow() as connection:
            await transaction(pause_for=1)(connection, row)

    for row in range(50, 54):
        service.spawn(spike(row))


async def console_left_open(service):
    await healthy_and_busy(service)
    await leave_open(await service.connect("psql"))


async def nightly_report(service):
    await healthy_and_busy(service)
    service.spawn((await service.connect("report")).execute("select pg_sleep(60)"))


async def leak(service):
    await service.grow(2)
    for row in (99, 100):
        await leave_open(await service.free.get(), row)


async def aborted_leak(service):
    await service.grow(1)
    await abort(await leave_open(await service.free.get()))


async def partial_leak(service):
    await healthy_and_busy(service)
    await leave_open(await service.free.get())


async def leak_beside_short_work(service):
    await too_small(service)
    await leave_open(await service.connect())


async def leak_back_in_the_pool(service):
    await service.grow(1)
    async with service.borrow() as connection:
        await leave_open(connection)


async def aborted_back_in_the_pool(service):
    await service.grow(1)
    async with service.borrow() as connection:
        await abort(await leave_open(connection))


def hold(seconds):
    async def holding(service):
        await service.grow(2)
        service.clients(5, transaction(pause_for=seconds))

    return holding


async def hold_outside_a_transaction(service):
    async def request(connection, row):
        await connection.execute("select 1")
        await asyncio.sleep(0.8)

    await service.grow(2)
    service.clients(5, request)


async def slow_query(service):
    await service.grow(2)
    service.clients(4, transaction(query_for=1.8))


async def lock_chain(service):
    await service.grow(2)
    blocker = await leave_open(await service.connect("backfill"), row=1)
    service.blocker = blocker.get_server_pid()
    service.clients(2, transaction(row=1))


async def hot_row(service):
    await service.grow(3)
    service.clients(20, transaction(query_for=0.05, row=1))


async def too_small(service):
    await service.grow(2)
    service.clients(40, transaction(query_for=0.05))


async def too_small_beside_a_report(service):
    await too_small(service)
    service.spawn((await service.connect("report")).execute("select pg_sleep(60)"))


async def slow_elsewhere(service):
    await healthy_and_busy(service)
    service.extra_delay = 0.6


async def fill_server(service):
    with suppress(asyncpg.TooManyConnectionsError):
        while True:
            await service.grow(1)


LEAK, HOLD, SLOW, LOCKS = "leaked-transaction", "held-across-call", "slow-query", "lock-contention"
SMALL, HEALTHY, UNKNOWN = "pool-too-small", "healthy", "unknown"
# The diagnosis from the DSN alone, with the bystander, and with the pool's metrics as well.
# None: what is knowable from those sources allows more than one answer.
SITUATIONS = {
    "healthy and busy": (healthy_and_busy, HEALTHY, HEALTHY, HEALTHY),
    "brief spike": (brief_spike, HEALTHY, HEALTHY, HEALTHY),
    "console left open": (console_left_open, None, HEALTHY, HEALTHY),
    "nightly report": (nightly_report, None, HEALTHY, HEALTHY),
    "leak": (leak, LEAK, LEAK, LEAK),
    "aborted leak": (aborted_leak, LEAK, LEAK, LEAK),
    "partial leak": (partial_leak, LEAK, LEAK, LEAK),
    "leak beside short work": (leak_beside_short_work, LEAK, LEAK, LEAK),
    "leak back in the pool": (leak_back_in_the_pool, LEAK, LEAK, LEAK),
    "aborted back in the pool": (aborted_back_in_the_pool, LEAK, LEAK, LEAK),
    "short holds": (hold(0.4), HOLD, HOLD, HOLD),
    "long holds": (hold(3), HOLD, HOLD, HOLD),
    "hold outside a transaction": (hold_outside_a_transaction, None, UNKNOWN, HOLD),
    "slow query": (slow_query, SLOW, SLOW, SLOW),
    "lock chain": (lock_chain, LOCKS, LOCKS, LOCKS),
    "hot row": (hot_row, None, LOCKS, LOCKS),
    "too small": (too_small, None, SMALL, SMALL),
    "too small beside a report": (too_small_beside_a_report, None, SMALL, SMALL),
    "slow elsewhere": (slow_elsewhere, HEALTHY, UNKNOWN, None),
}
# One event loop plays every service of a round, and must stay quick on a busy machine.
ROUNDS = [list(SITUATIONS)[first::4] for first in range(4)]


async def diagnoses(postgres, name, seconds, ready):
    """Create a situation, sample it once, and diagnose it from each set of sources."""
    async with running_service(postgres) as service:
        await ready.wait()
        await SITUATIONS[name][0](service)
        settings = Settings(service.dsn, seconds, url=service.url, metrics=service.metrics)
        server = Server(service.dsn)
        service.held.callback(server.close)
        window = await collect(server, settings)
        await ready.wait()  # dropping a database would disturb the windows still open
    windows = replace(window, visits=[], scrapes=[]), replace(window, scrapes=[]), window
    return [diagnose(each, settings.scope, settings.limits) for each in windows]


async def diagnose_all(postgres, seconds):
    tasks = {}
    for names in ROUNDS:
        ready = asyncio.Barrier(len(names))
        async with asyncio.TaskGroup() as group:
            tasks |= {n: group.create_task(diagnoses(postgres, n, seconds, ready)) for n in names}
    return {name: task.result() for name, task in tasks.items()}


def mistakes(name, found):
    return [
        f"{name}: expected {wanted}, got {got.name}: {got.findings} {got.problems}"
        for wanted, got in zip(SITUATIONS[name][1:], found, strict=True)
        if wanted not in (None, got.name)
    ]
