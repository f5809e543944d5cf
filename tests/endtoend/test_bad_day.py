"""The harness's own troubles get a clear message, and are never blamed on the service."""

import os
import re
import shlex
import signal
import socket
import sys
from pathlib import Path

import pytest

from endtoend.watching import GATE, LINKED_GATE
from support.engine import docker
from support.needs import needs, needs_docker, needs_pgbouncer, needs_toxiproxy

UNRULY = [sys.executable, str(Path(__file__).with_name("unruly.py"))]
STOPPED = "PostgreSQL (has stopped|stopped answering|did not answer)"  # by who notices first
ONE_LANE = {"jobs": 1}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount a small disk")


def assert_gave_up(ran, message):
    assert (ran.code, ran.report["verdict"]) == (3, "inconclusive"), ran.output
    assert re.search(message, ran.output), ran.output
    assert any(re.search(message, problem) for problem in ran.report["problems"])
    assert (ran.report["findings"], ran.cases("fail")) == ([], [])
    assert "\nfound " not in ran.output
    assert "baseline/-/-/no-fault" in ran.cases("pass")


@pytest.mark.parametrize(
    ("program", "fate", "message"),
    [
        ("postgres", "SIGKILL", STOPPED),
        ("postgres", "SIGSTOP", "PostgreSQL did not answer"),
        pytest.param("toxiproxy", "SIGKILL", "Toxiproxy has stopped", marks=needs_toxiproxy),
        pytest.param("toxiproxy", "SIGSTOP", "Toxiproxy did not answer", marks=needs_toxiproxy),
        pytest.param("pgbouncer", "SIGKILL", "PgBouncer has stopped", marks=needs_pgbouncer),
        pytest.param("pgbouncer", "SIGSTOP", "PgBouncer did not answer", marks=needs_pgbouncer),
    ],
)
def test_a_server_dies_or_hangs(watch, program, fate, message):
    gate = LINKED_GATE if program == "toxiproxy" else GATE
    database = {"pooler": "session"} if program == "pgbouncer" else {}
    run = watch().start("baseline/-/*", gate, service=ONE_LANE, database=database)
    run.until_paused().signal(signal.Signals[fate], program)
    run.go_on()
    assert_gave_up(run.finish(), message)


def test_a_case_that_would_wait_for_ever_is_ended_too(watch):
    run = watch().start("baseline/-/*", GATE, service=ONE_LANE)
    run.until_paused().signal(signal.SIGKILL, "postgres")
    assert_gave_up(run.finish(), STOPPED)


@needs_docker
def test_the_postgres_container_is_killed(watch):
    run = watch("docker").start("baseline/-/*", GATE, service=ONE_LANE).until_paused()
    docker("kill", *run.containers())
    run.go_on()
    assert_gave_up(run.finish(), STOPPED)


def on_a_small_disk(run, size, place):
    mount = f"mount -t tmpfs -o size={size},mode=755 tmpfs {shlex.quote(str(place))}"
    run.prefix = ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    return run


@needs_root
@needs("unshare")
def test_the_disk_is_too_small_to_start(watch):
    run = watch()
    ran = on_a_small_disk(run, "4m", run.temp).start(GATE).finish()
    assert ran.code == 3, ran.output
    assert "No space left on device" in ran.output


@needs_root
@needs("unshare")
def test_the_disk_fills_up(watch):
    run = watch()
    on_a_small_disk(run, "128m", run.temp).start("baseline/-/*", GATE, service=ONE_LANE)
    disk = Path(f"/proc/{run.until_paused().process.pid}/root{run.temp}")
    assert disk.stat().st_dev != run.temp.stat().st_dev
    room = os.statvfs(disk)
    (disk / "ballast").write_bytes(bytes(room.f_bavail * room.f_frsize - 65_536))
    assert_gave_up(run.finish(), "is full")


def test_the_port_is_taken(watch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        service = {"url": f"http://127.0.0.1:{port}"}
        ran = watch().start(GATE, env={"PORT": str(port)}, service=service).finish()
    assert ran.code == 2, ran.output
    assert "address already in use" in ran.output


@pytest.mark.parametrize("habit", ["forks", "floods"])
def test_an_unruly_service_is_still_judged(watch, habit):
    only = ["exceptions/*/deadlock", "kills/write/commit/sigkill"]
    ran = watch().start(*only, service={"command": [*UNRULY, habit]}).finish()
    ran.assert_passed()
    assert len(ran.cases("pass")) >= 3


@needs_toxiproxy
def test_a_slow_link_delays_the_calls_that_follow_the_reply(watch):
    case = "providers/write/get-rates-5/latency"
    ran = watch().start(case, service={"command": [*UNRULY, "lingers"]}).finish()
    assert (ran.code, ran.cases("pass")) == (0, [case]), ran.output


def test_port_can_be_taken_out_of_the_environment(watch):
    env, service = {"PORT": "", "LISTEN_ON": "{{port}}"}, {"command": [*UNRULY, "wants-no-port"]}
    watch().start("baseline/-/*", env=env, service=service).finish().assert_passed()


def test_a_service_that_goes_to_the_background_is_told_not_to(watch):
    ran = watch().start(GATE, service={"command": [*UNRULY, "daemonises"]}).finish()
    assert ran.code == 2, ran.output
    assert "foreground" in ran.output


def test_a_reply_without_end(watch):
    settings = {"service": {"command": [*UNRULY, "rambles"]}, "limits": {"request": "1s"}}
    ran = watch().start("baseline/*", **settings).finish()
    assert ran.code == 2, ran.output
    assert "POST /write" in ran.output
    assert "never ended" in ran.output
