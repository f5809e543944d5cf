"""What the smaller commands and the pytest plugin cost, beside an anchor from the same run."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from poolproof.history.findings import finding
from poolproof.history.result import CaseResult, Result
from poolproof.report.files import write_reports

EXAMPLES = Path(__file__).parents[1] / "examples"
POOLPROOF = [sys.executable, "-m", "poolproof"]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
SELECTION = "exceptions/create-order/"
LARGE = 10_000
ENV = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def timed(folder: Path, rounds: int, *commands: list[str], code: int = 0) -> list[float]:
    """Each command's median. They take turns, so that a busy moment falls on all alike."""
    seconds: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for times, command in zip(seconds, commands, strict=True):
            began = time.monotonic()
            done = subprocess.run(command, cwd=folder, env=ENV, capture_output=True, text=True)
            times.append(time.monotonic() - began)
            if done.returncode != code:
                raise RuntimeError(f"{command}: {done.stdout}{done.stderr}")
    return [median(times) for times in seconds]


def saved_run(out: Path, count: int) -> list[str]:
    """Save a run in which one case in fifty fails. Return the command that renders it again."""
    ids = [f"exceptions/op-{n // 200}/step-{n // 10 % 20}/fault-{n % 10}" for n in range(count)]
    result = Result(cases=[CaseResult(name, "pass", 0.01) for name in ids])
    for case in result.cases[::50]:
        found = finding("leaked-transaction", "a transaction outlives its request", "evidence")
        case.verdict, found.cases, found.operation = "fail", [case.id], case.id.split("/")[1]
        result.findings.append(found)
    write_reports(result, out)
    return [*POOLPROOF, "report", str(out), "--out", f"{out}-again"]


def beside(seconds: float, anchor: float, name: str) -> str:
    return f"{seconds:.2f} s, {seconds / anchor:.2f}x {name} ({anchor:.2f} s)"


def measure() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        init, start = timed(
            EXAMPLES / "fastapi", 5, [*POOLPROOF, "init", "--print"], [*PYTEST, "--help"]
        )
        reports = saved_run(folder / "small", 100), saved_run(folder / "large", LARGE)
        small, large = timed(folder, 3, *reports, code=1)
        (folder / "test_plain.py").write_text("def test_plain(): pass\n")
        unused, without = timed(folder, 21, PYTEST, [*PYTEST, "-p", "no:poolproof"])
        run, plan, plugin = timed(
            shutil.copytree(EXAMPLES / "checkout", folder / "checkout"),
            3,
            [*POOLPROOF, "run", "--only", f"{SELECTION}*", "--jobs", "2"],
            [*POOLPROOF, "plan", "--only", f"{SELECTION}*"],
            [*PYTEST, "poolproof.toml", "-k", SELECTION, "--poolproof-jobs", "2"],
        )
    return {
        "init, on the FastAPI example": beside(init, start, "pytest --help"),
        "report, 100 cases": beside(small, start, "pytest --help"),
        f"report, {LARGE:,} cases": beside(large, small, "100 cases"),
        f"plan, {SELECTION}*": beside(plan, run, "run"),
        f"pytest, {SELECTION}*": beside(plugin, run, "run"),
        "pytest, with the plugin unused": beside(unused, without, "without it"),
    }


if __name__ == "__main__":
    for label, figure in measure().items():
        print(f"{label}: {figure}")
