"""poolproof report: show saved runs again, merge shards, compare with an earlier run."""

import argparse
from pathlib import Path

from poolproof.errors import SetupError
from poolproof.history.result import EXIT_CODES
from poolproof.report.compare import compare
from poolproof.report.files import check_writable, read_result, saved_file, write_reports
from poolproof.report.merge import merge
from poolproof.report.terminal import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        type=Path,
        default=[Path("reports")],
        metavar="RUN",
        help="a report.json or its folder (default: reports); several shards are merged",
    )
    parser.add_argument(
        "--against", type=Path, metavar="EARLIER", help="list what is new, fixed and slower"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write the reports there")


def main(args: argparse.Namespace) -> int:
    result = merge([(path, read_result(path)) for path in args.runs])
    if args.against:
        result = compare(result, read_result(args.against))
    if args.out:
        # Only a whole run that is being drawn again loses nothing by being written over.
        drawn_again = len(args.runs) == 1 and read_result(args.runs[0]).shard is None
        for path in filter(None, [*([] if drawn_again else args.runs), args.against]):
            if saved_file(path).resolve() == (args.out / "report.json").resolve():
                raise SetupError(f"--out {args.out} would overwrite {saved_file(path)}")
        check_writable(args.out)
    print_result(result)
    if args.out:
        write_reports(result, args.out)
    return EXIT_CODES[result.verdict]
