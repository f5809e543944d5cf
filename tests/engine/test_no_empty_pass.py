"""A run that tested nothing never exits 0, and says why."""

import sys

import pytest

from support.runs import run_flawed

HEADER = "from poolproof.api import *\n"


def with_script(folder, body, *only, **settings):
    (folder / "mine.py").write_text(HEADER + body)
    return run_flawed(folder, *only, scenarios=["mine.py"], **settings)


def assert_refused(ran, *words):
    assert (ran.code, ran.report) == (2, None), ran.output
    assert "Traceback (most" not in ran.output.split("The end of its log")[0]
    for word in words:
        assert word in ran.output


def test_a_bystander_that_runs_no_sql(tmp_path):
    ran = run_flawed(tmp_path, bystander="GET /health", traits="poller")
    assert_refused(ran, "The bystander (GET /health) runs")


def test_a_service_that_bypasses_the_tap(tmp_path):
    ran = run_flawed(tmp_path, traits="ignores-the-database")
    assert_refused(ran, "some other database")


def test_an_operation_with_no_step(tmp_path):
    ran = run_flawed(tmp_path, operation=[{"name": "idle", "request": "GET /health"}])
    assert_refused(ran, '"idle"', "nothing to break")


def test_an_operation_that_fails_by_itself(tmp_path):
    ran = run_flawed(tmp_path, operation=[{"name": "gone", "request": "GET /gone"}])
    assert_refused(ran, '"gone"', "got status 404")


def test_a_provider_call_with_no_route(tmp_path):
    ran = run_flawed(tmp_path, operations=["quote"], providers={"outside": {"routes": []}})
    assert_refused(ran, "no route of providers.outside matches GET /rates")


def test_a_selection_that_matches_nothing(tmp_path):
    ran = run_flawed(tmp_path, "exceptions/write/insert-parent/deadlock")
    assert_refused(ran, "matches no case", "exceptions/write/insert-parents/deadlock")


def test_skipping_everything(tmp_path):
    assert_refused(run_flawed(tmp_path, arguments=["--skip", "*"]), "nothing to run")


def test_a_service_that_does_not_start_shows_its_log_without_the_password(tmp_path):
    program = "import os, sys; sys.exit('cannot reach ' + os.environ['DATABASE_URL'])"
    ran = run_flawed(tmp_path, service={"command": [sys.executable, "-c", program]})
    assert_refused(ran, "exited with code 1", "cannot reach postgresql://service:[redacted]@")


def test_a_service_that_never_listens(tmp_path):
    command = [sys.executable, "-c", "import signal; signal.pause()"]
    ran = run_flawed(tmp_path, service={"command": command}, limits={"startup": "300ms"})
    assert_refused(ran, "Nothing answered", "limits.startup")


def test_an_invariant_that_is_not_sql(tmp_path):
    ran = run_flawed(tmp_path, invariant=[{"name": "x", "sql": "select from nowhere"}])
    assert_refused(ran, "invariant[1].sql", '"nowhere" does not exist')


def test_a_bystander_that_breaks_for_its_own_reasons_is_no_finding(tmp_path):
    ran = run_flawed(tmp_path, "baseline/write/*", flaw="breaks-after-writes")
    assert (ran.code, ran.kinds()) == (3, set()), ran.output
    assert "not for want of a connection" in ran.output


@pytest.mark.parametrize(
    ("kind", "experiment", "reason"),
    [
        ("write", "trial.send()", "the fault never fired"),
        ("write", "trial.step.address = 'nowhere'; await trial.hold()", "did not reach"),
        ("ping", "trial.step.address = 'nowhere'; await trial.hold()", "no fault ever fired in"),
        ("write", "1 / 0", "mine.py:5: ZeroDivisionError"),
    ],
)
def test_a_fault_that_does_not_fire_is_inconclusive(tmp_path, kind, experiment, reason):
    script = (
        "def cases(plan):\n"
        f"    yield Case(next(s for s in plan.steps if s.kind == '{kind}'), 'dud', dud)\n"
        f"async def dud(trial):\n    {experiment}\n"
    )
    ran = with_script(tmp_path, script, "mine/*")
    assert (ran.code, ran.report["verdict"]) == (3, "inconclusive")
    assert reason in ran.output


def test_beside_a_poller_a_missing_step_is_skipped_but_an_untested_operation_is_no_pass(tmp_path):
    script = (
        "def cases(plan):\n    yield Case(next(plan.steps), 'dud', dud)\n"
        "async def dud(trial):\n    trial.step.address = 'nowhere'; await trial.hold()\n"
    )
    ran = with_script(tmp_path, script, "mine/*", "baseline/*", traits="poller")
    assert (ran.code, len(ran.cases("skipped"))) == (3, 1), ran.output
    assert "no fault ever fired in write" in ran.output


def test_a_finding_that_does_not_come_again_is_inconclusive(tmp_path):
    script = (
        "once = [finding('crash', 'just the once')]\n"
        "def cases(plan):\n    yield Case(None, NO_FAULT, fluke)\n"
        "async def fluke(trial):\n    while once:\n        trial.report(once.pop())\n"
    )
    ran = with_script(tmp_path, script, "mine/*")
    assert (ran.code, ran.report["findings"]) == (3, [])
    assert "did not come again" in ran.output


def test_a_dropped_request_that_does_not_come_again_is_no_warning(tmp_path):
    script = (
        "once = [finding('unclean-shutdown', 'just the once', severity='warning')]\n"
        "def cases(plan):\n    yield Case(None, NO_FAULT, fluke)\n"
        "async def fluke(trial):\n    while once:\n        trial.report(once.pop())\n"
    )
    ran = with_script(tmp_path, script, "mine/*")
    ran.assert_passed()
    assert not ran.report["findings"]


def test_a_script_with_a_mistake(tmp_path):
    assert_refused(with_script(tmp_path, "cases = nonsense"), "mine.py:2: NameError")
