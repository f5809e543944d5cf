"""The guardrail and error-contract checks, on written-out histories."""

import json

import pytest

from poolproof.checks import judge
from poolproof.history.events import Call, Connection, Exchange, Statement, Transaction
from poolproof.history.guardrails import (
    ErrorReply,
    FailedInitialisation,
    Headroom,
    InvalidStart,
    Log,
    Proof,
    Setting,
    Timeouts,
)
from poolproof.history.history import History, Usual
from poolproof.wire.shapes import shape

READ = shape(b'SELECT "id", "name"\n  FROM "products" WHERE id = 7')
SET = shape(b"SET statement_timeout = 500")
GOOD = {"statement_timeout": 2, "lock_timeout": 1, "transaction_timeout": 3}
PASSWORD = "0123456789abcdef"


def says(*looks, **fields):
    findings = judge(History(looks=list(looks), **fields))
    assert all(finding.severity == "warning" for finding in findings)
    return [finding.summary for finding in findings]


def assert_says(summaries, part):
    assert [part in summary for summary in summaries] == ([True] if part else []), summaries


def statement(sql=READ, connection=None, **fields):
    return Statement(connection or Connection("service", 0), sql, 1, **fields)


def timeouts(seconds, at=None, source="session", **fields):
    settings = {name: Setting(value, source) for name, value in seconds.items()}
    return Timeouts(at or statement(), "now", settings, list(GOOD), **fields)


@pytest.mark.parametrize(
    ("seconds", "part"),
    [
        (GOOD, None),
        ({"statement_timeout": 2, "lock_timeout": 1}, None),  # before PostgreSQL 17
        (GOOD | {"statement_timeout": 0}, "with no statement_timeout"),
        (GOOD | {"lock_timeout": 2}, "lock_timeout is not below statement_timeout"),
        (GOOD | {"transaction_timeout": 2}, "statement_timeout is not below transaction_timeout"),
        (GOOD | {"transaction_timeout": 61}, "longer than guardrails.at_most"),
    ],
)
def test_timeouts(seconds, part):
    assert_says(says(timeouts(seconds, at_most={"transaction_timeout": 60})), part)


def test_behind_transaction_pooling_a_set_counts_only_in_its_own_transaction():
    pooled = Usual(transaction_pooling=True)
    assert_says(says(timeouts(GOOD), usual=pooled), "with no statement_timeout")
    assert says(timeouts(GOOD, source="user"), usual=pooled) == []
    connection = Connection("service", 0)
    connection.transaction = Transaction(connection, 0)
    local = statement(SET, connection, transaction=connection.transaction)
    look = timeouts(GOOD, at=statement(READ, connection))
    assert says(look, usual=pooled, statements=[local]) == []


@pytest.mark.parametrize(
    ("ended_by", "part"), [("timeout", None), ("service", "gives up"), ("other", "not what ends")]
)
def test_proof(ended_by, part):
    assert_says(says(Proof("lock_timeout", 0.25, 0.2, ended_by)), part)


@pytest.mark.parametrize(
    ("then", "recovered", "part"),
    [
        ([], True, None),
        ([SET, READ], True, None),
        ([shape(b"select 1")], True, None),
        ([READ], True, "handed out"),
        ([], False, "does not recover"),
    ],
)
def test_failed_initialisation(then, recovered, part):
    failed = statement(SET, error="57014")
    statements = [failed, *(statement(sql, failed.connection) for sql in then), statement()]
    look = FailedInitialisation(failed, recovered)
    assert_says(says(look, statements=statements, usual=Usual(bystander={READ: 1})), part)


def charge(key, status, reference="1", ledger="pay"):
    return Call("service", "pay", "POST /charges", 0, 1, status, key, ledger, reference)


LOOKUP = Call("service", "pay", "GET /charges", 0, 1, 200)


