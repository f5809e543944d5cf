"""The command line. Each command is a module, imported only when it is asked for."""

import argparse
import gc
import importlib
import sys
from types import ModuleType

from poolproof.errors import HarnessError, SetupError

COMMANDS = {
    "run": "break every step of every request, and report what leaks",
    "plan": "list the cases without running them",
    "load": "longer load runs, the breaking point and pool sizing",
    "probe": "diagnose a live deployment, read-only",
    "init": "write a config for the project in this folder",
    "demo": "see the classic mistakes being caught",
    "report": "render, merge or compare saved runs",
}
INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="poolproof",
        description="Prove that an HTTP service cannot exhaust its PostgreSQL pool.",
        epilog="Exit codes: 0 pass, 1 a finding, 2 bad usage or set-up, 3 inconclusive.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if argv[:1] == [name]:
            module = _load(name)
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    args = parser.parse_args(argv)
    try:
        return int(args.main(args))
    except (SetupError, HarnessError) as error:
        print(f"poolproof: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED


def _load(command: str) -> ModuleType:
    """Modules are never garbage. Searching them would slow the start, and pause a run."""
    gc.disable()
    try:
        return importlib.import_module(f"poolproof.cli.{command}")
    finally:
        gc.freeze()
        gc.enable()
