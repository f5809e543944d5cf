"""The arguments that several commands share, and how those commands run and end."""

import argparse
import asyncio
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from poolproof.durations import parse_duration
from poolproof.errors import HarnessError, SetupError
from poolproof.history.result import EXIT_CODES, Result


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", type=Path, default="poolproof.toml", metavar="CONFIG")
    parser.add_argument("--backend", choices=["auto", "docker", "local"], default="auto")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="reports", metavar="DIR", help="for the reports"
    )


def run_until_signalled[T](work: Coroutine[Any, Any, T], secrets: set[str]) -> T:
    """SIGTERM is an interrupt too. No error's message leaves with a secret in it."""
    import uvloop

    async def main() -> T:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await work

    try:
        return uvloop.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    except (SetupError, HarnessError) as error:
        scrub_error(error, secrets)
        raise


def scrub_error(error: Exception, secrets: set[str]) -> None:
    from poolproof.report.redact import scrubber
    from poolproof.report.text import console_lines

    scrub = scrubber(secrets)
    lines = [
        scrub(line, "log" if line.startswith("  | ") else "note") for line in str(error).split("\n")
    ]
    error.args = ("\n".join(console_lines("\n".join(lines))),)


def conclude(result: Result, secrets: set[str], out: Path) -> int:
    """Print and save a result. Return the exit code."""
    from poolproof.report.files import write_reports
    from poolproof.report.redact import redact
    from poolproof.report.terminal import print_result

    result = redact(result, secrets)
    print_result(result)
    write_reports(result, out)
    return EXIT_CODES[result.verdict]
