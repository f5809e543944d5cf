"""However a run ends, it leaves nothing behind. `finish` looks for processes, containers, files."""

import os
import signal

import pytest

from endtoend.watching import GATE, LINKED_GATE
from support.needs import needs_toxiproxy

pytestmark = needs_toxiproxy


@pytest.mark.parametrize(("flaw", "code"), [("", 0), ("session-setting", 1)])
def test_a_verdict(watch, backend, flaw, code):
    run = watch(backend).start(LINKED_GATE if code == 0 else "baseline/write/*", flaw=flaw)
    run.go_on()
    run.process.wait()
    assert run.remains() == []
    ran = run.finish()
    assert ran.code == code, ran.output


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_spares_the_earlier_report(watch, backend, name):
    run = watch(backend)
    run.out.mkdir()
    earlier = {run.out / file: f"the earlier {file}" for file in ("report.json", "junit.xml")}
    for path, text in earlier.items():
        path.write_text(text)
    run.start("baseline/-/*", LINKED_GATE, service={"jobs": 1}).until_paused()
    assert len(run.processes()) >= 3
    assert len(run.containers()) == (2 if backend == "docker" else 0)
    assert list(run.temp.iterdir())

    os.killpg(run.process.pid, signal.Signals[name])
    ran = run.finish("interrupted")
    assert {path: path.read_text() for path in earlier} == earlier
    if name != "SIGKILL":
        assert (ran.code, ran.report["verdict"]) == (130, "inconclusive"), ran.output
        assert "the run was interrupted" in ran.report["problems"]
        assert ran.cases("pass") == ["baseline/-/-/no-fault"]


def test_two_runs_at_once_do_not_meet(watch):
    survivor, victim = watch().start(GATE, "exceptions/*"), watch().start(GATE)
    survivor.until_paused()
    victim.until_paused().process.kill()
    victim.finish()
    survivor.go_on()
    survivor.finish().assert_passed()
