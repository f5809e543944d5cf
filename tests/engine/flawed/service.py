"""A service that is correct, unless FLAW names a mistake. The other variables add traits."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
import urllib.request

import aiohttp
import asyncpg
from aiohttp import web
from pool import FLAWS, Pool, run

TRAITS = set(os.environ.get("TRAITS", "").split())
pool = Pool(1000 if "no-limit" in TRAITS else None)
writers = Pool(1) if "second-pool" in TRAITS else pool
routes = web.RouteTableDef()
kept = []  # so that garbage collection heals nothing


def later(work):
    kept.append(asyncio.ensure_future(work))


async def call(method, path, key=None, **arguments):
    headers = {"Idempotency-Key": key} if key else {}
    url, timeout = os.environ["PROVIDER_URL"] + path, aiohttp.ClientTimeout(0.8)
    async with aiohttp.request(method, url, headers=headers, timeout=timeout, **arguments) as reply:
        reply.raise_for_status()
        return await reply.json()


@routes.get("/health")
async def health(request):
    return web.json_response({})


@routes.post("/login")
async def login(request):
    return web.json_response({"token": f"token-of-process-{os.getpid()}"})


@routes.get("/item")
async def item(request):
    expected = f"Bearer token-of-process-{os.getpid()}"
    if "login" in TRAITS and request.headers.get("Authorization") != expected:
        raise web.HTTPUnauthorized
    if "ignores-the-database" in TRAITS:
        return web.json_response({})
    if "releases-after-reply" in TRAITS:
        connection = await pool.acquire()
        await run(connection, "begin")
        await run(connection, "select name from items where id = 1")
        later(roll_back_and_release(connection))
        return web.json_response({})
    async with pool.connection() as connection:
        if "prepares" in TRAITS:
            await connection.fetch("select count(*) from items where id > $1", 0)
        await run(connection, "select name from items where id = 1")
    if "breaks-after-writes" in FLAWS and len(kept) > 8:
        raise web.HTTPInternalServerError
    return web.json_response({})


async def roll_back_and_release(connection):
    await asyncio.sleep(0.03)
    await run(connection, "rollback")
    pool.release(connection)


@routes.post("/write")
async def write(request):
    for attempt in range(10_000 if "retries-for-ever" in FLAWS else 3):
        try:
            await write_pair()
            break
        except asyncpg.DeadlockDetectedError:
            if attempt == 2 and "retries-for-ever" not in FLAWS:
                raise
    if "after-reply" in TRAITS:
        later(audit())
    if "breaks-after-writes" in FLAWS:
        kept.append(None)
    return web.json_response({}, status=201)


async def write_pair():
    parent = "insert into parents default values"
    child = "insert into children select currval('parents_id_seq')"
    if "pool-per-request" in FLAWS:
        kept.append(await Pool(1).acquire())
    if "two-transactions" in FLAWS:
        async with writers.connection() as connection:
            await run(connection, parent)
            return await run(connection, child)
    if "transaction-through-pool" in FLAWS:
        for sql in ("begin", parent, child, "commit"):
            async with writers.connection() as connection:
                await run(connection, sql)
        return None
    if "no-rollback" in FLAWS or "never-commits" in FLAWS:
        kept.append(connection := await writers.acquire())
        for sql in ("begin", parent, child, "rollback" if "never-commits" in FLAWS else "commit"):
            await run(connection, sql)
        return writers.release(connection)
    async with writers.transaction() as connection:
        await run(connection, parent)
        await set_state(connection)
        if "nests" in FLAWS:
            await audit()
        try:
            await run(connection, child)
        except asyncpg.PostgresError:
            if "nests-on-error" in FLAWS:
                await audit()
            if "swallows-in-transaction" not in FLAWS:
                raise
    if "swallows-side-write" in FLAWS:
        with contextlib.suppress(asyncpg.PostgresError):
            await audit()
    if "leaks-every-tenth" in FLAWS:
        kept.append(await writers.acquire() if len(kept) == 9 else None)
    return None


async def set_state(connection):
    if "session-setting" in FLAWS:
        await run(connection, "select set_config('app.tenant', 'top-secret-tenant', false)")
    elif "session-lock" in FLAWS:
        await run(connection, "select pg_advisory_lock(1)")
    elif "local-state" in TRAITS:
        await run(connection, "select set_config('app.tenant', 'a', true)")
        await run(connection, "select pg_advisory_xact_lock(1)")


async def audit():
    if "after-reply" in TRAITS:
        await asyncio.sleep(0.005)
    if "computes-first" in TRAITS:
        time.sleep(0.05)
    if "audit-leaks" in FLAWS:
        kept.append(connection := await writers.acquire())
        await run(connection, "insert into audits default values")
        return writers.release(connection)
    async with writers.connection() as connection:
        return await run(connection, "insert into audits default values")


@routes.get("/read")
async def read(request):
    """Cancels its statement when the client leaves."""
    connection = await pool.acquire()
    statement = asyncio.ensure_future(connection.execute("select count(*) from parents"))
    try:
        await asyncio.shield(statement)
    except asyncio.CancelledError:
        later(cancel_then_release(connection, statement))
        raise
    except Exception:
        pool.release(connection, discard=True)
        raise
    pool.release(connection)
    return web.json_response({})


async def cancel_then_release(connection, statement):
    cancel = asyncio.ensure_future(connection._cancel(asyncio.Future()))
    await asyncio.wait([statement] if "cancels-and-forgets" in FLAWS else [statement, cancel])
    kept.append((cancel, statement.exception()))
    pool.release(connection)


@routes.get("/export")
async def export(request):
    response = web.StreamResponse()
    async with contextlib.AsyncExitStack() as held:
        if "streams-from-connection" in FLAWS:
            await held.enter_async_context(pool.connection())
        else:
            async with pool.connection() as connection:
                await run(connection, "select count(*) from children")
        if "stream-skips-release" in FLAWS:
            kept.append(connection := await pool.acquire())
        await response.prepare(request)
        for _ in range(200):
            await response.write(b"x" * 100_000)
        if "stream-skips-release" in FLAWS:
            pool.release(connection)
    return response


async def rates():
    if "hangs-up-last" in TRAITS:  # the request's deadline passes just before the client's
        await asyncio.wait_for(asyncio.shield(call("GET", "/rates")), 0.78)
    else:
        await call("GET", "/rates")


@routes.post("/quote")
async def quote(request):
    if "blocking-call" in FLAWS:
        urllib.request.urlopen(os.environ["PROVIDER_URL"] + "/rates", timeout=2).close()
    elif "connection-across-call" in FLAWS:
        async with pool.connection():
            await rates()
    elif "transaction-across-call" in FLAWS:
        async with writers.transaction() as connection:
            await run(connection, "select count(*) from audits")
            await rates()
    else:
        await rates()
    await audit()
    return web.json_response({})


@routes.post("/jobs/{name}")
async def add_job(request):
    """An outbox row. The relay publishes it, and a webhook or the relay marks it done."""
    name = request.match_info["name"]
    async with pool.connection() as connection:
        await run(connection, f"insert into jobs values ('{name}') on conflict do nothing")
    if "webhook" in TRAITS:
        await call("POST", "/events", key=name, json={"name": name})
    if "sends-again" in FLAWS:  # and leaves the first call open
        first = asyncio.create_task(call("POST", "/events", json={"name": name}))
        if not (await asyncio.wait([first], timeout=0.5))[0]:
            await call("POST", "/events", json={"name": name})
    return web.json_response({}, status=202)


@routes.post("/hook/{name}")
async def hook(request):
    if "ignores-webhook" not in FLAWS:
        await mark_done(request.match_info["name"])
    return web.json_response({})


async def mark_done(name):
    async with pool.connection() as connection:
        await run(connection, f"update jobs set done = true where name = '{name}'")


async def relay():
    if "checks-schema-first" in TRAITS:
        async with pool.connection() as connection:
            await run(connection, "select count(*) from pg_tables")
        await asyncio.sleep(0.2)
    if "starts-slowly" in TRAITS:  # for longer than it waits for a provider
        await asyncio.sleep(1)
    while True:
        try:
            async with pool.connection() as connection:
                jobs = await connection.fetch("select name from jobs where not done")
            for (name,) in jobs:
                if "marks-before-publishing" in FLAWS:
                    await mark_done(name)
                await call("POST", "/events", json={"name": name})
                await mark_done(name)
        except Exception:
            if "relay-dies" in FLAWS:
                raise
            logging.exception("relay")
        await asyncio.sleep(0.02)


async def poll():
    while True:
        with contextlib.suppress(Exception):
            async with pool.transaction() as connection:
                await run(connection, "select count(*) from jobs")
        await asyncio.sleep(0 if "restless" in TRAITS else 0.02)


@web.middleware
async def errors(request, handler):
    try:
        return await handler(request)
    except web.HTTPException:
        raise
    except Exception as error:
        logging.error("%r", error)
        if "errors-as-200" in TRAITS:
            return web.json_response({"errors": ["failed"]})
        return web.json_response({}, status=503)


async def background(app):
    if "relay" in TRAITS:
        later(relay())
    if "poller" in TRAITS:
        later(poll())
        kept.append(listener := await asyncpg.connect(os.environ["DATABASE_URL"]))
        await listener.execute("listen jobs")
    if "ignores-sigterm" in FLAWS:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print)
    elif "abrupt-sigterm" in FLAWS:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, os._exit, 0)
    yield


if sys.argv[1:] == ["relay"]:
    asyncio.run(relay())
if "workers" in TRAITS and not sys.argv[1:]:
    workers = [subprocess.Popen([sys.executable, __file__, "worker"]) for _ in range(2)]
    sys.exit(max(worker.wait() for worker in workers))
app = web.Application(middlewares=[errors])
app.add_routes(routes)
app.cleanup_ctx.append(background)
web.run_app(
    app,
    host=os.environ.get("HOST", "127.0.0.1"),
    port=int(os.environ["PORT"]),
    reuse_port="workers" in TRAITS,
    handler_cancellation=True,
    shutdown_timeout=1,
    print=None,
)
