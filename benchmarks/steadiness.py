"""Run one config many times, and count the different outcomes. One outcome is the aim."""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from timed_run import CHECKOUT, Refused, timed_run

# A hog ends by itself if this script is killed.
HOG = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"

parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to poolproof run.")
parser.add_argument("--config", default=CHECKOUT)
parser.add_argument("--runs", type=int, default=20)
parser.add_argument("--at-once", type=int, default=1, help="runs side by side")
parser.add_argument("--hog", action="store_true", help="keep every core busy meanwhile")
parser.add_argument("--lanes", nargs="*", default=[], help="values of --jobs to take in turn")
args, rest = parser.parse_known_args()


def outcome(jobs):
    """The verdict, and a line for each case of each finding and for each doubt."""
    try:
        run = timed_run(args.config, *jobs, *rest)
    except Refused as error:
        print(error, file=sys.stderr)
        return "refused", frozenset()
    report, lines = run.report, set(run.report["problems"])
    for found in report["findings"]:
        name = f"{found['severity']} {found['kind']}"
        lines.add(f"{name}, first seen in {found['cases'][0]}")
        lines.update(f"{name} in {case}" for case in found["cases"])
    doubts = (case for case in report["cases"] if case["verdict"] == "inconclusive")
    lines.update(f"inconclusive {case['id']}: {case['reason']}" for case in doubts)
    print(f"{report['verdict']}: {run.cases} cases, {run.seconds:.0f} s", *jobs, file=sys.stderr)
    return report["verdict"], frozenset(lines)


with contextlib.ExitStack() as hogs, ThreadPoolExecutor(args.at_once) as pool:
    for _ in range((os.cpu_count() or 1) if args.hog else 0):
        hogs.callback(hogs.enter_context(subprocess.Popen([sys.executable, "-c", HOG])).kill)
    turns = itertools.cycle([["--jobs", lanes] for lanes in args.lanes] or [[]])
    outcomes = Counter(pool.map(outcome, itertools.islice(turns, args.runs))).most_common()

usual = outcomes[0][0][1]
for (verdict, lines), count in outcomes:
    print(f"{count} of {args.runs}: {verdict}")
    firsts = [line for line in lines if "first seen" in line or " in " not in line]
    differences = [f"+ {line}" for line in lines - usual] + [f"- {line}" for line in usual - lines]
    for line in sorted(differences or firsts):
        print(f"  {line}")
