"""poolproof run"""

import argparse
from dataclasses import replace

from poolproof.cli import options, plan
from poolproof.config.reading import read_config
from poolproof.config.settings import MAX_JOBS
from poolproof.engine.run import Run
from poolproof.report.files import check_writable
from poolproof.report.progress import open_progress


def job_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_JOBS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {MAX_JOBS}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    plan.add_arguments(parser)
    options.add_out(parser)
    parser.add_argument(
        "--jobs", type=job_count, metavar="N", help="copies of the service to run at once"
    )
    parser.add_argument(
        "--fail-fast", action="store_true", help="stop at the first confirmed error"
    )
    parser.add_argument("--fail-on", choices=["error", "warning"], default="error")
    parser.add_argument(
        "--budget",
        type=options.duration,
        default=float("inf"),
        metavar="DURATION",
        help="start no case after this long; the run is then inconclusive at best",
    )


def main(args: argparse.Namespace) -> int:
    secrets: set[str] = set()
    config = read_config(args.config)
    check_writable(args.out)
    chosen = replace(
        plan.chosen(args),
        jobs=args.jobs,
        fail_fast=args.fail_fast,
        fail_on_warning=args.fail_on == "warning",
        budget=args.budget,
    )
    with open_progress(secrets) as progress:
        run = Run(config, chosen, progress, secrets)
        try:
            options.run_until_signalled(run.execute(), secrets)
        except KeyboardInterrupt:
            # Beside the last whole run's report, never over it.
            options.conclude(run.result, secrets, args.out / "interrupted")
            raise
    return options.conclude(run.result, secrets, args.out)
