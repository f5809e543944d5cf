import pytest

from poolproof.report.redact import redact
from report.results import failing, saying

KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIhunter2\nhunter2==\n-----END RSA PRIVATE KEY-----"


def logged(text, secrets=()):
    result = failing()
    result.findings[0].log = text.split("\n")
    return "\n".join(redact(result, secrets).findings[0].log)


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("cannot reach postgresql://app:hunter2@db:5432/shop", "@db:5432/shop"),
        ("redis://:a@hunter2@cache/0", "@cache/0"),
        ("Authorization: Token hunter2", "Authorization"),
        ("sent Bearer hunter2.x and got 401", "got 401"),
        ("{'cookie': 'sid=hunter2; a=b', 'host': 'x'}", "'host': 'x'"),
        ("jwt eyJhbGciOiJIUzI1NiJ9.hunter2.c2ln expired", "expired"),
        ("GET /a?api_key=hunter2&page=2", "&page=2"),
        ("host=db password='a hunter2' dbname=shop", "dbname=shop"),
        ('{"clientSecret": "a \\" hunter2", "level": 50}', '"level": 50'),
        ('{"msg": "{\\"password\\": \\"a hunter2\\"}"}', "msg"),
        ("\x1b[36mpassword\x1b[0m=\x1b[35mhunter2", "password="),
        ("charging with sk_live_hunter2hunter2", "charging with"),
        (f"before\n{KEY}\nafter", "after"),
        (KEY.partition("\n")[2] + "\nafter", "after"),
        ("[parameters: ('a]', 'hunter2')]", "[parameters: "),
        ("[parameters: ('cut short hunter2", "[parameters: "),
        ("INFO sqlalchemy.engine.Engine [generated in 0.0001s] ('hunter2',)", "generated in"),
        ("DETAIL:  Key (email)=(hunter2 (x)) already exists.", ") already exists."),
        ("DETAIL:  Key (lower(email::text))=(hunter2) already exists.", "lower(email"),
        ("  detail: 'Failing row contains (1, hunter2).',", "Failing row"),
        ("DETAIL:  Failing row contains (1, hunter2", "Failing row"),
        ("DETAIL:  parameters: $1 = 'hunter2'", "parameters"),
        ("  parameters: [\n    'hunter2',\n    7\n  ],\n  code: '23505'", "code: '23505'"),
        ('invalid input syntax for type uuid: "hunter2"', "type uuid"),
        ("[SQL: INSERT INTO users (name) VALUES ('it''s hunter2')]", "users (name) VALUES (?)]"),
        ("can't run: update users set name = 'hunter2'", "can't run: update users set name = ?"),
        ('{"sql": "select 1 from \\"t\\" where a = \'hunter2\'"}', "where a = ?"),
        ("query='SELECT a FROM t WHERE b = \\'hunter2\\''", "SELECT a FROM t"),
        ("INSERT INTO t\n  VALUES ('a'),\n  ('hunter2')\nnext: 'kept'", "next: 'kept'"),
        ("LINE 1: ...name = 'hunter2' and", "LINE 1: ...name = ?"),
    ],
)
def test_what_looks_secret_goes_and_the_rest_stays(line, kept):
    clean = logged(line)
    assert "hunter2" not in clean
    assert kept in clean


@pytest.mark.parametrize(
    "line",
    [
        'INFO: 127.0.0.1:5000 - "POST /orders/7/pay HTTP/1.1" 500',
        '  File "/srv/app.py", line 12, in pay',
        "KeyError: 'order_id'",
        "basic authentication failed for user 'ann'",
        "QueuePool limit of size 1 overflow 0 reached, connection timed out, timeout 30.00",
        "    at /srv/node_modules/pg-pool/index.js:45:11 (http://localhost:80/@scope)",
        '    await conn.execute("update orders set paid = true where id = ?", order_id)',
    ],
)
def test_an_ordinary_line_is_left_alone(line):
    assert logged(line) == line


def test_a_given_secret_goes_from_every_field_in_every_spelling():
    secret = 'p@ss w/rd"é-long'
    spellings = [secret, "p%40ss%20w%2Frd%22%C3%A9-long", 'p@ss w/rd\\"\\u00e9-long']
    result = saying(" ".join(spellings))
    assert "-long" not in repr(redact(result, iter([secret, ""])))
    assert "-long" in repr(result)


def test_a_password_that_is_a_plain_word_breaks_no_id_or_replay():
    result = failing()
    clean = redact(result, ["pay", "error", "fail"])
    assert (clean.cases, clean.verdict) == (result.cases, "fail")
    assert clean.findings[1].replay == result.findings[1].replay
    assert logged("pay for payments", ["pay"]) == "[redacted] for payments"