@pytest.mark.parametrize(
    ("calls", "part"),
    [
        ([charge("a", None), charge("a", 200)], None),
        ([charge("a", 402), charge("b", 200)], None),
        ([charge("a", None), charge("b", 200, reference="2")], None),
        ([charge("a", 500), LOOKUP, charge("b", 200)], None),
        ([charge(None, 200, ledger="mail")], None),
        ([charge(None, 200)], "no idempotency key"),
        ([charge("a", 500), charge("b", 200)], "new idempotency key"),
        ([charge("a", None), LOOKUP, charge("b", 200)], "new idempotency key"),
    ],
)
def test_idempotency_keys(calls, part):
    assert_says(says(calls=calls, usual=Usual(at_least_once=frozenset({"mail"}))), part)


def test_headroom():
    assert says(Headroom(20, 4, 10, 100, 10)) == []
    assert_says(says(Headroom(20, 4, 11, 100, 10)), "too few")


@pytest.mark.parametrize(
    ("ready", "code", "part"),
    [(False, 1, None), (True, None, "starts"), (False, 0, "code 0"), (False, None, "keeps")],
)
def test_invalid_settings(ready, code, part):
    assert_says(says(InvalidStart({"TIMEOUT": "0"}, ready, code)), part)


def reply(text="", status=500, **headers):
    body = json.dumps({"error": text}).encode()
    return Exchange("operation", "GET /", 0, 2, "replied", status, status == 200, headers, body)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("internal error at 12:30:01; select a product from the list", None),
        ('SELECT "id", "name"\n FROM "products" WHERE id = $1', "SQL"),
        ("SELECT &quot;id&quot;, &quot;name&quot; FROM &quot;products&quot; WHERE id = 7", "SQL"),
        ("ERROR: deadlock detected", "error message"),
        ('  File "/app/main.py", line 3, in get', "stack trace"),
        ("at Pool.query (/app/node_modules/pg-pool/index.js:45:11)", "stack trace"),
        ("at com.shop.Orders.pay(Orders.java:31)", "stack trace"),
        ("goroutine 7 [running]:", "stack trace"),
        (f"cannot reach postgresql://service:{PASSWORD}@db", "password"),
    ],
)
def test_what_a_failed_reply_shows(text, part):
    assert_says(says(Log([], PASSWORD), exchanges=[reply(text)], statements=[statement()]), part)


def test_a_good_reply_is_suspect_only_if_a_statement_failed_under_it():
    exchanges = [reply("deadlock detected", 200)]
    assert says(exchanges=exchanges, statements=[statement()]) == []
    assert_says(says(exchanges=exchanges, statements=[statement(error="40P01")]), "error message")


def test_the_password_in_a_header():
    assert_says(says(Log([], PASSWORD), exchanges=[reply(reason=PASSWORD)]), "password")


def test_the_password_in_the_log():
    assert says(Log(["connecting to db"], PASSWORD)) == []
    assert_says(says(Log([f"password={PASSWORD}"], PASSWORD)), "the log holds")


@pytest.mark.parametrize(
    ("declared", "part"),
    [
        ({"statuses": [503], "with_headers": ["Trace"], "raises": {"a": 1}, "keeps": {"b": 0}}, ""),
        ({"statuses": [500]}, "the status is not 500"),
        ({"with_headers": ["Retry-After"]}, "has no Retry-After"),
        ({"without_headers": ["Trace"]}, "has a Trace"),
        ({"without_headers": ["Retry-After"]}, ""),
        ({"unmet": "code == 'busy' is false"}, "not as `expect` has it"),
        ({"raises": {"a": 0}}, "a does not rise"),
        ({"raises": {"a": None}}, "a does not rise"),
        ({"keeps": {"b": 1}}, "b rises"),
    ],
)
def test_declared_replies(declared, part):
    assert_says(says(ErrorReply("x", "", reply(status=503, trace="1"), **declared)), part)


def test_a_declared_error_needs_a_reply_that_hides_its_message():
    dropped = Exchange("operation", "GET /", 0, 1, "dropped")
    assert_says(says(ErrorReply("x", "", dropped)), "gets no reply")
    message = "could not extend file: no space left"
    chatty = reply(message)
    assert_says(says(ErrorReply("x", message, chatty), exchanges=[chatty]), "error message")
