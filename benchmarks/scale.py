"""Do time and memory grow no faster than the number of cases? Run as `serve`, it is the service."""

import os
import sys
import tempfile
from pathlib import Path

import tomlkit

# The cases that restart the service or wait for a time limit would only hide the harness's share.
SKIP = ["kills/*", "load/*", "guardrails/*"]
SKIP += [f"*/{fault}" for fault in ("late-reply", "black-hole", "exhausted", "stalled", "freeze")]


def serve():
    import asyncpg
    from aiohttp import web

    async def handle(request):
        try:
            async with pool.acquire(timeout=1) as connection, connection.transaction():
                name, shapes, count = (int(part) for part in request.match_info.values())
                for number in range(count):
                    await connection.execute(f"select 1 from pg_am as t{name}_{number % shapes}")
        except Exception:
            return web.Response(status=503)
        return web.Response()

    async def make():
        nonlocal pool
        pool = await asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=0, max_size=1)
        app = web.Application()
        app.router.add_get("/{name}/{shapes}/{count}", handle)
        return app

    pool = None
    web.run_app(make(), host="127.0.0.1", port=int(os.environ["PORT"]), print=None)


def run(operations, shapes, statements):
    from timed_run import timed_run

    config = {
        "skip": SKIP,
        "bystander": "GET /0/1/1",
        "service": {"command": [sys.executable, __file__, "serve"]},
        "operation": [
            {"name": f"op{n}", "request": f"GET /{n}/{shapes}/{statements}"}
            for n in range(1, operations + 1)
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "poolproof.toml")
        path.write_text(tomlkit.dumps(config))
        return timed_run(path)


def measure() -> dict[str, str]:
    figures = {}
    for label, sizes in {
        "5 to 50 operations": [(5, 12, 12), (50, 12, 12)],
        "40 to 400 statements in a request, of 10 shapes": [(1, 10, 40), (1, 10, 400)],
    }.items():
        small, large = (run(*size) for size in sizes)
        figures[label] = (
            f"{large.cases / small.cases:.1f}x the cases ({large.cases},"
            f" {large.report['verdict']}), {large.seconds / small.seconds:.1f}x the time"
            f" ({large.seconds:.0f} s), {large.peak_megabytes / small.peak_megabytes:.1f}x the"
            f" memory ({large.peak_megabytes:.0f} MB)"
        )
    return figures


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        print(*(f"{label}: {figure}" for label, figure in measure().items()), sep="\n")
