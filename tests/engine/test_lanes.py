"""Several copies of the service, and services that cannot be copied."""

import sys

import pytest

from poolproof.stack.ports import reserve_port
from support.runs import run_flawed

LEAKS = "exceptions/write/insert-*/*-timeout"
ONE_LEAK = "exceptions/write/insert-parents/statement-timeout"
QUICK = {"limits": {"release": "300ms"}, "flaw": "no-rollback"}


def serving_after(code):
    return [sys.executable, "-c", f"import os, sys\n{code}\nimport service"]


def test_the_same_findings_with_one_lane_or_several(tmp_path):
    one, four = (run_flawed(tmp_path, LEAKS, arguments=["--jobs", n], **QUICK) for n in "14")
    assert one.finding("leaked-transaction")["cases"] == four.finding("leaked-transaction")["cases"]


def test_a_copy_that_started_early_serves_the_confirmation(tmp_path):
    starts = tmp_path / "starts"
    command = serving_after(f"open({str(starts)!r}, 'a').write('x')")
    ran = run_flawed(tmp_path, ONE_LEAK, service={"command": command}, **QUICK)
    assert (ran.kinds(), starts.read_text()) == ({"leaked-transaction"}, "xx"), ran.output


def test_a_service_that_cannot_run_twice_is_still_judged(tmp_path):
    lock = f"os.open({str(tmp_path / 'lock')!r}, os.O_CREAT)"
    command = serving_after(f"import fcntl; fcntl.flock({lock}, fcntl.LOCK_EX | fcntl.LOCK_NB)")
    ran = run_flawed(tmp_path, ONE_LEAK, service={"command": command}, **QUICK)
    assert (ran.code, ran.kinds()) == (1, {"leaked-transaction"}), ran.output


def test_a_service_at_a_fixed_address_is_started_once(tmp_path):
    starts = tmp_path / "starts"
    with reserve_port() as port:
        code = f"open({str(starts)!r}, 'a').write('x'); os.environ['PORT'] = '{port}'"
        service = {"command": serving_after(code), "url": f"http://127.0.0.1:{port}"}
        run_flawed(tmp_path, LEAKS, service=service).assert_passed()
    assert starts.read_text() == "x"


@pytest.mark.parametrize(
    ("start", "verdict"),
    [("time.sleep(2.2)", "pass"), ("while time.process_time() < 2.2: pass", "skipped")],
)
def test_kills_are_spared_for_a_costly_start_and_not_for_a_delayed_one(tmp_path, start, verdict):
    case, command = "kills/write/insert-parents/sigkill", serving_after(f"import time\n{start}")
    ran = run_flawed(tmp_path, case, "baseline/-/*", service={"command": command, "jobs": 1})
    assert case in ran.cases(verdict), ran.output
