"""One `poolproof run`, timed from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).parents[1] / "examples" / "checkout"


class Refused(Exception):
    """The run ended with no report."""


@dataclass
class Timed:
    report: dict
    seconds: float
    planned_at: float  # when the first case could start
    last_case_at: float
    peak_megabytes: float  # of the harness alone

    @property
    def cases(self):
        return sum(case["verdict"] != "skipped" for case in self.report["cases"])


def timed_run(config, *arguments, **env):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as out:
        began, peak = time.monotonic(), 0
        child = psutil.Popen(
            [sys.executable, "-m", "poolproof", "run", str(config), "--out", out, *arguments],
            env={**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "", **env},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        said = "".join(takewhile(lambda line: not line.startswith("about "), child.stderr))
        planned = time.monotonic() - began
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
        seconds = time.monotonic() - began
        if not (saved := Path(out, "report.json")).exists():
            raise Refused(said + child.stderr.read())
        report = json.loads(saved.read_text())
    working = report["seconds"] - report["measures"]["seconds_to_first_case"]
    return Timed(report, seconds, planned, planned + working, peak / 1e6)
