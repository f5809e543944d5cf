import subprocess
import sys
from itertools import takewhile
from random import Random

import pytest

from poolproof.config.reading import read_config
from poolproof.history.events import Connection, Sql, Statement, Transaction
from poolproof.load.histogram import Histogram
from poolproof.load.holds import Holds
from poolproof.load.mix import plan_mix
from poolproof.load.profiles import Profile
from poolproof.load.schedule import due_times
from poolproof.load.timeline import MOST_POINTS, Timeline
from poolproof.load.waits import Waits
from support.loads import checkout_config


def test_merged_histograms_equal_one_of_all_the_values():
    random, whole, merged, parts = Random(1), Histogram(), Histogram(), [Histogram(), Histogram()]
    for _ in range(5000):
        whole.add(seconds := random.lognormvariate(-5, 2))
        random.choice(parts).add(seconds)
    for part in parts:
        merged.merge(part.encode())
    assert (merged.encode(), merged.count) == (whole.encode(), 5000)


@pytest.mark.parametrize(("poisson", "leeway"), [(False, 0), (True, 150)])
def test_arrivals_keep_their_rate(poisson, leeway):
    times = (due for due, _ in due_times("pay", 100, 5.0, poisson, False, Random(1)))
    due = list(takewhile(lambda at: at < 25, times))
    assert due == sorted(due)
    assert len(due) == pytest.approx(2000, abs=leeway)


def test_a_rare_stream_can_be_sent_at_once():
    assert next(due_times("pay", 0.001, 5.0, False, True, Random(1)))[0] <= 5.1


def test_replies_that_come_in_a_bunch_each_get_their_own_statement():
    waits = Waits(lead=0.001, tail=0.001, seen=[1.0, 1.1, 1.2])
    found = [waits.wait(due, due, 1.3, True) for due in (0.1, 0.2, 0.3)]
    assert found == pytest.approx([0.899] * 3)


def test_an_operations_statement_is_not_taken_for_the_bystanders():
    waits = Waits(lead=0.001, tail=0.001, shared=True, seen=[0.2, 1.0])
    assert waits.wait(0.1, 0.1, 1.001, True) == pytest.approx(0.899)


def test_a_bystander_that_was_turned_away_waited_all_along():
    waits = Waits(lead=0, tail=0, seen=[0.5])
    assert (waits.wait(0, 0, 1.0, False), waits.seen) == (1.0, [0.5])


@pytest.mark.parametrize(
    ("kinds", "in_transaction", "resets", "held"),
    [
        (["begin", "write", "commit"], True, False, 2.1),
        (["read", "read", "read"], False, False, 0.3),
        (["read", "read", "reset"], False, True, 2.1),
    ],
)
def test_the_time_between_statements_counts_only_if_held(kinds, in_transaction, resets, held):
    connection = Connection("service", 0)
    transaction = Transaction(connection, 0, ended=2.1) if in_transaction else None
    statements = [
        Statement(connection, Sql(kind, kind), at, at + 0.1, transaction=transaction)
        for at, kind in enumerate(kinds)
    ]
    spans = list(Holds(resets).feed(statements))
    assert sum(span.held for span in spans) == pytest.approx(held)
    assert sum(span.query for span in spans) == pytest.approx(0.3)


def test_a_long_timeline_stays_small_and_keeps_its_peak():
    timeline = Timeline()
    for second in range(36_000):
        timeline.add("ms", "wait", timeline.began + second, 900 if second == 7 else 1)
    points = timeline.chart("waits", "ms", []).series["wait"]
    assert (len(points) <= MOST_POINTS, points[0], points[-1]) == (True, 900, 1)


@pytest.mark.parametrize("cost", [0.001, 0.02, 0.2, 3])
@pytest.mark.parametrize("weights", [{}, {"pay": 3, "create-order": 1}])
def test_default_rates_leave_a_pool_of_one_time_to_spare(tmp_path, cost, weights):
    config = read_config(checkout_config(tmp_path, load={"weights": weights}))
    operations = [Profile("pay", 3 * cost, providers={"payments"}), Profile("create-order", cost)]
    mix = plan_mix(config, Profile("bystander", cost), operations)
    assert mix.bystander * cost + sum(mix.operations[p.name] * p.cost for p in operations) < 0.61
    if weights:
        assert mix.operations["pay"] == pytest.approx(3 * mix.operations["create-order"])


def test_the_harness_never_imports_locust():
    modules = "poolproof.cli.load, poolproof.load.search, poolproof.load.sizing"
    script = f"import sys, {modules}; print(sorted({{'locust', 'gevent'}} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
