"""poolproof plan"""

import argparse

from poolproof.cli import options
from poolproof.config.reading import read_config
from poolproof.engine.planning import Selection
from poolproof.engine.run import Options, Run
from poolproof.report.progress import open_progress


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2/4, counted from 1")
    return int(index), int(count)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    for name, purpose in (("only", "take only"), ("skip", "leave out")):
        help_text = f"{purpose} the cases whose id matches; may be repeated"
        parser.add_argument(
            f"--{name}", action="append", default=[], metavar="GLOB", help=help_text
        )
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="one of N parts of the cases")
    parser.add_argument(
        "--thorough", action="store_true", help="every repeat, and more second faults"
    )


def chosen(args: argparse.Namespace) -> Options:
    return Options(
        Selection(args.only, args.skip, args.shard), args.backend, thorough=args.thorough
    )


def main(args: argparse.Namespace) -> int:
    secrets: set[str] = set()
    config = read_config(args.config)
    with open_progress(secrets) as progress:
        cases = options.run_until_signalled(
            Run(config, chosen(args), progress, secrets).plan(), secrets
        )
    for case in cases:
        conditions = [f"if {n.case.id} shows {n.clue}" for n in case.needs if n.clue != "whole"]
        remark = f"skipped: {case.skip}" if case.skip else ", ".join(conditions)
        print(f"{case.id}\t({remark})" if remark else case.id)
    return 0
