"""What the database tap costs a query, beside Toxiproxy and no proxy at all.

The three routes take turns, in short rounds, so that each meets the same machine. The tap runs as
it does in a lane: recording every statement, and reaching the server by its Unix socket.
"""

import os
import re
import resource
import time
from collections.abc import Awaitable, Callable
from statistics import median
from typing import NamedTuple

import psutil
import uvloop

from poolproof.errors import SetupError
from poolproof.stack import programs
from poolproof.stack.address import LOOPBACK
from poolproof.stack.stack import Stack, open_stack
from poolproof.taps.database import DatabaseTap
from poolproof.taps.journal import Journal

LATENCY_ROUNDS, LATENCY_QUERIES = 15, 2000
THROUGHPUT_ROUNDS, THROUGHPUT_QUERIES, CLIENTS = 7, 1000, 8
RESULT_ROUNDS = 2
# A million rows, of 0.5 to 1.5 kB each.
GIGABYTE = "select * from wide, generate_series(1, 1000)"
_WIDE = "create table wide as select repeat('x', 500 + n) from generate_series(1, 1000) n"


class Route(NamedTuple):
    port: int
    cpu_seconds: Callable[[], float]  # that the proxy has used so far


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def measure() -> dict[str, str]:
    return uvloop.run(_measure())


async def _measure() -> dict[str, str]:
    async with open_stack(backend="local") as stack:
        bench = await Bench.open(stack)
        await bench.run("pgbench", stack.postgres.tcp.port, "--initialize", "--quiet")
        await bench.run("psql", stack.postgres.tcp.port, "-Xc", _WIDE)
        one = await bench.rounds(LATENCY_ROUNDS, lambda p: bench.selects(p, 1, LATENCY_QUERIES))
        many = await bench.rounds(
            THROUGHPUT_ROUNDS, lambda p: bench.selects(p, CLIENTS, THROUGHPUT_QUERIES)
        )
        peak = _peak_megabytes()
        del bench.routes["direct"]
        large = await bench.rounds(RESULT_ROUNDS, bench.gigabyte)
        grown = _peak_megabytes() - peak
        bench.tap.close()

    added = [1e6 * (one[name].seconds - one["direct"].seconds) for name in ("tap", "toxiproxy")]
    rates = [CLIENTS / many[name].seconds for name in ("tap", "toxiproxy")]
    queries = CLIENTS * THROUGHPUT_QUERIES
    cpu = [1e6 * many[name].cpu_seconds / queries for name in ("tap", "toxiproxy")]
    speeds = [1000 / large[name].seconds for name in ("tap", "toxiproxy")]
    return {
        "latency that the tap adds, 1 client": _beside_toxiproxy(added, "µs"),
        f"tap throughput, {CLIENTS} clients": _beside_toxiproxy(rates, "queries/s"),
        f"tap CPU time per query, {CLIENTS} clients": _beside_toxiproxy(cpu, "µs"),
        "tap throughput, 1 GB result": _beside_toxiproxy(speeds, "MB/s"),
        "growth of the tap's peak memory, 1 GB result": f"{grown:.0f} MB",
    }


def _beside_toxiproxy(figures: list[float], unit: str) -> str:
    tap, toxiproxy = figures
    return f"{tap / toxiproxy:.2f}x Toxiproxy's ({tap:,.0f} and {toxiproxy:,.0f} {unit})"


def _peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if psutil.MACOS else 1e3)


class Bench:
    def __init__(self, stack: Stack, database: str) -> None:
        self.stack, self.database = stack, database
        self.tap = DatabaseTap(Journal(), stack.postgres.address)
        self.routes: dict[str, Route] = {}

    @classmethod
    async def open(cls, stack: Stack) -> Bench:
        self = cls(stack, await stack.postgres.create_database())
        await self.tap.listener.open()
        link = await stack.link(stack.postgres.tcp)
        children = psutil.Process().children(recursive=True)
        toxiproxy = next(child for child in children if child.name().startswith("toxiproxy"))
        self.routes = {
            "direct": Route(stack.postgres.tcp.port, float),
            "tap": Route(self.tap.listener.port, time.process_time),
            "toxiproxy": Route(link.address.port, lambda: sum(toxiproxy.cpu_times()[:2])),
        }
        return self

    async def rounds(self, count: int, job: Callable[[int], Awaitable[float]]) -> dict[str, Cost]:
        """Each route's median time for the job, and its proxy's mean CPU time."""
        times: dict[str, list[float]] = {name: [] for name in self.routes}
        cpu = dict.fromkeys(self.routes, 0.0)
        for _ in range(count):
            for name, route in self.routes.items():
                self.tap.journal.turn_page()
                before = route.cpu_seconds()
                times[name].append(await job(route.port))
                cpu[name] += route.cpu_seconds() - before
        return {name: Cost(median(times[name]), cpu[name] / count) for name in self.routes}

    async def selects(self, port: int, clients: int, queries: int) -> float:
        """The mean time of a query."""
        options = ["-n", "-S", "-M", "prepared", f"--client={clients}", f"--transactions={queries}"]
        said = await self.run("pgbench", port, *options)
        if port == self.tap.listener.port:
            done = [s for s in self.tap.journal.history.statements if s.tag == "SELECT 1"]
            assert len(done) >= clients * queries, "the tap did not record every query"
        return clients / float(re.findall(r"tps = ([\d.]+)", said)[0])

    async def gigabyte(self, port: int) -> float:
        # COPY, since psql and pgbench would keep the whole of a SELECT in memory.
        began = time.monotonic()
        await self.run("psql", port, "-Xc", f"copy ({GIGABYTE}) to stdout", "-o", os.devnull)
        return time.monotonic() - began

    async def run(self, program: str, port: int, *arguments: str) -> str:
        postgres = self.stack.postgres
        binaries = await programs.find_postgres(self.stack.keeper, postgres.version)
        env = {
            "PGHOST": LOOPBACK,
            "PGPORT": str(port),
            "PGUSER": postgres.user,
            "PGPASSWORD": postgres.password,
            "PGDATABASE": self.database,
        }
        argv = [str(binaries / program), *arguments]
        code, said = await programs.run(self.stack.keeper, argv, env)
        if code:
            raise SetupError(f"{program} failed:\n{said}")
        return said


if __name__ == "__main__":
    for label, figure in measure().items():
        print(f"{label}: {figure}")
