"""The same verdicts whatever stands between the service and PostgreSQL, and wherever it runs."""

import ipaddress
import os
import sys
import sysconfig
from pathlib import Path

import pytest

from endtoend.watching import GATE
from support.engine import PYTHON_IMAGE, docker, docker_prefix
from support.needs import needs_docker, needs_pgbouncer, needs_toxiproxy
from support.runs import FLAWED, ROOT, environment, flawed_config, run, run_flawed

CHECKOUT = ROOT / "examples" / "checkout" / "poolproof.toml"
PROVIDER = ["providers/pay/*/slow", "providers/pay/*/latency"]
BROAD = [
    "baseline/*", "exceptions/*", "connections/*/reset", "connections/*/terminated",
    "connections/*/lost-reply", "*/hang-up", "*/waiter",
]  # fmt: skip


def verdicts(ran):
    return ran.code, ran.kinds(), {case["id"]: case["verdict"] for case in ran.report["cases"]}


@needs_docker
@needs_toxiproxy
@pytest.mark.parametrize(
    ("bug", "only", "kinds"),
    [
        ("", [*PROVIDER, "exceptions/pay/*", "connections/pay/*/terminated"], set()),
        ("held-transaction", [*PROVIDER, "baseline/pay/*"], {"held-across-call"}),
    ],
    ids=["correct", "broken"],
)
def test_containers_give_the_verdicts_of_local_processes(tmp_path, bug, only, kinds):
    local = run(CHECKOUT, tmp_path / "local", "--jobs", "2", only=only, BUG=bug)
    boxed = run(
        CHECKOUT, tmp_path / "docker", "--jobs", "2", only=only, prefix=docker_prefix(), BUG=bug
    )
    assert local.report["stack"].startswith("local: ")
    assert boxed.report["stack"].startswith("docker: ")
    assert verdicts(boxed) == verdicts(local), boxed.output + local.output
    assert (boxed.code, boxed.kinds()) == (len(kinds), kinds), boxed.output
    assert "providers/pay/post-charges/latency" in boxed.cases("fail" if bug else "pass")


@needs_pgbouncer
@pytest.mark.parametrize(
    ("mode", "settings"),
    [
        ("session", {"traits": "prepares"}),
        ("transaction", {"traits": "prepares local-state", "env": {"STATEMENT_CACHE": "0"}}),
    ],
    ids=["session", "transaction"],
)
def test_a_correct_service_passes_behind_pgbouncer(watch, backend, mode, settings):
    ran = watch(backend).start(*BROAD, database={"pooler": mode}, **settings).finish()
    ran.assert_passed()
    assert len(ran.cases("pass")) > 30


@needs_pgbouncer
@pytest.mark.parametrize(
    ("settings", "summary"),
    [
        ({"traits": "prepares"}, "named prepared statements break under transaction pooling"),
        ({"flaw": "session-setting"}, "under transaction pooling, a request's settings"),
    ],
    ids=["prepared", "setting"],
)
def test_what_transaction_pooling_breaks(watch, backend, settings, summary):
    database = {"pooler": "transaction"}
    ran = watch(backend).start("baseline/write/*", database=database, **settings).finish()
    assert (ran.code, ran.kinds()) == (1, {"leaked-session-state"}), ran.output
    assert summary in ran.finding("leaked-session-state")["summary"]


def in_a_container(name, flaw=""):
    """On the engine's bridge, so the service shares neither loopback nor signals with the run."""
    subnet = docker("network", "inspect", "bridge", "-f", "{{(index .IPAM.Config 0).Subnet}}")
    gateway = str(ipaddress.ip_network(subnet.strip())[1])
    name += "-{{instance}}"
    passed = ["DATABASE_URL", "POOL_SIZE", "PROVIDER_URL", "FLAW", "HOST=0.0.0.0", "PORT=8000"]
    command = ["docker", "run", "--rm", "--name", name, "--publish", "127.0.0.1:{{port}}:8000"]
    command += [f"--env={variable}" for variable in [*passed, "PYTHONPATH=/packages"]]
    command += [f"--volume={sysconfig.get_path('platlib')}:/packages:ro"]
    command += [f"--volume={FLAWED}:/app:ro", PYTHON_IMAGE, "python", "/app/service.py"]
    service = {
        "command": command,
        "stop": ["docker", "kill", "--signal", "TERM", name],
        "kill": ["docker", "rm", "--force", name],
        "url": "http://localhost:{{port}}",
        "bind": gateway,
        "advertise": gateway,
    }
    return {"service": service, "flaw": flaw, "operations": ["write", "quote"]}


@pytest.fixture
def container():
    name = f"service-{os.urandom(6).hex()}"
    yield name
    assert name not in docker("ps", "--all", "--format", "{{.Names}}")


@needs_docker
def test_a_service_in_a_container_passes(watch, container):
    only = ["exceptions/*", "providers/*/slow", "kills/write/commit/*", "*/sigkill-after-effect"]
    ran = watch("docker").start(*only, **in_a_container(container)).finish()
    ran.assert_passed()
    assert {"kills/write/commit/sigkill", "kills/write/commit/sigterm"} <= set(ran.cases("pass"))
    assert "unclean-shutdown" not in ran.kinds("warning"), ran.output


@needs_docker
def test_a_kill_really_reaches_a_service_in_a_container(watch, container):
    orphans = "select id from parents except select parent from children"
    settings = in_a_container(container, "two-transactions")
    settings["invariant"] = [{"name": "every parent has a child", "sql": orphans}]
    ran = watch("docker").start("kills/write/insert-children/sigkill", **settings).finish()
    assert (ran.code, ran.kinds()) == (1, {"broken-invariant"}), ran.output


@needs_docker
def test_the_service_container_goes_when_the_run_is_killed(watch, container):
    watched = watch("docker").start(GATE, **in_a_container(container)).until_paused()
    assert container in docker("ps", "--format", "{{.Names}}")
    watched.process.kill()
    watched.finish()


def test_a_service_that_insists_on_tls(tmp_path):
    ran = run_flawed(tmp_path, *BROAD, env={"SSL": "require"})
    ran.assert_passed()
    assert len(ran.cases("pass")) > 30


def test_a_leak_is_seen_through_tls(tmp_path):
    case = "exceptions/write/insert-children/deadlock"
    ran = run_flawed(tmp_path, case, flaw="no-rollback", env={"SSL": "require"})
    assert (ran.code, ran.kinds()) == (1, {"leaked-transaction"}), ran.output


def test_without_toxiproxy_the_run_says_what_it_skipped(tmp_path):
    # poolproof also looks beside its Python, so that has to be somewhere else too.
    python = tmp_path / "venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    folders = environment()["PATH"].split(os.pathsep)
    path = os.pathsep.join(f for f in folders if not Path(f, "toxiproxy-server").exists())
    modules = os.pathsep.join([str(ROOT / "harness"), sysconfig.get_path("platlib")])
    ran = run(
        flawed_config(tmp_path, ["quote"]),
        tmp_path / "out",
        only=["providers/*/slow", "providers/*/latency"],
        prefix=["sh", "-c", 'shift; exec "$0" "$@"', python],
        PATH=path,
        PYTHONPATH=modules,
    )
    ran.assert_passed()
    assert "no Toxiproxy" in ran.report["stack"]
    assert ran.cases("pass") == ["providers/quote/get-rates/slow"]
    assert ran.cases("skipped") == ["providers/quote/get-rates/latency"]
    assert "providers/quote/get-rates/latency" in ran.output
    assert "put toxiproxy-server on PATH" in ran.output
