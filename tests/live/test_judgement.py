"""The edges of the diagnosis, on windows that are written out."""

import pytest

from poolproof.live.addresses import connection_url
from poolproof.live.diagnose import diagnose
from poolproof.live.lasting import lasts
from poolproof.live.samples import Allowance, PoolKey, Sample, Session, Visit, Window
from poolproof.live.settings import Limits, Scope
from poolproof.metrics import PoolFigures

SHOP = PoolKey("shop", "service", "shop")
TIMES = [tick / 5 for tick in range(51)]
QUICK = [Visit(at, at + 0.01, 200) for at in TIMES]
ROOM = Allowance("server", "", 5, 100)


def judged(sessions_at, allowances=(ROOM,), blockers=None, **sources):
    samples = [Sample(at, at, sessions_at(at), list(allowances), blockers or {}) for at in TIMES]
    return diagnose(Window(10, "shop", samples=samples, **sources), Scope(), Limits())


def kinds(diagnosis):
    return [(found.kind, found.severity) for found in diagnosis.findings]


def idle(at):
    return [Session(1, SHOP, "idle", -100)]


def lone(activity):
    return Session(2, SHOP._replace(application="other"), activity, -30, -30)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("###########", True),
        ("...########", True),
        ("###.####.##", True),
        ("##..##..##.", True),
        ("....###....", False),
        ("##.......##", False),
        ("#", False),
        ("", False),
    ],
)
def test_what_lasts(pattern, expected):
    assert lasts([(at, mark == "#") for at, mark in enumerate(pattern)], 7) == expected


@pytest.mark.parametrize("offset", [0.1, 1, 3, 5, 7])
@pytest.mark.parametrize("pause", [0.3, 2, 5, 8, 9.5])
def test_a_hold_shorter_than_the_window_is_never_taken_for_a_leak(pause, offset):
    def holding(at):
        began = at - (at + offset) % pause
        return [Session(1, SHOP, "open", round(began, 3), round(began, 3))]

    assert judged(holding).name == "held-across-call"


def test_a_leak_among_holds_is_the_diagnosis():
    def sessions(at):
        return [Session(1, SHOP, "open", at // 2 * 2, at // 2 * 2), Session(2, SHOP, "open", 0, 0)]

    assert kinds(judged(sessions)) == [
        ("leaked-transaction", "error"),
        ("held-across-call", "error"),
    ]


def test_a_transaction_too_young_to_judge_is_mentioned():
    diagnosis = judged(lambda at: [Session(1, SHOP, "open", 7, 7)] if at > 7 else idle(at))
    assert diagnosis.name == "healthy"
    assert "too short to judge" in diagnosis.notes[0]


def test_a_batch_job_in_one_long_transaction_is_a_warning():
    def sessions(at):
        batch = Session(2, SHOP._replace(application="batch"), "open", at - 0.05, -30)
        return [Session(1, SHOP, "idle", at - 0.19), batch]

    diagnosis = judged(sessions, visits=QUICK)
    assert (diagnosis.name, kinds(diagnosis)) == ("healthy", [("long-transaction", "warning")])


@pytest.mark.parametrize(
    ("activity", "visit"), [("open", Visit(0.1, 9, 200)), ("running", Visit(0.1, 10, None))]
)
def test_a_lone_session_is_not_blamed_for_a_full_pools_long_queue(activity, visit):
    def sessions(at):
        return [Session(1, SHOP, "running", at - 0.02, at - 0.02), lone(activity)]

    diagnosis = judged(sessions, visits=[visit])
    assert kinds(diagnosis) == [("pool-too-small", "error"), ("long-transaction", "warning")]


def test_a_lone_statement_is_blamed_if_the_other_pool_has_room():
    def sessions(at):
        return [Session(1, SHOP, "idle", at - 0.19), lone("running")]

    assert kinds(judged(sessions, visits=[Visit(0.1, 10, None)])) == [("slow-query", "error")]


def test_an_old_transaction_whose_statements_come_with_the_bystander_is_a_leak():
    def sessions(at):
        return [Session(1, SHOP, "idle", at - 0.15), Session(2, SHOP, "open", at - 0.195, -30)]

    assert kinds(judged(sessions, visits=QUICK)) == [("leaked-transaction", "error")]


@pytest.mark.parametrize(
    ("wait", "name"), [("Lock:advisory", "healthy"), ("Lock:relation", "lock-contention")]
)
def test_a_standby_behind_its_leader_is_no_contention(wait, name):
    def sessions(at):
        return [*idle(at), Session(2, SHOP, "locked", -60, -60, wait=wait)]

    assert judged(sessions, blockers={2: [1]}, visits=QUICK).name == name


def test_a_prepared_transaction_at_the_root_is_named():
    diagnosis = judged(lambda at: [Session(2, SHOP, "locked", -9, -9)], blockers={2: [0]})
    assert "pg_prepared_xacts" in diagnosis.findings[0].evidence[0]


@pytest.mark.parametrize(
    "figures", [lambda at: PoolFigures(pending=3), lambda at: PoolFigures(timeouts=at * 5)]
)
def test_a_queue_for_connections_that_are_never_used_is_not_a_small_pool(figures):
    diagnosis = judged(idle, scrapes=[(at, figures(at)) for at in TIMES])
    assert (diagnosis.name, kinds(diagnosis)) == ("unknown", [("leaked-connection", "error")])


@pytest.mark.parametrize(
    ("allowances", "visits", "severities"),
    [
        ([ROOM._replace(used=95)], [], ["warning"]),
        ([ROOM, Allowance("role", "service", 5, 5)], [], ["error"]),
        ([ROOM, Allowance("role", "service", 5, 5)], QUICK, ["warning"]),
        ([ROOM, Allowance("role", "service", 4, 5)], [], []),
        ([ROOM, Allowance("role", "another", 5, 5)], [], []),
    ],
)
def test_connection_limits(allowances, visits, severities):
    expected = [("server-connections-exhausted", severity) for severity in severities]
    assert kinds(judged(idle, allowances, visits=visits)) == expected


@pytest.mark.parametrize(("activity", "advice"), [("hidden", "GRANT"), ("untracked", "track_act")])
def test_one_session_that_cannot_be_seen_rules_out_healthy(activity, advice):
    diagnosis = judged(lambda at: [*idle(at), Session(2, SHOP._replace(role="x"), activity, at)])
    assert diagnosis.name == "unknown"
    assert advice in diagnosis.problems[0]


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" postgres://a:b@db/shop\n", "postgresql://a:b@db/shop"),
        ("postgresql+asyncpg://db/shop?connect_timeout=5", "postgresql://db/shop"),
        ("jdbc:postgresql://db/shop?user=a&ApplicationName=x", "postgresql://db/shop?user=a"),
        ("postgresql://db/shop?ssl=true", "postgresql://db/shop?sslmode=verify-full"),
        ("host = db password='a b&c'", "postgresql://?host=db&password=a%20b%26c"),
        ("postgresql://db/shop?password=a+b", "postgresql://db/shop?password=a%2Bb"),
    ],
)
def test_connection_strings_as_people_have_them(typed, url):
    assert connection_url(typed, "--dsn") == url
