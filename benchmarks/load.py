"""What the load generator costs, and whether its figures and verdicts are true.

With no flag: requests per core, pool wait beside the service's own timing, and a frozen service.
The flags add the trials that take minutes.
"""

import argparse
import asyncio
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import uvloop

from poolproof.durations import parse_duration
from poolproof.load.experiments import inflict
from poolproof.load.generator import Generator
from poolproof.load.protocol import BYSTANDER
from poolproof.load.traffic import open_traffic
from poolproof.stack.stack import open_stack

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import loads, runs

SECONDS = 3
STOCK = """
import time
from locust import {kind}, events, task

class Plain({kind}):
    @task
    def get(self):
        self.client.get("/")

@events.spawning_complete.add_listener
def start(**_):
    global began
    began = time.process_time()

@events.test_stop.add_listener
def stop(environment, **_):
    print(environment.stats.total.num_requests / (time.process_time() - began))
"""
CLOSED_LOOP = """
from locust import HttpUser, constant_throughput, task

class Shopper(HttpUser):
    wait_time = constant_throughput(40)

    @task
    def look(self):
        self.client.get("/products/2")
"""


def measure() -> dict[str, str]:
    figures = {}
    for trial in (_requests_per_core, _wait_beside_acquire, _frozen):
        with tempfile.TemporaryDirectory() as folder:
            figures |= uvloop.run(trial(Path(folder)))
    return figures


class _Instant(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        reply = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
        self.transport.write(reply * data.count(b"\r\n\r\n"))


async def _requests_per_core(folder: Path) -> dict[str, str]:
    async with await asyncio.get_running_loop().create_server(_Instant, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        plain, fast = [await _stock(folder, kind, url) for kind in ("HttpUser", "FastHttpUser")]
        ours = await _ours(folder, url, 0.8 * fast)
    return {
        "requests per core, against Locust's HttpUser": f"{ours / plain:.1f}x",
        "requests per core, against a bare FastHttpUser": f"{ours / fast:.2f}x",
    }


async def _stock(folder: Path, kind: str, url: str) -> float:
    (script := folder / "stock.py").write_text(STOCK.format(kind=kind))
    options = f"--headless -u 20 -r 20 -t {SECONDS} --only-summary -H {url}".split()
    command = [sys.executable, "-m", "locust", "-f", script, *options]
    done = await asyncio.to_thread(subprocess.run, command, cwd=folder, capture_output=True)
    return float(done.stdout.split()[0])


async def _ours(folder: Path, url: str, rate: float) -> float:
    succeeded = []
    script = {"url": url, "headers": {}, "timeout": 10, "streams": {"get": [{"request": "GET /"}]}}
    script |= {"poisson": False, "locustfile": None, "workers": 0, "bind": ""}
    order = {"at_once": [], "users": 0, "values": {}, "cookies": {}, "last": False}
    generator = Generator(script, lambda s: succeeded.extend(e["succeeded"] for e in s["entries"]))
    async with open_stack(backend="local") as stack:
        await generator.launch(stack.keeper, folder)
        await generator.ready(0, 60)
        began = generator.nodes["leader"]["cpu"]
        generator.order(order | {"phase": 0, "rates": {"get": rate}})
        await asyncio.sleep(SECONDS)
        generator.order(order | {"phase": 1, "rates": {}})
        await generator.until(lambda: generator.landed(0), 30)
        await generator.close()
    return sum(succeeded) / (generator.nodes["leader"]["cpu"] - began)


async def _inside(config: Path, experiment) -> None:
    result = await loads.run_experiment(config, experiment)
    assert result.verdict == "pass", (result.cases, result.findings, result.problems)


async def _wait_beside_acquire(folder: Path) -> dict[str, str]:
    figures, offset = {}, time.time() - time.monotonic()

    async def experiment(trial):
        async with open_traffic(trial) as traffic:
            control = traffic.begin("control")
            await traffic.run(SECONDS)
            faulted = await inflict(traffic, "slow-provider", SECONDS)
            await traffic.rest()
        acquires = json.loads(await loads.ask_service(trial, "/metrics/acquires"))
        for phase in (control, faulted):
            own = sorted(
                acquire["seconds"]
                for acquire in acquires
                if acquire["route"].startswith("GET /products")
                and 0 <= acquire["at"] - offset - phase.began < phase.seconds
            )
            for percent in (50, 95):
                ours = phase.wait.percentile(percent)
                theirs = own[math.ceil(len(own) * percent / 100) - 1]
                label = f"pool wait p{percent} in {phase.name}, against the service's own timing"
                figures[label] = f"{1000 * ours:.1f} ms against {1000 * theirs:.1f} ms"

    await _inside(loads.checkout_config(folder, "held-transaction"), experiment)
    return figures


async def _frozen(folder: Path) -> dict[str, str]:
    figures = {}

    async def experiment(trial):
        async with open_traffic(trial) as traffic:
            phase = await inflict(traffic, "freeze", 8)
            await traffic.rest()
        ours, stock = (phase.requests[n].latency for n in (BYSTANDER, "GET /products/2"))
        figures["p99 over 8 s with a freeze of 2 s, against closed-loop Locust"] = (
            f"{1000 * ours.percentile(99):.0f} ms against {1000 * stock.percentile(99):.0f} ms"
        )

    (folder / "closed.py").write_text(CLOSED_LOOP)
    load = {"locustfile": "closed.py", "users": 2}
    await _inside(loads.checkout_config(folder, load=load), experiment)
    return figures


def verdicts(folder: Path, repeat: int, hog: bool) -> dict[str, str]:
    figures, config = {}, loads.CHECKOUT / "poolproof.toml"
    # A hog ends by itself once its parent has gone.
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10000))"
    with ExitStack() as hogs:
        for _ in range(os.cpu_count() if hog else 0):
            process = hogs.enter_context(subprocess.Popen([sys.executable, "-c", spin]))
            hogs.callback(process.kill)
        for bug in ("held-transaction", ""):
            seen = Counter()
            for _ in range(repeat):
                ran = runs.run(config, tempfile.mkdtemp(dir=folder), only=["load/*"], BUG=bug)
                assert ran.report, ran.output
                reason = filter(None, (case["reason"] for case in ran.report["cases"]))
                seen[" ".join([ran.report["verdict"], *sorted(ran.kinds()), *reason])] += 1
                print(f"{bug or 'correct'} so far: {dict(seen)}", file=sys.stderr)
            label = f"verdicts on {bug or 'the correct service'}" + ", every core hogged" * hog
            figures[label] = ", ".join(f"{count} {verdict}" for verdict, count in seen.items())
    return figures


