"""Each check on small written-out histories: where it fires, and the near misses where it must not."""

import pytest

from poolproof.checks import judge
from poolproof.checks.leaks import unexplained_failure
from poolproof.checks.session import lost_prepared_statements
from poolproof.history import looks
from poolproof.history.events import Call, Connection, Exchange, Statement, Strike, Transaction
from poolproof.history.history import History, Usual
from poolproof.wire.shapes import shape

BEGIN, COMMIT, INSERT, AUDIT, READ, POLL = (
    shape(sql)
    for sql in (
        b"begin",
        b"commit",
        b"insert into orders values (1)",
        b"insert into audits values (1)",
        b"select * from products",
        b"select * from jobs",
    )
)
CONNECTION = Connection("service", 0.0, pid=7)
CALL = Call("service", "payments", "POST /charges", 1.0)
USUAL = Usual(
    operation={BEGIN: 1, INSERT: 1, AUDIT: 1, COMMIT: 1},
    in_transaction={INSERT: 1},
    bystander={READ: 1},
    background=frozenset({POLL}),
)


def request(role="operation", sent=0.0, done=5.0, status=200, line="POST /orders"):
    ending = "replied" if status else "timeout"
    return Exchange(role, line, sent, done, ending, status, ok=status == 200)


def ran(sql, at, transaction=None, **facts):
    tag = "" if "error" in facts else "OK"
    return Statement(
        CONNECTION, sql, at, at + 0.001, **{"tag": tag, **facts}, transaction=transaction
    )


def kinds(*observations, usual=USUAL, **events):
    found = judge(History(usual, 0.0, looks=list(observations), **events))
    return [f.kind + ("?" if f.severity == "warning" else "") for f in found]


def test_an_empty_history_has_no_finding():
    assert kinds() == []


def test_leaked_transaction():
    assert kinds(looks.Lingering(CONNECTION, 1.0, None, None)) == ["leaked-transaction"]


@pytest.mark.parametrize(
    ("reached", "attempt", "statements", "expected"),
    [
        (2, request("bystander"), [], []),
        (1, request("bystander"), [], ["leaked-connection"]),
        (0, request("bystander", status=None), [], ["leaked-connection"]),
        (0, request("bystander", done=2.0, status=503), [], ["leaked-connection"]),
        (0, request("bystander", done=0.01, status=500), [], ["poisoned-connection"]),
        (0, request("bystander", done=0.01, status=500), [ran(READ, 0, error="25P02")], ["poisoned-connection"]),
        (0, request("bystander", done=0.01, status=500), [ran(READ, 0, error="22012")], []),
        (0, request("bystander", done=0.01, status=500), [ran(READ, 0)], []),
        (0, request("bystander", done=0.01, status=429), [], []),
    ],
)  # fmt: skip
def test_capacity(reached, attempt, statements, expected):
    assert kinds(looks.Capacity(2, reached, 1.0, 1.0, [attempt]), statements=statements) == expected


def test_the_operation_must_work_again_unless_a_breaker_is_open():
    refused = looks.Comeback([request("again", done=0.01, status=503)])
    assert kinds(looks.Comeback([request("again")])) == []
    assert kinds(looks.Comeback([request("again", status=None)])) == ["leaked-connection"]
    assert kinds(refused, strikes=[Strike("reset", 0, ran(INSERT, 0))]) == ["poisoned-connection"]
    assert kinds(refused, strikes=[Strike("429", 0, CALL)]) == []


def test_a_lasting_refusal_is_in_doubt_unless_a_provider_was_broken():
    refused = request("again", done=0.01, status=429)
    history = History(looks=[looks.Comeback([refused])])
    assert unexplained_failure(history) is refused
    history.strikes.append(Strike("429", 0, CALL))
    assert unexplained_failure(history) is None


def test_connections_pile_up_but_a_pool_may_fill():
    assert kinds(looks.ConnectionCount(1, 13, 12, 1)) == ["leaked-connection"]
    assert kinds(looks.ConnectionCount(1, 3, 12, 1)) == []
    assert kinds(looks.ConnectionCount(1, 10, 12, 10)) == []


def test_a_bystander_inside_the_operations_transaction():
    transaction, waiter = Transaction(CONNECTION, 0.0), [request("bystander")]
    insert, inside, outside = ran(INSERT, 1, transaction), ran(READ, 2, transaction), ran(READ, 3)
    assert kinds(statements=[insert, inside], exchanges=waiter) == ["poisoned-connection"]
    assert kinds(statements=[insert, outside], exchanges=waiter) == []
    assert kinds(statements=[insert, inside, outside], exchanges=waiter) == []
    reads_too = Usual({INSERT: 1, READ: 1}, {INSERT: 1, READ: 1}, {READ: 1})
    assert kinds(statements=[insert, inside], exchanges=waiter, usual=reads_too) == []


