"""Run one config many times, and count the different outcomes. One outcome is the aim."""

import argparse
import contextlib
import os
import subprocess
import sys
from collections import Counter

from timed_run import CHECKOUT, timed_run

# A hog ends by itself if this script is killed.
HOG = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"

parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to poolproof run.")
parser.add_argument("--config", default=CHECKOUT)
parser.add_argument("--runs", type=int, default=20)
parser.add_argument("--hog", action="store_true", help="keep every core busy meanwhile")
parser.add_argument("--lanes", nargs="*", default=[], help="values of --jobs to take in turn")
args, rest = parser.parse_known_args()

outcomes = Counter()
with contextlib.ExitStack() as hogs:
    for _ in range((os.cpu_count() or 1) if args.hog else 0):
        hogs.callback(hogs.enter_context(subprocess.Popen([sys.executable, "-c", HOG])).kill)
    for number in range(args.runs):
        jobs = ["--jobs", args.lanes[number % len(args.lanes)]] if args.lanes else []
        report = timed_run(args.config, *jobs, *rest).report
        findings = [(f["kind"], f["severity"], *f["cases"]) for f in report["findings"]]
        doubts = [(c["id"], c["reason"]) for c in report["cases"] if c["verdict"] == "inconclusive"]
        outcomes[report["verdict"], *findings, *doubts] += 1
for (verdict, *details), count in outcomes.most_common():
    print(f"{count} of {args.runs}: {verdict}", *(f"\n  {detail[:4]}" for detail in details))
