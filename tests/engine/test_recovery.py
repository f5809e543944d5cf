"""Ledgers, reconcilers, outboxes and webhooks."""

import http.server
import sys
import threading

import pytest

from support.runs import run_flawed

EVENTS = {"request": "POST /events", "effect": "json.name"}
BOOKS = {
    "stuck": "select name from jobs where not done",
    "settled": {"outside": "select name from jobs where done"},
    "within": "1s",
}
RELAY = {**BOOKS, "command": [sys.executable, "service.py", "relay"]}
KILLED_AFTER_PUBLISHING = "kills/reconcile-job/post-events/sigkill-after-effect"


def run_jobs(folder, *only, route, recovery, provider=None, **settings):
    providers = {"outside": {"routes": [{**EVENTS, **route}], **(provider or {})}}
    return run_flawed(
        folder, *only, operations=["job"], providers=providers, recovery=recovery, **settings
    )


def test_an_outbox_may_publish_twice_if_its_ledger_says_so(tmp_path):
    only = ["*/reconcile-job/*", "kills/job/*", "exceptions/*"]
    ran = run_jobs(tmp_path, *only, route={"at_least_once": True}, recovery=RELAY)
    ran.assert_passed()
    assert KILLED_AFTER_PUBLISHING in ran.cases("pass")
    assert "saturation/reconcile-job/post-events/second-reconciler" in ran.cases("pass")


@pytest.mark.parametrize(
    "case", [KILLED_AFTER_PUBLISHING, "saturation/reconcile-job/post-events/second-reconciler"]
)
def test_publishing_twice_is_otherwise_a_duplicate(tmp_path, case):
    ran = run_jobs(tmp_path, case, route={}, recovery=RELAY)
    assert ran.kinds() == {"duplicate-effect"}, ran.output


@pytest.mark.parametrize("traits", ["checks-schema-first", "starts-slowly"])
def test_a_second_reconciler_is_given_time_to_get_past_its_start_up(tmp_path, traits):
    case = "saturation/reconcile-job/post-events/second-reconciler"
    ran = run_jobs(tmp_path, case, route={}, recovery=RELAY | {"within": "5s"}, traits=traits)
    assert ran.kinds() == {"duplicate-effect"}, ran.output


def test_an_outbox_may_lose_nothing(tmp_path):
    ran = run_jobs(
        tmp_path,
        "kills/reconcile-job/post-events/sigkill",
        route={"at_least_once": True},
        recovery=RELAY,
        flaw="marks-before-publishing",
    )
    assert ran.kinds() == {"orphaned-effect"}, ran.output


def test_a_reconciler_that_dies_of_a_fault_has_crashed(tmp_path):
    case = "providers/reconcile-job/post-events/500-before-effect"
    ran = run_jobs(tmp_path, case, route={}, recovery=RELAY, flaw="relay-dies")
    assert ran.kinds() == {"crash"}, ran.output
    assert "the reconciler" in ran.finding("crash")["summary"]


def test_a_relay_inside_the_service_is_faulted_too(tmp_path):
    ran = run_jobs(
        tmp_path,
        "*/post-events/sigkill-after-effect",
        "exceptions/*",
        route={"at_least_once": True},
        recovery=BOOKS,
        traits="relay",
    )
    ran.assert_passed()
    assert any(case.endswith("sigkill-after-effect") for case in ran.cases("pass"))


WEBHOOK = {"webhook": "POST /hook/{{request.json.name}}"}
AFTER_THE_EFFECT = ["*/early-webhook", "kills/job/post-events/sigkill-after-effect"]


def test_an_outcome_can_arrive_by_webhook(tmp_path):
    ran = run_jobs(tmp_path, *AFTER_THE_EFFECT, route=WEBHOOK, recovery=BOOKS, traits="webhook")
    ran.assert_passed()
    assert len(ran.cases("pass")) == 2


