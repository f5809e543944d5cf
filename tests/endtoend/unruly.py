"""The flawed service, run from its own folder, with the bad habit that the argument names."""

import asyncio
import contextlib
import os
import runpy
import sys
import threading
import time

import aiohttp
from aiohttp import web

LIFETIME = 300  # bounds whatever a failing test would leave
tasks = []


def flood():
    deadline = time.monotonic() + LIFETIME
    while time.monotonic() < deadline:
        os.write(2, b"\xff\x1b[2J no line ever ends " * 2000)


@web.middleware
async def ramble(request, handler):
    response = await handler(request)
    if request.method == "POST":
        response = web.StreamResponse(status=201)
        await response.prepare(request)
        while True:
            await response.write(bytes(100_000))
            await asyncio.sleep(0.001)
    return response


async def fetch_rates():
    with contextlib.suppress(aiohttp.ClientError):
        for _ in range(5):
            async with aiohttp.request("GET", os.environ["PROVIDER_URL"] + "/rates") as reply:
                await reply.read()


@web.middleware
async def linger(request, handler):
    response = await handler(request)
    if request.method == "POST":
        tasks.append(asyncio.create_task(fetch_rates()))
    return response


def install(middleware, run_app=web.run_app):
    def run(app, **options):
        app.middlewares.insert(0, middleware)
        run_app(app, **options)

    web.run_app = run


match sys.argv.pop():
    case "forks":
        if not os.fork():
            os.setsid()
            if not os.fork():
                time.sleep(LIFETIME)
            os._exit(0)
    case "daemonises":
        if os.fork():
            os._exit(0)
        os.setsid()
    case "wants-no-port":
        assert "PORT" not in os.environ
        os.environ["PORT"] = os.environ["LISTEN_ON"]
    case "floods":
        threading.Thread(target=flood, daemon=True).start()
    case "rambles":
        install(ramble)
    case "lingers":
        install(linger)
sys.path.insert(0, os.getcwd())
runpy.run_path("service.py")
