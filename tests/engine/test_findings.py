"""Every kind of finding on a service that has the flaw, and none on the same service without."""

import pytest

from support.runs import run_flawed

INVARIANT = {
    "name": "every parent has a child",
    "sql": "select id from parents except select parent from children",
}
NO_QUEUE = {"env": {"WAIT": "0"}}
IMPATIENT = {"env": {"IMPATIENT": "1"}}
# The service gives up on a call before the bystander's limit is reached.
GIVES_UP = {"limits": {"pool_wait": "1500ms"}, "traits": "hangs-up-last"}

# flaw, the case that shows it, what it is found as, and settings
ERRORS = [
    ("no-rollback", "exceptions/write/insert-children/lock-timeout", "leaked-transaction", {}),
    ("no-rollback", "cancellation/write/insert-children/hang-up", "leaked-transaction", {}),
    ("never-discards", "connections/write/insert-parents/late-reply", "leaked-transaction", IMPATIENT),
    ("failed-begin-keeps-slot", "connections/write/begin/reset", "leaked-connection", {}),
    ("failed-begin-keeps-slot", "connections/write/begin/reset", "leaked-connection", NO_QUEUE),
    ("nests", "baseline/write/-/no-fault", "self-deadlock", NO_QUEUE),
    ("transaction-across-call dies-with-a-connection", "providers/quote/get-rates/idle-in-transaction-timeout", "crash", {}),
    ("cancelled-waiter-is-served", "saturation/write/-/waiter-hangs-up", "leaked-connection", {}),
    ("cancelled-ping-keeps-slot", "cancellation/write/ping/hang-up", "leaked-connection", {}),
    ("failed-connect-keeps-slot", "connections/-/-/refused", "leaked-connection", {}),
    ("failed-connect-keeps-slot", "connections/-/-/restart", "leaked-connection", {}),
    ("failed-connect-keeps-slot", "cancellation/-/-/stalled+hang-up", "leaked-connection", {}),
    ("stream-skips-release", "cancellation/export/-/hang-up-mid-body", "leaked-connection", {}),
    ("pool-per-request", "baseline/write/-/no-fault", "leaked-connection", {}),
    ("leaks-every-tenth", "baseline/write/-/no-fault", "leaked-connection", {}),
    ("audit-leaks", "exceptions/write/insert-audits/deadlock", "leaked-connection", {"traits": "after-reply"}),
    ("audit-leaks", "exceptions/write/insert-audits/deadlock", "leaked-connection", {"traits": "after-reply computes-first"}),
    ("failed-begin-keeps-slot", "connections/write/begin/reset", "leaked-connection", {"traits": "second-pool"}),
    ("failed-begin-keeps-slot", "connections/write/begin/reset", "leaked-connection", {"service": {"pool_size": 3}}),
    ("failed-begin-keeps-slot", "connections/write/begin/reset", "leaked-connection", {"traits": "poller"}),
    ("pools-dead-connections", "connections/-/-/idle-terminated", "poisoned-connection", {}),
    ("transaction-through-pool", "saturation/write/insert-parents/waiter", "poisoned-connection", {}),
    ("cancels-and-forgets", "cancellation/read/select-parents/hang-up+late-cancel", "poisoned-connection", {}),
    ("never-discards pools-dead-connections", "connections/quote/insert-audits/black-hole", "poisoned-connection", IMPATIENT),
    ("session-setting", "baseline/write/-/no-fault", "leaked-session-state", {}),
    ("session-lock", "baseline/write/-/no-fault", "leaked-session-state", {}),
    ("connection-across-call", "providers/quote/get-rates/slow", "held-across-call", {}),
    ("connection-across-call", "providers/quote/get-rates/slow", "held-across-call", {"service": {"pool_size": 3}}),
    ("transaction-across-call", "providers/quote/get-rates/slow", "held-across-call", {"traits": "second-pool"}),
    ("transaction-across-call", "providers/quote/get-rates/slow", "held-across-call", GIVES_UP | {"traits": "hangs-up-last second-pool"}),
    ("connection-across-call", "providers/quote/get-rates/slow", "held-across-call", GIVES_UP),
    ("nests", "baseline/write/-/no-fault", "self-deadlock", {}),
    ("nests", "saturation/write/-/last-connection", "self-deadlock", {"service": {"pool_size": 3}}),
    ("nests-on-error no-checkout-timeout", "exceptions/write/insert-children/lock-timeout", "self-deadlock", {}),
    ("no-checkout-timeout", "saturation/-/-/exhausted", "unbounded-wait", {}),
    ("dead-connection-wakes-nobody", "saturation/write/insert-parents/waiter+reset", "starved-waiter", {}),
    ("dies-with-a-connection", "connections/-/-/idle-terminated", "crash", {}),
    ("dies-with-a-connection", "connections/write/commit/reset", "crash", {"traits": "workers"}),
    ("swallows-in-transaction", "exceptions/write/insert-children/check-violation", "false-success", {}),
    ("never-commits", "baseline/write/-/no-fault", "false-success", {}),
    ("two-transactions", "kills/write/insert-children/sigkill", "broken-invariant", {"invariant": [INVARIANT]}),
    ("ignores-sigterm", "kills/write/commit/sigterm", "unclean-shutdown", {}),
]  # fmt: skip
WARNINGS = [
    ("swallows-side-write", "exceptions/write/insert-audits/lock-timeout", "swallowed-error"),
    ("retries-for-ever", "exceptions/write/insert-parents/deadlock+deadlock", "retry-storm"),
    ("streams-from-connection", "cancellation/export/-/slow-reader", "held-by-reader"),
    ("blocking-call", "providers/quote/get-rates/slow", "blocked-worker"),
    ("abrupt-sigterm", "kills/write/begin/sigterm", "unclean-shutdown"),
    ("", "connections/write/insert-parents/late-reply", "guardrail"),
]


