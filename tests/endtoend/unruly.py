"""The flawed service, run from its own folder, with the bad habit that the argument names."""

import asyncio
import os
import runpy
import sys
import threading
import time

from aiohttp import web

LIFETIME = 300  # bounds whatever a failing test would leave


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


def run_rambling(app, run_app=web.run_app, **options):
    app.middlewares.insert(0, ramble)
    run_app(app, **options)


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
        web.run_app = run_rambling
sys.path.insert(0, os.getcwd())
runpy.run_path("service.py")