def test_an_ignored_webhook_leaves_the_work_stuck(tmp_path):
    ran = run_jobs(
        tmp_path,
        "baseline/job/*",
        route=WEBHOOK,
        recovery=BOOKS,
        traits="webhook",
        flaw="ignores-webhook",
    )
    assert ran.kinds() == {"not-reconciled", "orphaned-effect"}, ran.output


def test_recovery_is_not_proven_by_a_query_that_finds_nothing(tmp_path):
    recovery = {"stuck": "select name from jobs where false"}
    ran = run_jobs(tmp_path, AFTER_THE_EFFECT[1], route={}, recovery=recovery, traits="webhook")
    assert ran.code == 3
    assert "recovery.stuck never returned a row" in ran.output


def test_calls_go_on_to_the_users_own_mock_and_keep_their_faults(tmp_path):
    paths = []

    class Mock(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b"{}")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mock) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        ran = run_flawed(
            tmp_path,
            "providers/quote/get-rates/slow",
            operations=["quote"],
            flaw="connection-across-call",
            providers={"outside": {"forward": f"http://127.0.0.1:{mock.server_port}"}},
        )
        mock.shutdown()
    assert ran.kinds() == {"held-across-call"}, ran.output
    assert set(paths) == {"/rates"}


def test_a_reconciler_in_which_no_fault_fires_is_no_pass(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from poolproof.api import Case\n"
        "def cases(plan):\n"
        "    return [Case(work.steps[0], 'dud', dud) for work in plan.recoveries[:1]]\n"
        "async def dud(trial):\n    trial.step.address = 'nowhere'; await trial.hold()\n"
    )
    ran = run_jobs(
        tmp_path,
        "mine/*",
        "baseline/*",
        route={"at_least_once": True},
        recovery=RELAY,
        traits="poller",
        scenarios=["mine.py"],
    )
    assert ran.code == 3, ran.output
    assert "no fault ever fired in reconcile-job" in ran.output


def test_work_lost_in_a_case_that_turned_out_not_to_apply_is_still_a_finding(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from poolproof.api import Case, Skipped\n"
        "def cases(plan):\n    yield Case(next(plan.steps), 'moot', moot)\n"
        "async def moot(trial):\n    await trial.replied(trial.send())\n    raise Skipped\n"
    )
    idle = {**BOOKS, "command": [sys.executable, "-c", "pass"], "mode": "once"}
    ran = run_jobs(tmp_path, "mine/*", route={}, recovery=idle, scenarios=["mine.py"])
    assert (ran.code, ran.kinds()) == (1, {"not-reconciled"}), ran.output


WHOSE_WORK = """
from poolproof.api import Case, Inconclusive

def cases(plan):
    for work in plan.recoveries[:1]:
        yield (first := Case(plan.operations[0], "no-fault", leave_work))
        call = next(step for step in work.steps if step.effect)
        yield Case(call, "held", look, needs=first.if_seen("whole"))

async def leave_work(trial):
    await trial.replied(trial.send())

async def look(trial):
    if (await trial.hold_call()).call.reference != trial.values["case"]:
        raise Inconclusive("the reconciler was held at the work of another case")
"""


def test_a_fault_in_the_reconciler_meets_the_work_of_its_own_case(tmp_path):
    (tmp_path / "mine.py").write_text(WHOSE_WORK)
    settings = {"scenarios": ["mine.py"], "arguments": ["--jobs", "1"]}
    ran = run_jobs(tmp_path, "mine/*", route={"at_least_once": True}, recovery=RELAY, **settings)
    ran.assert_passed()
    assert len(ran.cases("pass")) == 2


@pytest.mark.parametrize(("fault", "code"), [("silent", 1), ("silent-before-effect", 0)])
def test_sending_again_is_a_duplicate_only_if_the_silent_call_had_its_effect(tmp_path, fault, code):
    only, outside = f"providers/job/post-events/{fault}", {"outside": {"routes": [EVENTS]}}
    ran = run_flawed(tmp_path, only, operations=["job"], providers=outside, flaw="sends-again")
    assert ran.code == code, ran.output
