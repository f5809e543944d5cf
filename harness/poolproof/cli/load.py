"""poolproof load"""

import argparse
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from poolproof.cli import options
from poolproof.config.load import FAULTS, Load
from poolproof.config.reading import read_config, validate
from poolproof.config.settings import Config, Service
from poolproof.engine.cases import Case, Plan
from poolproof.engine.planning import Script, Selection
from poolproof.engine.run import Options, Run
from poolproof.errors import SetupError
from poolproof.load.cases import fault_cases, load_case
from poolproof.load.generator import CHILD
from poolproof.report.files import check_writable
from poolproof.report.progress import open_progress

FLAGS = Path("the command line")
# Each overrides the key of [load] that has its name.
KEYS = {
    "faults": ("NAME,...", "control, fault and recovery for these faults"),
    "soak": ("DURATION", "steady traffic for this long"),
    "pool_sizes": ("N,...", "try these pool sizes, and say which is enough"),
    "rate": ("N", "operations a second"),
    "phase": ("DURATION", "the length of each phase"),
    "locustfile": ("FILE", "run its users in place of the operations"),
    "users": ("N", "how many of the locustfile's users"),
    "workers": ("N", "Locust worker processes to start here"),
    "remote_workers": ("N", "workers to wait for, each started with --worker"),
    "bind": ("HOST:PORT", "where the master listens for workers; default: loopback"),
}
PARTS = ("faults", "soak", "search", "pool_sizes")


@dataclass(frozen=True)
class _Options(Options):
    flags: tuple[str, ...] = ()

    def replay(self, config: Config) -> list[str]:
        return ["poolproof", "load", *super().replay(config)[2:], *self.flags]


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With none of --faults, --soak, --search and --pool-sizes, all four are run."
    options.add_config(parser)
    options.add_out(parser)
    parser.add_argument("--search", action="store_true", help="find the highest rate")
    for key, (metavar, purpose) in KEYS.items():
        parser.add_argument(_flag(key), metavar=metavar, help=purpose)
    parser.add_argument("--pool-size", metavar="N", help="in place of service.pool_size")
    for name, purpose in (("only", "take only"), ("skip", "leave out")):
        text = f"{purpose} the cases whose id matches"
        parser.add_argument(f"--{name}", action="append", default=[], metavar="GLOB", help=text)
    parser.add_argument("--worker", metavar="HOST:PORT", help="be a worker of the master there")


def main(args: argparse.Namespace) -> int:
    if args.worker:
        _become_worker(args)
    secrets: set[str] = set()
    config = _with_flags(read_config(args.config), args)
    check_writable(args.out)
    given = [key for key in (*KEYS, "pool_size") if getattr(args, key) is not None]
    flags = [word for key in given for word in (_flag(key), getattr(args, key))]
    chosen = _Options(
        Selection(args.only or ["load/*"], args.skip),  # whatever the config skips in a `run`
        args.backend,
        jobs=1,
        flags=(*flags, *["--search"] * args.search),
    )
    parts = {part for part in PARTS if getattr(args, part)} or set(PARTS)
    script = Script(Path(__file__), partial(_cases, parts))
    with open_progress(secrets) as progress:
        run = Run(config, chosen, progress, secrets, [script])
        run.result.command = "load"
        try:
            options.run_until_signalled(run.execute(), secrets)
        except KeyboardInterrupt:
            options.conclude(run.result, secrets, args.out / "interrupted")
            raise
    run.result.coverage = []  # load is aimed at no step
    return options.conclude(run.result, secrets, args.out)


def _cases(parts: set[str], plan: Plan) -> Iterator[Case]:
    asked = plan.config.load.faults
    if "faults" in parts:
        yield from fault_cases(plan, FAULTS if asked is None else asked, short=False)
    if "soak" in parts:
        yield load_case(plan, "soak", "experiments.soak")
    if "search" in parts:
        yield load_case(plan, "search", "search.search")
    if "pool_sizes" in parts:
        yield load_case(plan, "pool-sizes", "sizing.sweep")


def _with_flags(config: Config, args: argparse.Namespace) -> Config:
    table: dict[str, Any] = {k: text for k in KEYS if (text := getattr(args, k)) is not None}
    for key in table.keys() & {"faults", "pool_sizes"}:
        table[key] = [part.strip() for part in table[key].split(",")]
    if "locustfile" in table:
        table["locustfile"] = os.path.abspath(table["locustfile"])
    flagged = validate(Load, table, FLAGS)
    load = config.load.model_copy(update={key: getattr(flagged, key) for key in table})
    for key, cause in load.problems([op.name for op in config.operations], config.folder):
        raise SetupError(f"{key}: {cause}")
    service = config.service
    if args.pool_size is not None:
        size = validate(Service, {"command": "-", "pool_size": args.pool_size}, FLAGS).pool_size
        service = service.model_copy(update={"pool_size": size})
    return config.model_copy(update={"load": load, "service": service})


def _become_worker(args: argparse.Namespace) -> None:
    host, _, port = validate(Load, {"bind": args.worker}, FLAGS).bind.rpartition(":")
    own = [args.locustfile] if args.locustfile else []
    if own and not os.path.isfile(own[0]):
        raise SetupError(f"--locustfile: there is no file {own[0]}")
    print(f"working for the master at {args.worker}, until interrupted", flush=True)
    os.execv(CHILD[0], [*CHILD, "keep-working", host, port, *own])