def test_a_poller_that_ends_a_leaked_transaction():
    leaked = Transaction(CONNECTION, 0.0)
    insert, begin, poll = ran(INSERT, 1, leaked), ran(BEGIN, 2, leaked), ran(POLL, 3, leaked)
    assert kinds(statements=[insert, begin, poll]) == ["poisoned-connection"]
    assert kinds(statements=[begin, insert, poll]) == []
    outside = [ran(INSERT, 4), ran(BEGIN, 5), ran(POLL, 6)]
    assert kinds(statements=[begin, insert, *outside]) == []


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [((1.0, 503), (2.0, 503), ["poisoned-connection"]), ((2.0, 503), (2.01, 503), ["guardrail?"]), ((1.0, 503), (1.1, 200), [])],
)  # fmt: skip
def test_a_silent_connection_that_is_kept(first, second, expected):
    pair = [request("bystander", 0.0, *ending) for ending in (first, second)]
    assert kinds(looks.DeadConnectionKept(CONNECTION, pair, 1.0)) == expected


def test_a_stray_cancel_matters_only_if_it_hurts():
    assert kinds(looks.StrayCancel(request(status=500), ran(READ, 0))) == ["poisoned-connection"]
    assert kinds(looks.StrayCancel(request(), ran(READ, 0))) == []


def test_session_state():
    allowed, leaked = {"search_path": {"", "app"}}, ["leaked-session-state"]
    assert kinds(looks.SessionState(7, allowed, {"search_path": "app"})) == []
    assert kinds(looks.SessionState(7, allowed, {"search_path": "tenant"})) == leaked
    assert kinds(looks.SessionState(7, allowed, {"role": "admin"})) == leaked
    assert kinds(looks.SessionState(7, {}, {"app.id": "9"}, frozenset({"app.id"}))) == []
    assert kinds(looks.AdvisoryLocks({7: 1})) == leaked
    assert kinds(looks.AdvisoryLocks({})) == []


@pytest.mark.parametrize(("code", "lost"), [("26000", True), ("42P05", True), ("23505", False)])
def test_prepared_statements_behind_a_pooler(code, lost):
    found = lost_prepared_statements([Connection("service", 0.0, sqlstates={code})])
    assert [f.kind for f in found] == ["leaked-session-state"] * lost


def obstruction(awaited=CALL, blocked=True, served=True, worker=False, transaction=None):
    return looks.Obstruction(awaited, 0.3, blocked, served, worker, transaction)


def test_held_across_a_call_must_be_seen_twice_and_end_with_the_call():
    held, in_transaction = obstruction(), obstruction(blocked=False, transaction=CONNECTION)
    assert kinds(held, held) == kinds(in_transaction, in_transaction) == ["held-across-call"]
    assert kinds(held) == kinds(held, obstruction(blocked=False)) == []
    assert kinds(held, obstruction(served=False)) == []
    assert kinds(*[obstruction(worker=True)] * 2) == ["blocked-worker?"]
    assert kinds(*[obstruction(worker=True, transaction=CONNECTION)] * 2) == ["held-across-call"]
    assert kinds(*[obstruction(request())] * 2) == ["held-by-reader?"]


def test_a_wait_with_no_timeout():
    assert kinds(looks.Silence(CALL, 9.0, gave_up=False)) == ["guardrail?"]
    assert kinds(looks.Silence(CALL, 1.0, gave_up=True)) == []


@pytest.mark.parametrize(
    ("count", "gap", "gave_up", "storm"),
    [(20, 0.001, True, True), (20, 0.1, False, True), (20, 0.1, True, False), (3, 0.001, True, False)],
)  # fmt: skip
def test_retry_storm(count, gap, gave_up, storm):
    attempts = looks.Attempts("a call", [n * gap for n in range(count)], gave_up)
    assert kinds(attempts) == ["retry-storm?"] * storm


def test_an_exhausted_pool_must_turn_requests_away():
    assert kinds(looks.Exhaustion(request(), 6.0, False, False)) == ["unbounded-wait"]
    assert kinds(looks.Exhaustion(request(), 6.0, False, True)) == ["blocked-worker?"]
    assert kinds(looks.Exhaustion(request(), 2.0, True, False)) == []


def test_a_waiter_is_starved_only_by_an_idle_pool_that_works():
    waiter, quick = request("bystander", 0.0, 2.0, 503), request("bystander", 2.0, 2.01)
    assert kinds(looks.Queued(waiter, 0.1, quick)) == ["starved-waiter"]
    assert kinds(looks.Queued(waiter, 1.9, quick)) == []
    assert kinds(looks.Queued(waiter, 0.1, request("bystander", 2.0, 3.0))) == []
    busy = [ran(READ, n / 10) for n in range(20)]
    assert kinds(looks.Queued(waiter, 0.1, quick), statements=busy) == []