def operations_of(case):
    name = case.split("/")[1]
    return ["write" if name == "-" else name]


@pytest.mark.parametrize(("flaw", "case", "kind", "settings"), ERRORS)
def test_error_is_found_at_its_step(tmp_path, flaw, case, kind, settings):
    ran = run_flawed(tmp_path, case, flaw=flaw, operations=operations_of(case), **settings)
    assert ran.code == 1, ran.output
    assert kind in ran.kinds(), ran.output
    assert ran.finding(kind)["cases"] == [case]
    assert "top-secret-tenant" not in ran.output


@pytest.mark.parametrize(("flaw", "case", "kind"), WARNINGS)
def test_warning_is_given_and_does_not_fail(tmp_path, flaw, case, kind):
    ran = run_flawed(tmp_path, case, flaw=flaw, operations=operations_of(case))
    ran.assert_passed()
    assert ran.kinds("warning") == {kind}, ran.output


def test_no_flaw_no_finding(tmp_path):
    ran = run_flawed(
        tmp_path,
        arguments=["--skip", "load/*", "--skip", "guardrails/*", "--skip", "kills/[eqr]*"],
        operations=["write", "read", "export", "quote"],
        traits="local-state",
        invariant=[INVARIANT],
        service={"jobs": 4},
    )
    ran.assert_passed()
    assert ran.kinds("warning") <= {"guardrail"}, ran.output
    faults = {case.rsplit("/", 1)[1] for case in ran.cases("pass")}
    assert {case.rsplit("/", 1)[1] for _, case, *_ in ERRORS + WARNINGS} - faults <= {
        "black-hole",
        "idle-in-transaction-timeout",
        "last-connection",
    }


def test_no_flaw_no_finding_when_the_service_gives_up(tmp_path):
    ran = run_flawed(tmp_path, "*/insert-*/late-reply", "*/insert-*/black-hole", **IMPATIENT)
    ran.assert_passed()
    assert len(ran.cases("pass")) == 4
    assert not ran.report["findings"]


def test_no_flaw_no_finding_when_the_service_gives_up_on_a_call(tmp_path):
    ran = run_flawed(tmp_path, "providers/quote/get-rates/slow", operations=["quote"], **GIVES_UP)
    ran.assert_passed()
    assert not ran.report["findings"]


def test_a_pool_that_does_not_reconnect_is_named_before_its_time_is_up(tmp_path):
    case = "connections/write/begin/reset"
    ran = run_flawed(tmp_path, case, flaw="failed-begin-keeps-slot")
    said = [line for line in ran.output.splitlines() if line.startswith(("suspect", "found"))]
    assert [line.partition(":")[0] for line in said] == [
        f"suspect leaked-connection in {case}",
        "found leaked-connection in write",
    ]


def test_a_pool_that_was_refused_is_not_suspected_of_the_wait(tmp_path):
    ran = run_flawed(tmp_path, "connections/-/-/refused", flaw="failed-connect-keeps-slot")
    assert ran.kinds() == {"leaked-connection"}
    assert "suspect" not in ran.output