def ceilings(folder: Path) -> dict[str, str]:
    """Round trips take 10 ms, so that the pool runs out before two cores do."""
    figures, load = {}, {"database_latency": "10ms"}
    config = loads.checkout_config(folder, operations=["create-order"], load=load)
    for size in (1, 4, 10):
        ran = loads.run_load(config, "--search", "--pool-size", str(size), "--phase", "3s")
        found = ran.report["measures"]["load.search"]
        predicted, measured = found["predicted_ceiling"], found["measured_ceiling"]
        figures[f"ceiling of a pool of {size}, predicted against measured"] = (
            f"{predicted:.1f} against {measured:.1f} a second ({predicted / measured:.2f}x)"
            if measured
            else ran.report["cases"][0]["reason"]
        )
    return figures


def memory(folder: Path, seconds: float) -> dict[str, str]:
    config = loads.checkout_config(folder)
    short, long = (_peak_memory(config, length) for length in (seconds / 10, seconds))
    return {
        f"peak memory of {part}, {seconds:.0f} s against {seconds / 10:.0f} s": (
            f"{long[part] / 1e6:.0f} MB against {short[part] / 1e6:.0f} MB"
            f" ({long[part] / short[part]:.2f}x)"
        )
        for part in short
    }


def _peak_memory(config: Path, seconds: float) -> Counter[str]:
    peaks: Counter[str] = Counter()
    (config.parent / "out" / "report.json").unlink(missing_ok=True)
    command = loads.load_command(config, "--soak", f"{seconds:g}s")
    with psutil.Popen(command, env=runs.environment(), stdout=sys.stderr) as harness:
        while harness.poll() is None:
            with suppress(psutil.Error):
                peaks |= {"the harness": harness.memory_info().rss}
                for child in harness.children():
                    if "poolproof.load.child" in child.cmdline():
                        peaks |= {"Locust": child.memory_info().rss}
            time.sleep(0.5)
    report = json.loads((config.parent / "out" / "report.json").read_text())
    assert report["measures"]["load.soak"][-1]["operations"], "the soak did not run to its end"
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, metavar="N", help="N verdicts on each variant")
    parser.add_argument("--hog", action="store_true", help="with --repeat: keep every core busy")
    parser.add_argument("--ceilings", action="store_true", help="for pools of 1, 4 and 10")
    parser.add_argument("--soak", type=parse_duration, help="memory, against a tenth as long")
    args, figures = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as name:
        if args.repeat or args.hog:
            figures |= verdicts(Path(name), args.repeat or 3, args.hog)
        if args.ceilings:
            figures |= ceilings(Path(name))
        if args.soak:
            figures |= memory(Path(name), args.soak)
    for label, figure in (figures or measure()).items():
        print(f"{label}: {figure}")


if __name__ == "__main__":
    main()
