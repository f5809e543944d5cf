"""Load on the checkout example: as a user runs it, or with an experiment that can look inside."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import aiohttp
import tomlkit

from poolproof.config.reading import read_config
from poolproof.engine.cases import NO_FAULT, Case
from poolproof.engine.planning import Script
from poolproof.engine.run import Options, Run
from poolproof.report.progress import open_progress
from support.runs import ROOT, Ran, environment

CHECKOUT = ROOT / "examples" / "checkout"


def checkout_config(folder, bug="", operations=("create-order", "pay"), **tables):
    """Write a copy of the example's config. `tables` are merged into its own."""
    config = tomllib.loads((CHECKOUT / "poolproof.toml").read_text())
    config["service"] |= {"command": [sys.executable, "-m", "shop", "serve"], "cwd": str(CHECKOUT)}
    config["service"]["env"]["BUG"] = bug
    config["recovery"]["command"] = [sys.executable, "-m", "shop", "reconcile"]
    config["database"]["schema"] = [str(CHECKOUT / "schema.sql")]
    config["operation"] = [op for op in config["operation"] if op["name"] in operations]
    for name, table in tables.items():
        config[name] = config.get(name, {}) | table
    path = Path(folder) / "poolproof.toml"
    path.write_text(tomlkit.dumps(config))
    return path


def load_command(config, *arguments):
    out = str(config.parent / "out")
    return [sys.executable, "-m", "poolproof", "load", str(config), "--out", out, *arguments]


def run_load(config, *arguments):
    saved = config.parent / "out" / "report.json"
    saved.unlink(missing_ok=True)
    done = subprocess.run(
        load_command(config, *arguments),
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    report = json.loads(saved.read_text()) if saved.exists() else None
    return Ran(done.returncode, done.stdout, report)


async def run_experiment(config, experiment):
    """Run `experiment(trial)` as the only case, and return the run's result."""
    script = Script(Path(__file__), lambda _: [Case(None, NO_FAULT, experiment, pace="alone")])
    with open_progress() as progress:
        run = Run(read_config(config), Options(backend="local", jobs=1), progress, set(), [script])
        await run.execute()
    return run.result


async def ask_service(trial, path):
    async with aiohttp.request("GET", trial.lane.driver.url + path) as reply:
        return await reply.text()
