"""Real Locust processes against the checkout example, compared with what it counted itself."""

import os
import signal
from collections import Counter

import pytest

from poolproof.load.experiments import inflict
from poolproof.load.protocol import BYSTANDER
from poolproof.load.traffic import open_traffic
from poolproof.metrics import read_counter
from support.loads import ask_service, checkout_config, run_experiment

CLOSED_LOOP = """
from locust import HttpUser, task

class Shopper(HttpUser):
    @task
    def look(self):
        self.client.get("/products/2?token=hunter2")
"""
SLOW_WORKER = """
import gevent
from locust import HttpUser, events, task
from locust.runners import WorkerRunner

def connect_and_lose_the_processor(runner, connect=WorkerRunner.connect_to_master):
    connect(runner)
    gevent.sleep(0.5)

WorkerRunner.connect_to_master = connect_and_lose_the_processor

@events.init.add_listener
def prepare(runner, **_):
    gevent.sleep(1 if isinstance(runner, WorkerRunner) else 0)
    Shopper.product = 2

class Shopper(HttpUser):
    product = "unprepared"

    @task
    def look(self):
        self.client.get(f"/products/{self.product}")
"""


async def answered(trial):
    return read_counter(await ask_service(trial, "/metrics"), "http_requests_total")


async def assert_runs(config, experiment):
    result = await run_experiment(config, experiment)
    assert result.verdict == "pass", (result.cases, result.findings, result.problems)
    return result


async def test_a_master_and_two_workers_count_what_the_service_counted(tmp_path):
    async def experiment(trial):
        async with open_traffic(trial, short=True) as traffic:
            before = await answered(trial)
            phase = traffic.begin("steady")
            await traffic.until(lambda: phase.completed > 60, 60)
            await traffic.rest()
            await traffic.finish()
            sent = Counter({name: r.latency.count for name, r in phase.requests.items()})
            assert len(traffic.generator.nodes) == 3
            assert sent["pay"] == phase.requests["pay/before"].succeeded > 0
            assert sent.total() == await answered(trial) - before - 1  # the first scrape

    await assert_runs(checkout_config(tmp_path, load={"workers": 2, "rate": 40}), experiment)


async def test_a_worker_gets_no_work_until_it_is_set_up(tmp_path):
    async def experiment(trial):
        async with open_traffic(trial) as traffic:
            phase = traffic.begin("steady")
            assert await traffic.until(lambda: "GET /products/2" in phase.requests, 60)
            await traffic.rest()
            assert "GET /products/unprepared" not in phase.requests

    (tmp_path / "locustfile.py").write_text(SLOW_WORKER)
    load = {"locustfile": "locustfile.py", "users": 1, "workers": 1}
    await assert_runs(checkout_config(tmp_path, load=load), experiment)


@pytest.mark.parametrize(
    ("how", "said"), [(signal.SIGKILL, "worker 1 was lost"), (signal.SIGSTOP, "heartbeat stopped")]
)
async def test_a_lost_worker_is_reported(tmp_path, how, said):
    async def experiment(trial):
        async with open_traffic(trial) as traffic:
            traffic.begin("steady")
            os.kill(traffic.generator.processes[1].pid, how)
            await traffic.run(60)

    result = await run_experiment(checkout_config(tmp_path, load={"workers": 1}), experiment)
    assert result.verdict == "inconclusive"
    assert said in result.cases[0].reason


async def test_a_frozen_service_shows_in_the_tail_where_a_closed_loop_hides_it(tmp_path):
    async def experiment(trial):
        async with open_traffic(trial) as traffic:
            phase = await inflict(traffic, "freeze", 0)
            closed = phase.requests["GET /products/2"].latency
            await traffic.until(lambda: closed.count > 200, 60)
            await traffic.rest()
            assert phase.requests[BYSTANDER].latency.percentile(99) > 1.5
            assert closed.percentile(99) < 1.5 < closed.percentile(100)

    (tmp_path / "locustfile.py").write_text(CLOSED_LOOP)
    load = {"locustfile": "locustfile.py", "users": 1, "bystander_rate": 20}
    await assert_runs(checkout_config(tmp_path, load=load), experiment)


async def test_requests_in_flight_at_the_end_are_counted(tmp_path):
    async def experiment(trial):
        async with open_traffic(trial) as traffic:
            with trial.frozen():
                phase = traffic.begin("frozen")
                await traffic.until(lambda: phase.generator_lag.count > 30, 60)
                await traffic.finish()
            failures = sum((sent.failures for sent in phase.requests.values()), Counter())
            assert failures["still in flight at the end"] >= phase.generator_lag.count > 30

    await assert_runs(checkout_config(tmp_path), experiment)


async def test_a_stalled_generator_owns_up_and_the_history_stays_small(tmp_path):
    async def experiment(trial):
        async with open_traffic(trial) as traffic:
            phase, leader = traffic.begin("steady"), traffic.generator.processes[0]
            await traffic.until(lambda: phase.wait.count, 60)
            leader.signal(signal.SIGSTOP)
            await traffic.run(1)
            leader.signal(signal.SIGCONT)
            await traffic.until(lambda: phase.wait.count > traffic.mix.bystander, 60)
            await traffic.rest()
            assert phase.reading().generator_lag > trial.limits.pool_wait / 2
            assert len(trial.history.statements) < 10

    await assert_runs(checkout_config(tmp_path), experiment)
