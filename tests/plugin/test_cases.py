"""A config as tests."""

import json

import pytest

from poolproof.history.findings import finding
from poolproof.history.result import CaseResult, Result
from poolproof.pytest_plugin import PoolproofWarning
from poolproof.pytest_plugin.cases import Judged
from support.runs import flawed_config
from support.user_pytest import run_pytest

LEAKS = "exceptions/write/insert-children/lock-timeout"
MOOT = "own/-/-/moot"
FINE = "baseline/write/-/no-fault"
OWN = """
from poolproof.api import Case, Skipped

def cases(plan):
    with open(plan.config.folder / "plans", "a") as plans:
        print("planned", file=plans)
    yield Case(None, "never-fires", nothing)
    yield Case(None, "moot", moot)

async def moot(trial):
    raise Skipped

async def nothing(trial):
    pass
"""
ALONE = """
import psutil

def test_nothing_else_runs():
    assert not psutil.Process().children()
"""


def test_workers_share_one_plan_and_one_run_and_each_case_gets_its_own_verdict(tmp_path):
    folder = tmp_path / "my sérvice"
    folder.mkdir()
    (folder / "own.py").write_text(OWN)
    flawed_config(folder, flaw="no-rollback", scenarios=["own.py"])
    selection = f"({LEAKS} and not +) or {FINE} or own/"
    options = ["--poolproof-jobs=2", "--poolproof-out=out"]
    ran = run_pytest(folder, "poolproof.toml", "-n2", "-k", selection, *options)
    assert ran.outcomes == {
        LEAKS: "failed",
        MOOT: "skipped",
        FINE: "passed",
        "own/-/-/never-fires": "failed",
    }, ran.output
    assert ran.code == 1
    assert "leaked-transaction" in ran.texts[LEAKS]
    assert f"replay: poolproof run poolproof.toml --only {LEAKS}" in ran.texts[LEAKS]
    assert "inconclusive: the fault never fired" in ran.texts["own/-/-/never-fires"]
    assert (folder / "plans").read_text().split() == ["planned"] * 2  # to collect, and to run
    report = json.loads((folder / "out" / "report.json").read_text())
    seconds = {case["id"]: case["seconds"] for case in report["cases"]}
    assert seconds.keys() == ran.outcomes.keys() - {MOOT}
    assert ran.seconds[LEAKS] >= seconds[LEAKS] - 0.001  # a test's time is its case's


@pytest.mark.parametrize(("first", "starts"), [([], 1), (["test_plain.py"], 2)])
def test_the_service_that_was_recorded_is_kept_only_if_its_cases_come_next(tmp_path, first, starts):
    flawed_config(tmp_path, service={"prepare": [f"sh -c 'echo >> \"$0\"' '{tmp_path}/starts'"]})
    (tmp_path / "test_plain.py").write_text(ALONE)
    ran = run_pytest(tmp_path, *first, f"poolproof.toml::{FINE}")
    assert (ran.code, ran.outcomes[FINE]) == (0, "passed"), ran.output
    assert len((tmp_path / "starts").read_text()) == starts


def test_a_service_that_does_not_start_is_a_collection_error_with_no_secret(tmp_path):
    command = ["sh", "-c", "echo trying {{env.OUR_KEY}}; exit 7"]
    flawed_config(tmp_path, service={"command": command})
    (tmp_path / "pytest.ini").write_text("[pytest]\ntestpaths = poolproof.toml\n")
    ran = run_pytest(tmp_path, OUR_KEY="correct-horse-battery")
    assert ran.code == pytest.ExitCode.INTERRUPTED
    assert "The service exited with code 7" in ran.output
    assert "trying [redacted]" in ran.output
    assert "correct-horse" not in ran.output and "Traceback" not in ran.output


def outcome(result, name, selected=("a", "b"), planned=("a", "b")):
    try:
        Judged(result, list(selected), set(planned)).conclude(name)
    except pytest.fail.Exception as error:
        return f"failed: {error}"
    except pytest.skip.Exception:
        return "skipped"
    return "passed"


def passing(*names, **rest):
    return Result(cases=[CaseResult(name, "pass") for name in names], **rest)


def test_a_case_that_was_not_run_is_skipped_only_if_the_engine_found_it_moot():
    assert outcome(passing("b"), "a") == "skipped"
    assert "no longer makes this step" in outcome(passing("b"), "a", planned=["b"])
    assert "PostgreSQL died" in outcome(passing("b", problems=["PostgreSQL died"]), "a")


def test_a_selection_in_which_nothing_ran_is_no_pass():
    assert outcome(passing("a", "b"), "b") == "passed"
    assert "no case ran" in outcome(passing(), "b")


def test_what_belongs_to_no_test_fails_the_last_one():
    stray = finding("crash", "it died")
    for result in passing("a", "b", findings=[stray]), passing("a", "b", problems=["it died"]):
        assert outcome(result, "a") == "passed"
        assert "it died" in outcome(result, "b")


def test_a_warning_is_shown_and_fails_nothing():
    found = finding("retry-storm", "no \x1b]0;back-off")
    found.cases = ["a"]
    with pytest.warns(PoolproofWarning, match=r"retry-storm: no \\x1b"):
        assert outcome(passing("a", "b", findings=[found]), "a") == "passed"


def test_a_project_that_makes_warnings_errors_passes(tmp_path):
    flawed_config(tmp_path)
    options = ["-W", "error", "-p", "no:asyncio", "-k", f"{FINE} or load/"]
    ran = run_pytest(tmp_path, "poolproof.toml", *options)
    assert ran.outcomes == {FINE: "passed", "load/-/-/no-fault": "passed"}, ran.output
    assert ran.code == 0, ran.output
