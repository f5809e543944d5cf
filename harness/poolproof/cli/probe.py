"""poolproof probe: diagnose a live deployment."""

import argparse
import asyncio
import signal
import sys
import time
from pathlib import Path
from typing import Any

from poolproof.durations import parse_duration
from poolproof.errors import SetupError
from poolproof.history.result import EXIT_CODES
from poolproof.live.addresses import connection_url, http_url
from poolproof.live.probe import probe
from poolproof.live.server import Server
from poolproof.live.settings import LONGEST_WINDOW, SHORTEST_WINDOW, Limits, Scope, Settings
from poolproof.report.files import check_writable

_FLAGS: dict[str, tuple[Any, str, str]] = {
    "dsn": (str, "DSN", "the database; default: the PG* variables"),
    "url": (str, "URL", "a GET that needs the pool, to see whether requests wait"),
    "database": (str, "GLOB", "judge these databases; default: the DSN's"),
    "role": (str, "GLOB", "judge only these roles' sessions"),
    "application": (str, "GLOB", "judge only sessions with this application_name"),
    "stable": (str, "GLOB", "compare --application with this application_name"),
    "metrics": (str, "URL", "the service's Prometheus metrics"),
    "pgbouncer": (str, "DSN", "PgBouncer's console"),
    "log": (Path, "FILE", "the service's JSON log, to tie backends to request ids"),
    "prometheus": (Path, "FILE", "also write the result as Prometheus text"),
    "pushgateway": (str, "URL", "also push the result to a Pushgateway"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", metavar="CONFIG", help="a file with a [probe] table")
    parser.add_argument("--for", dest="window", metavar="DURATION", help="default: 10s")
    for name, (kind, metavar, purpose) in _FLAGS.items():
        parser.add_argument(f"--{name}", type=kind, metavar=metavar, help=purpose)
    parser.add_argument("--watch", action="store_true", help="go on, window after window")
    parser.add_argument("--out", type=Path, default=Path("reports"), metavar="DIR")


def main(args: argparse.Namespace) -> int:
    settings = read_settings(args)
    if args.watch and settings.failing:
        raise SetupError("--watch would send probe.failing again and again; use one or the other")
    check_writable(args.out)
    return asyncio.run(_run(settings, args.out, args.watch))


def read_settings(args: argparse.Namespace) -> Settings:
    options: dict[str, Any] = {}
    if args.config:
        if "://" in args.config or "password" in args.config.partition("=")[2]:
            raise SetupError("CONFIG is a file; give a connection string as --dsn")
        from poolproof.live.config_file import read_options

        options = read_options(Path(args.config))
    for name in _FLAGS:
        if (value := getattr(args, name)) == "":
            raise SetupError(f"--{name} is empty; is its shell variable set?")
        options |= {name: value} if value else {}
    if args.window is not None:
        try:
            options["window"] = parse_duration(args.window)
        except ValueError as error:
            raise SetupError(f"--for: {error}") from None
    options["dsn"] = connection_url(options.get("dsn", ""), "--dsn")
    if "pgbouncer" in options:
        options["pgbouncer"] = connection_url(options["pgbouncer"], "--pgbouncer")
    for name in options.keys() & {"url", "metrics", "pushgateway"}:
        options[name] = http_url(options[name], f"--{name}")
    scope = {name: options.pop(name) for name in options.keys() & vars(Scope()).keys()}
    limits = Limits(**options.pop("limits", {}))
    settings = Settings(scope=Scope(**scope), limits=limits, **options)
    _check(settings)
    return settings


def _check(settings: Settings) -> None:
    if not SHORTEST_WINDOW <= settings.window <= LONGEST_WINDOW:
        raise SetupError("--for must be from 1s to 10m; --watch goes on for longer")
    if (settings.limits.lasting or 0) > settings.window:
        raise SetupError("probe.limits.lasting is longer than --for, so nothing could last")
    if settings.stable and settings.scope.application in ("*", settings.stable):
        raise SetupError("--stable needs the canary's own name as --application")
    if settings.failing and not settings.url:
        raise SetupError("probe.failing needs --url, the healthy request that follows it")
    if settings.log and not settings.log.is_file():
        raise SetupError(f"--log: there is no file {settings.log}")
    if settings.prometheus and (
        settings.prometheus.is_dir() or not settings.prometheus.parent.is_dir()
    ):
        raise SetupError(
            f"--prometheus: {settings.prometheus} must be a file in an existing folder"
        )


async def _run(settings: Settings, out: Path, watch: bool) -> int:
    """A signal ends a watch, with the exit code of its last whole window."""
    server = Server(settings.dsn)
    code = EXIT_CODES["inconclusive"]
    task = asyncio.current_task()
    assert task
    # As a container's first process, the probe would otherwise ignore SIGTERM.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    try:
        while True:
            due = time.monotonic() + settings.window
            result = await probe(server, settings)
            # Imported late, so that sampling starts sooner.
            from poolproof.live.publish import publish

            code = EXIT_CODES[publish(result, settings, out).verdict]
            if not watch:
                return code
            await asyncio.sleep(max(0.0, due - time.monotonic()))
    except asyncio.CancelledError:
        if not watch:
            print("poolproof: stopped before the window ended", file=sys.stderr)
        return code
    finally:
        server.close()
