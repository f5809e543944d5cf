"""How soon the probe starts, and what it costs a server that has 500 sessions."""

import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack
from statistics import median

import asyncpg
import psutil

from poolproof.live.server import APPLICATION
from poolproof.stack.stack import open_stack

SESSIONS = 500
STARTS = 7
WINDOW = 30
_PROBE_PID = "select pid from pg_stat_activity where application_name = $1 and query <> ''"


def measure() -> dict[str, str]:
    return asyncio.run(_measure())


async def _measure() -> dict[str, str]:
    settings = {"max_connections": str(SESSIONS + 100)}
    async with open_stack(backend="local", settings=settings) as stack:
        postgres = stack.postgres
        database = await postgres.create_database()
        host, port = postgres.tcp
        dsn = f"postgresql://{postgres.user}:{postgres.password}@{host}:{port}/{database}"
        with ExitStack() as held:
            out = held.enter_context(tempfile.TemporaryDirectory())
            command = ["-m", "poolproof", "probe", f"--dsn={dsn}", f"--out={out}"]
            admin = await postgres.connect()
            held.callback(admin.terminate)
            starts = [await _time_to_first_statement(admin, command) for _ in range(STARTS)]
            bare = [await _time_to_exit(["-c", "import asyncpg"]) for _ in range(STARTS)]
            for number in range(SESSIONS):
                session = await asyncpg.connect(dsn, ssl=False)
                held.callback(session.terminate)
                # A fifth are in a transaction, so that their long statements are read as well.
                begin = "begin;" if number % 5 == 0 else ""
                await session.execute(f"{begin} select {number} /* {'x' * 500} */")
            share = await _share_of_a_core(admin, [*command, f"--for={WINDOW}s"])
    return {
        "probe: launch to first statement": f"{median(starts) * 1000:.0f} ms, "
        f"{median(starts) / median(bare):.1f}x Python importing asyncpg",
        f"probe: server CPU with {SESSIONS} sessions": f"{share:.2%} of a core",
    }


async def _launch(arguments: list[str]) -> asyncio.subprocess.Process:
    quiet = asyncio.subprocess.DEVNULL
    return await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdout=quiet, stderr=quiet
    )


async def _time_to_exit(arguments: list[str]) -> float:
    began = time.monotonic()
    await (await _launch(arguments)).wait()
    return time.monotonic() - began


async def _backend(admin: asyncpg.Connection) -> psutil.Process:
    async with asyncio.timeout(30):
        while not (pid := await admin.fetchval(_PROBE_PID, APPLICATION)):
            await asyncio.sleep(0.005)
    return psutil.Process(pid)


async def _time_to_first_statement(admin: asyncpg.Connection, command: list[str]) -> float:
    began = time.monotonic()
    process = await _launch(command)
    backend = await _backend(admin)
    seconds = time.monotonic() - began
    process.terminate()
    await process.wait()
    await asyncio.to_thread(backend.wait, 10)
    return seconds


async def _share_of_a_core(admin: asyncpg.Connection, command: list[str]) -> float:
    """All that the probe's backend used, its login included, over the time that it lived."""
    process = await _launch(command)
    backend = await _backend(admin)
    seconds = WINDOW - 1
    await asyncio.sleep(seconds)
    used = backend.cpu_times()
    await process.wait()
    return (used.user + used.system) / seconds


if __name__ == "__main__":
    for label, figure in measure().items():
        print(f"{label}: {figure}")
