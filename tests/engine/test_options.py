"""Choosing cases, and deciding what fails a run."""

import datetime
import shlex
import subprocess
import sys

from support.runs import environment, flawed_config, run, run_flawed

LEAKS = "exceptions/write/insert-*/*-timeout"
FIRST_LEAK = "exceptions/write/insert-parents/statement-timeout"
QUICK = {"limits": {"release": "300ms"}, "flaw": "no-rollback"}
ACCEPT = {"kind": "leaked-transaction", "cases": "exceptions/*", "reason": "being fixed"}


def test_a_cause_is_reported_once_and_its_replay_command_reproduces_it(tmp_path):
    ran = run_flawed(tmp_path, LEAKS, **QUICK)
    [found] = [f for f in ran.report["findings"] if f["severity"] == "error"]
    assert found["cases"][0] == FIRST_LEAK
    assert len(found["cases"]) == len(ran.cases("fail")) == 4
    assert found["statement"] == "insert into parents default values"
    assert "idle in transaction (aborted)" in found["evidence"][0]
    assert any("QueryCanceledError" in line for line in found["log"])
    assert {"request", "connection", "transaction", "fault"} <= {
        s["lane"] for s in found["timeline"]
    }
    again = subprocess.run(shlex.split(found["replay"]), cwd=tmp_path, env=environment())
    assert again.returncode == 1


def test_an_accepted_finding_is_shown_and_passes(tmp_path):
    stale = {**ACCEPT, "kind": "crash"}
    ran = run_flawed(tmp_path, FIRST_LEAK, accept=[ACCEPT, stale], **QUICK)
    ran.assert_passed()
    assert ran.finding("leaked-transaction")["accepted"] == "being fixed"
    assert "[[accept]] for crash in exceptions/* no longer matches" in ran.output


def test_an_acceptance_expires(tmp_path):
    expired = {**ACCEPT, "until": datetime.date(2020, 1, 1)}
    ran = run_flawed(tmp_path, FIRST_LEAK, accept=[expired], **QUICK)
    assert ran.code == 1
    assert "expired on 2020-01-01" in ran.output


def test_warnings_can_fail_a_run_or_be_turned_off(tmp_path):
    case, flaw = "exceptions/write/insert-audits/lock-timeout", "swallows-side-write"
    strict = run_flawed(tmp_path, case, flaw=flaw, arguments=["--fail-on", "warning"])
    assert "swallowed-error" in strict.kinds()
    assert "--fail-on warning" in strict.finding("swallowed-error")["replay"]
    assert run_flawed(tmp_path, case, flaw=flaw, severity={"swallowed-error": "error"}).code == 1
    off = run_flawed(tmp_path, case, flaw=flaw, severity={"swallowed-error": "off"})
    assert "swallowed-error" not in off.output


def test_fail_fast_stops_and_says_what_it_left(tmp_path):
    ran = run_flawed(tmp_path, "exceptions/*", arguments=["--fail-fast", "--jobs", "1"], **QUICK)
    assert (ran.code, len(ran.cases("fail"))) == (1, 1)
    assert ran.cases("skipped")


def test_a_spent_budget_is_no_pass(tmp_path):
    ran = run_flawed(tmp_path, arguments=["--budget", "1ms"])
    assert ran.code == 3
    assert "the time budget ran out, leaving out" in ran.output


def test_shards_share_out_the_plan(tmp_path):
    config = flawed_config(tmp_path, skip=["*/read-only"])
    command = [sys.executable, "-m", "poolproof", "plan", str(config)]
    plan = subprocess.check_output(command, env=environment(), text=True).splitlines()
    assert not [line for line in plan if line.endswith("/read-only")]
    certain = {line for line in plan if line.startswith("exceptions/") and "\t" not in line}
    whole, *parts = (
        run(config, tmp_path / str(n), *shard, "--skip", "[!e]*").cases("pass")
        for n, shard in enumerate([(), ("--shard", "1/2"), ("--shard", "2/2")])
    )
    assert certain < set(whole) <= {line.split("\t")[0] for line in plan}
    assert all(parts)
    assert sorted(parts[0] + parts[1]) == sorted(whole)


def test_an_operation_that_does_damage_by_itself_is_not_faulted(tmp_path):
    ran = run_flawed(tmp_path, "baseline/*", "exceptions/*", flaw="pool-per-request")
    assert ran.cases("fail") == ["baseline/write/-/no-fault"]
    assert "write does damage with no fault" in ran.output


def test_the_service_inherits_no_secret_unless_asked(tmp_path):
    program = "import os, sys; sys.exit(' '.join(sorted(os.environ)) + ' ' + os.environ['PGHOST'])"
    service = {"command": [sys.executable, "-c", program], "inherit": ["APP_*", "PG*"]}
    config = flawed_config(tmp_path, service=service)
    ran = run(config, tmp_path / "out", APP_MODE="x", CLOUD_KEY="y", PGHOST="elsewhere")
    assert "APP_MODE" in ran.output
    assert "CLOUD_KEY" not in ran.output
    assert "elsewhere" not in ran.output
