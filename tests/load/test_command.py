"""The load scenario and `poolproof load`, as a user runs them."""

import subprocess
import sys

import pytest

from poolproof.cli import main
from poolproof.stack.ports import reserve_port
from support.loads import checkout_config, run_load
from support.needs import needs_toxiproxy
from support.runs import environment, run

# Wide enough that a busy machine cannot reach it.
LIMITS = {"pool_wait": "400ms", "reconnect": "5s"}
BRIEF = ("--phase", "700ms")


def test_a_held_transaction_makes_the_bystander_wait(tmp_path):
    config = checkout_config(tmp_path, "held-transaction")
    ran = run(config, tmp_path / "out", only=["load/*"])
    assert (ran.code, ran.kinds()) == (1, {"pool-wait"}), ran.output
    assert ran.finding("pool-wait")["operation"] == "pay"
    times = ran.report["measures"]["load.slow-provider"][1]["times"]
    assert times["pay"]["provider"] > times["pay"]["queries"]


def test_the_correct_service_passes_and_its_metrics_join_the_timeline(tmp_path):
    load = {"metric_names": {"active": "db_pool_in_use", "pending": "db_pool_waiting"}}
    config = checkout_config(tmp_path, load=load, limits=LIMITS)
    ran = run(config, tmp_path / "out", only=["load/*"])
    ran.assert_passed()
    assert ran.cases("pass") == ["load/-/-/slow-provider"]
    assert {"pool active", "pool pending", "locks held"} <= ran.report["charts"][1]["series"].keys()


@needs_toxiproxy
def test_the_correct_service_recovers_from_each_kind_of_fault(tmp_path):
    faults = "provider-reset,database-partition,spike,failing-share,kill"
    # The default rates fill three fifths of the pool: too much if other tests then slow it down.
    config = checkout_config(tmp_path, limits=LIMITS, load={"bystander_rate": 6})
    ran = run_load(config, "--faults", faults, *BRIEF)
    ran.assert_passed()
    for name in ("provider-reset", "database-partition", "failing-share", "kill"):
        assert ran.report["measures"][f"load.{name}"][1]["operations_failed"], name
    control, spike, _ = ran.report["measures"]["load.spike"]
    assert spike["rate"] > 2 * control["rate"]


@needs_toxiproxy
def test_ledger_and_database_must_agree_at_the_end(tmp_path):
    config = checkout_config(tmp_path, "no-reconciler", limits=LIMITS, recovery={"within": "300ms"})
    ran = run_load(config, "--faults", "provider-reset", *BRIEF)
    assert "not-reconciled" in ran.kinds(), ran.output
    assert ran.finding("not-reconciled")["replay"].startswith(f"poolproof load {config} --faults")


@needs_toxiproxy
def test_the_size_that_is_enough_must_fit_on_the_server(tmp_path):
    load = {"database_latency": "20ms", "rate": 20, "bystander_rate": 5, "max_connections": 50}
    config = checkout_config(
        tmp_path, operations=["create-order"], load=load, service={"instances": 10}
    )
    ran = run_load(config, "--pool-sizes", "1,10", "--phase", "1s")
    assert ran.report["measures"]["load.pool_size"] == 10, ran.output
    assert ran.kinds() == {"server-connections-exhausted"}


@pytest.mark.parametrize(
    ("bug", "why"), [("held-transaction", "held"), ("skipped-rollback", "leak")]
)
def test_no_size_is_enough(tmp_path, bug, why):
    config = checkout_config(tmp_path, bug, limits={"reconnect": "1s", "release": "300ms"})
    ran = run_load(config, "--pool-sizes", "10", *BRIEF)
    assert (ran.code, ran.report["measures"]["load.pool_size"]) == (1, None), ran.output
    assert any("No pool size" in note and why in note for note in ran.report["notes"])


def test_the_search_ends_near_the_ceiling(tmp_path):
    load = {"provider_latency": "100ms", "bystander_rate": 20}
    config = checkout_config(tmp_path, "held-transaction", ["pay"], load=load, limits=LIMITS)
    ran = run_load(config, "--search", "--phase", "1s")
    ran.assert_passed()
    found = ran.report["measures"]["load.search"]
    # A pool of one, held for at least 100 ms, cannot serve more than ten a second.
    assert 0 < found["predicted_ceiling"] <= 10
    assert 0 < found["measured_ceiling"] <= 11
    assert 0 < found["highest_rate"] < 20


def test_a_locustfile_that_sends_nothing_is_no_pass(tmp_path):
    (tmp_path / "idle.py").write_text(
        "from locust import User, constant, task\n"
        "class Idle(User):\n    wait_time = constant(0.1)\n    tasks = [lambda user: None]\n"
    )
    ran = run_load(
        checkout_config(tmp_path), "--soak", "300ms", "--locustfile", tmp_path / "idle.py"
    )
    assert (ran.code, "no operation was sent" in ran.output) == (3, True), ran.output


def test_a_broken_locustfile_is_named(tmp_path):
    (tmp_path / "broken.py").write_text("import no_such_module\n")
    ran = run_load(checkout_config(tmp_path, load={"locustfile": "broken.py"}), "--soak", "1s")
    assert (ran.code, "No module named 'no_such_module'" in ran.output) == (3, True), ran.output


def test_a_worker_started_by_hand_runs_the_locustfile(tmp_path):
    (tmp_path / "own.py").write_text(
        "from locust import FastHttpUser, constant, task\n"
        "class Shopper(FastHttpUser):\n    wait_time = constant(0.05)\n"
        "    @task\n    def look(self): self.client.get('/products/2')\n"
    )
    with reserve_port() as port:
        own, address = ["--locustfile", tmp_path / "own.py"], f"127.0.0.1:{port}"
        command = [sys.executable, "-m", "poolproof", "load", "--worker", address, *own]
        with subprocess.Popen(command, env=environment()) as worker:
            try:
                remote = ["--remote-workers", "1", "--bind", address, "--users", "2"]
                config = checkout_config(tmp_path, limits=LIMITS)
                ran = run_load(config, "--soak", "1s", *own, *remote)
            finally:
                worker.kill()
    ran.assert_passed()
    assert ran.report["measures"]["load.soak.requests"]["GET /products/2"] > 0


@pytest.mark.parametrize(
    ("load", "flags", "said"),
    [
        ({"weights": {"pya": 1}}, [], 'load.weights.pya: no such operation; did you mean "pay"'),
        ({"weights": {"pay": 0}}, [], "every weight is zero"),
        ({"locustfile": "absent.py"}, [], "there is no file"),
        ({"rate": 0}, [], "load.rate"),
        ({}, ["--faults", "spke"], 'did you mean "spike"'),
        ({}, ["--soak", "10"], "is not a positive duration"),
        ({}, ["--pool-sizes", "1,many"], "pool_sizes[2]"),
        ({}, ["--pool-size", "0"], "pool_size"),
        ({}, ["--remote-workers", "1"], "need a host and a port"),
        ({}, ["--worker", "nowhere"], "is not a host and a port"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tmp_path, capsys, load, flags, said):
    assert main(["load", str(checkout_config(tmp_path, load=load)), *flags]) == 2
    assert said in capsys.readouterr().err