def test_a_waiter_behind_slow_work_is_not_starved():
    waiter, quick = request("bystander", 0.0, 2.0, 503), request("bystander", 2.0, 2.01)
    queued, slow, parked = looks.Queued(waiter, 0.1, quick), ran(READ, 0.2), ran(READ, 0.0)
    slow.done = parked.done = 1.9
    assert kinds(queued, statements=[slow]) == []
    assert kinds(queued, statements=[parked]) == ["starved-waiter"]
    assert kinds(queued, statements=[ran(READ, 0.2, tag=""), ran(READ, 1.9)]) == []
    assert kinds(queued, statements=[ran(READ, 0.2), ran(READ, 1.9)]) == ["starved-waiter"]
    transaction = Transaction(CONNECTION, 0.2, ended=1.9)
    assert kinds(queued, statements=[ran(READ, 0.2, transaction)]) == []


def test_a_stall_is_a_deadlock_only_if_one_more_connection_cures_it():
    assert kinds(looks.Stall(request(), 1.0, None, True)) == ["self-deadlock"]
    assert kinds(looks.Stall(request(), 1.0, None, False), looks.Stall(request(), 1.0, None)) == []


def test_crash_and_shutdown():
    assert kinds(looks.Exit(1)) == kinds(looks.Exit(None)) == ["crash"]
    assert kinds(looks.Shutdown(10.0, False, None)) == ["unclean-shutdown"]
    assert kinds(looks.Shutdown(0.1, True, request(status=None))) == ["unclean-shutdown?"]
    assert kinds(looks.Shutdown(0.1, True, request())) == []


def test_false_success():
    lost, ok = ran(INSERT, 1, fate="discarded"), [request()]
    assert kinds(statements=[lost], exchanges=ok) == ["false-success"]
    assert kinds(statements=[lost], exchanges=[request(status=500)]) == []
    assert kinds(statements=[lost, ran(INSERT, 2, fate="committed")], exchanges=ok) == []
    assert kinds(statements=[ran(INSERT, 1, fate="undone")], exchanges=ok) == []
    assert kinds(statements=[ran(INSERT, 6, fate="discarded")], exchanges=ok) == []
    assert kinds(looks.Books(stuck={"1"}), statements=[lost], exchanges=ok) == []
    later = [*ok, request("again", 6.0, 8.0)]
    redone_by_another = [lost, ran(INSERT, 7, fate="committed")]
    assert kinds(statements=redone_by_another, exchanges=later) == ["false-success"]


@pytest.mark.parametrize(
    ("sql", "facts", "says"),
    [
        (COMMIT, {"error": "40001"}, "its COMMIT failed with SQLSTATE 40001"),
        (COMMIT, {"tag": "ROLLBACK"}, "the server answered ROLLBACK"),
        (shape(b"rollback"), {}, "its transaction was rolled back"),
        (READ, {}, "its connection ended first"),
    ],
)
def test_false_success_says_how_the_write_was_lost(sql, facts, says):
    connection = Connection("service", 0.0, closed=3.0)
    transaction = Transaction(connection, 0.0)
    write = ran(INSERT, 1, transaction, fate="discarded")
    write.connection = connection
    statements = [write, ran(sql, 2, transaction, **facts)]
    [found] = judge(History(USUAL, 0.0, statements=statements, exchanges=[request()]))
    assert any(says in line for line in found.evidence), found.evidence


def test_a_side_write_may_fail():
    side, real = ran(AUDIT, 1, fate="discarded"), ran(INSERT, 2, fate="committed")
    assert kinds(statements=[side, real], exchanges=[request()]) == ["swallowed-error?"]
    assert kinds(statements=[side], exchanges=[request(line="GET /a")]) == ["swallowed-error?"]


def test_swallowed_error():
    failed = ran(AUDIT, 1, error="40P01")
    case = {"strikes": [Strike("deadlock", 1, failed)], "exchanges": [request()]}
    assert kinds(statements=[failed], **case) == ["swallowed-error?"]
    assert kinds(statements=[failed, ran(AUDIT, 2, fate="committed")], **case) == []
    assert kinds(statements=[failed], exchanges=[request()]) == []  # the service's own conflict


def test_invariants():
    assert kinds(looks.Violations("no orphans", 2)) == ["broken-invariant"]
    assert kinds(looks.Violations("no orphans", 0)) == []


@pytest.mark.parametrize(
    ("effects", "settled", "more", "expected"),
    [
        ({"1": 1}, {"1"}, {}, []),
        ({"1": 2}, {"1"}, {}, ["duplicate-effect"]),
        ({"1": 2}, {"1"}, {"at_least_once": frozenset({"pay"})}, []),
        ({"1": 1}, set(), {}, ["orphaned-effect"]),
        ({}, {"1"}, {"at_least_once": frozenset({"pay"})}, ["orphaned-effect"]),
        ({}, set(), {"stuck": {"1"}}, ["not-reconciled"]),
        ({"1": 1}, set(), {"stuck": {"1"}, "final": False}, []),
    ],
)
def test_books(effects, settled, more, expected):
    books = looks.Books(
        effects={"pay": effects}, settled={"pay": settled}, **{"final": True, **more}
    )
    assert kinds(books) == expected
