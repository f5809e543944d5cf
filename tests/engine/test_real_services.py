"""Correct services with the traits that make a harness cry wolf."""

import pytest

from support.runs import run_flawed

BROAD = [
    "baseline/*", "exceptions/*", "connections/*/reset", "connections/*/restart", "*/hang-up",
    "*/waiter", "*/waiter+reset", "providers/*/slow", "*/burst", "kills/write/commit/*",
]  # fmt: skip
LOGIN = {
    "setup": [
        "GET /read",
        {"request": "POST /login", "capture": {"token": "token"}},
    ],
    "headers": {"Authorization": "Bearer {{token}}"},
}
GRAPHQL = {
    "bystander": {"request": "GET /item", "expect": "errors == null"},
    "operation": [{"name": "write", "request": "POST /write", "expect": "errors == null"}],
}


@pytest.mark.parametrize(
    ("traits", "settings"),
    [
        ("poller", {}),
        ("second-pool", {}),
        ("after-reply", {}),
        ("workers", {}),
        ("no-limit", {}),
        ("", {"service": {"pool_size": 3}}),
        ("", {"env": {"WAIT": "0"}}),
        ("login", LOGIN),
        ("errors-as-200", GRAPHQL),
    ],
)
def test_passes(tmp_path, traits, settings):
    only = [glob for glob in BROAD if "operation" not in settings or "providers" not in glob]
    ran = run_flawed(tmp_path, *only, operations=["write", "quote"], traits=traits, **settings)
    ran.assert_passed()
    assert len(ran.cases("pass")) > 30
    assert ran.kinds("warning") <= {"guardrail", "unclean-shutdown"}, ran.output
    assert "token-of-process" not in ran.output
    if traits == "poller":
        assert "select count(*) from jobs" in ran.report["background"]
        assert not any("jobs" in case for case in ran.cases("pass"))
    if traits == "after-reply":
        assert "exceptions/write/insert-audits/deadlock" in ran.cases("pass")
    if traits == "no-limit":
        assert "nothing limits the service's connections" in ran.output


def test_a_poller_that_is_always_first_does_not_take_the_requests_faults(tmp_path):
    only = ["*/write/begin*/reset", "*/write/ping*/reset", "*/write/begin*/waiter"]
    ran = run_flawed(tmp_path, *only, traits="poller restless")
    ran.assert_passed()
    steps = [step["name"] for step in ran.report["coverage"][0]["steps"]]
    assert steps == ["ping", "begin", "insert-parents", "insert-children", "commit"]
    assert len(ran.cases("pass")) == 3


def test_what_the_bystander_does_after_its_reply_is_no_step_of_an_operation(tmp_path):
    ran = run_flawed(tmp_path, "exceptions/write/commit/deadlock", traits="releases-after-reply")
    ran.assert_passed()
    steps = [step["name"] for step in ran.report["coverage"][0]["steps"]]
    assert "commit" in steps
    assert "rollback" not in steps
