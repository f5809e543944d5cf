from dataclasses import replace

import pytest

from poolproof.checks import load as checks
from poolproof.checks.load import Bounds, Reading
from poolproof.checks.pool_size import Budget, Sized, advise

BOUNDS = Bounds(pool_wait=0.25, reject_after=5)
CALM = Reading("control", 40, operations=40, bystanders=100, wait=0.002, latency=0.004)
QUEUED = {"wait": 0.7, "latency": 0.7}


def verdict(judgement):
    return "doubt" if judgement.doubt else ", ".join(f.kind for f in judgement.findings)


@pytest.mark.parametrize(
    ("control", "faulted", "promise", "expected"),
    [
        ({}, {}, "pace", ""),
        ({}, {"wait": 0.24, "latency": 0.24}, "pace", ""),
        ({}, QUEUED, "pace", "pool-wait"),
        ({}, {"latency": 0.7}, "pace", "pool-wait"),
        ({}, {"bystanders_failed": 30}, "pace", "pool-wait"),
        ({}, {**QUEUED, "health": 0.7}, "pace", "blocked-worker"),
        ({}, {**QUEUED, "health": 0.7, "pause": 0.75}, "pace", "pool-wait"),
        ({}, {**QUEUED, "longest_wait": 1}, "bound", ""),
        ({}, {**QUEUED, "longest_wait": 7}, "bound", "unbounded-wait"),
        ({}, {**QUEUED, "longest_wait": 7, "health": 7}, "nothing", ""),
        ({"wait": 0.13}, QUEUED, "pace", "doubt"),
        ({"wait": 0.13}, {}, "pace", "doubt"),
        ({"bystanders_failed": 50}, {}, "pace", "doubt"),
        ({}, {**QUEUED, "generator_lag": 0.2}, "pace", "doubt"),
        ({}, {"harness_lag": 0.2}, "pace", "doubt"),
        ({}, {"harness_cpu": 0.98}, "pace", "doubt"),
        ({}, {"unsent": 1}, "pace", "doubt"),
        ({}, {"bystanders": 0}, "pace", "doubt"),
        ({}, {"operations": 0}, "pace", "doubt"),
    ],
)
def test_a_fault(control, faulted, promise, expected):
    readings = replace(CALM, **control), replace(CALM, **faulted)
    assert verdict(checks.judge_fault(*readings, BOUNDS, promise)) == expected


@pytest.mark.parametrize(
    ("changes", "rate_is_given", "expected"),
    [
        ({}, True, ""),
        (QUEUED, True, "pool-wait"),
        (QUEUED, False, "doubt"),
        ({**QUEUED, "health": 0.7}, True, "doubt"),
        ({**QUEUED, "generator_lag": 0.6}, True, "doubt"),
        ({"operations_failed": 40}, True, "doubt"),
        ({"operations": 0}, True, "doubt"),
    ],
)
def test_steady_traffic(changes, rate_is_given, expected):
    assert verdict(checks.judge_steady(replace(CALM, **changes), BOUNDS, rate_is_given)) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, ""), (QUEUED, "pool-wait"), ({**QUEUED, "harness_lag": 0.5}, "doubt")],
)
def test_recovery(changes, expected):
    assert verdict(checks.judge_recovery(replace(CALM, **changes), "spike", 6, BOUNDS)) == expected


def test_queueing_behind_a_request_that_is_slow_by_itself_is_allowed_for():
    queued = replace(CALM, wait=0.3, latency=0.3)
    assert verdict(checks.judge_fault(queued, queued, replace(BOUNDS, allowance=0.2), "pace")) == ""


def test_a_connection_seen_held_gets_no_such_allowance():
    lenient, control = replace(BOUNDS, allowance=1), replace(CALM, wait=0.2, latency=0.3)
    faulted = replace(CALM, **QUEUED, pause=0.75)
    assert verdict(checks.judge_fault(control, faulted, lenient, "pace")) == "pool-wait"
    assert verdict(checks.judge_fault(replace(control, pause=0.7), faulted, lenient, "pace")) == ""


def test_the_smallest_size_that_is_enough_is_advised():
    results = [Sized(1, 1, wait=1), Sized(5, 5, True), Sized(10, 10, True)]
    advice = advise(results, 80, Budget(instances=19))
    assert (advice.size, advice.findings) == (5, [])
    assert "19 x 5 = 95 connections, of the 97" in advice.text


@pytest.mark.parametrize(
    ("budget", "severities"),
    [(Budget(20, 100), ["error"]), (Budget(20), ["warning"]), (Budget(20, 100, pooler=True), [])],
)
def test_pools_that_do_not_fit_on_the_server(budget, severities):
    assert [f.severity for f in advise([Sized(5, 5, True)], 80, budget).findings] == severities


def test_no_size_is_advised_when_none_is_enough():
    too_small = advise([Sized(1, 1, wait=1)], 80, Budget())
    assert (too_small.size, too_small.findings[0].kind) == (None, "pool-too-small")
    unknown = advise([Sized(1, 1, wait=1, doubt="the harness was slow")], 80, Budget())
    assert (unknown.doubt, unknown.findings) == (True, [])
    assert advise([Sized(1, 1, True, held=True), Sized(20, 20, True)], 80, Budget()).size is None


def test_no_size_is_enough_for_a_leak():
    advice = advise([Sized(1, 1, leaks=True), Sized(20, 20, True)], 80, Budget())
    assert advice.size is None
    assert "leak" in advice.text


def test_each_size_says_what_became_of_it():
    sizes = [Sized(1, 1, leaks=True), Sized(1, 1, held=True), Sized(1, 1), Sized(1, 1, True)]
    assert [s.result for s in sizes] == ["leaks", "held across a call", "too small", "enough"]


@pytest.mark.parametrize(
    ("changes", "says"),
    [({"bystanders_failed": 50}, "50 of 100 bystanders failed"), (QUEUED, "already waited")],
)
def test_an_unwell_control_says_what_was_wrong(changes, says):
    assert says in checks.judge_fault(replace(CALM, **changes), CALM, BOUNDS, "pace").doubt
