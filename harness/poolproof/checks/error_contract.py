"""What does a failure look like from outside?

`disclosures` reads every case's replies and log, so it does next to nothing for a good reply.
No finding quotes a reply, which may hold the very thing that should not be shown.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from poolproof.history.events import Exchange
from poolproof.history.findings import Finding, finding
from poolproof.history.guardrails import ErrorReply, Log
from poolproof.history.history import History

SERVER_MESSAGE = re.compile(
    r"canceling statement due to|terminating connection due to|deadlock detected"
    r"|could not serialize access|could not obtain lock on|current transaction is aborted"
    r"|violates (?:check|unique|foreign key|not-null|exclusion) constraint"
    r"|in a read-only transaction|permission denied for (?:table|schema|relation|sequence)"
    r"|too many clients already|the database system is (?:starting up|shutting down)"
)
STACK_FRAME = re.compile(
    r"Traceback \(most recent call last\)|\.py(?:\\?\"|&quot;), line \d"  # Python
    r"|\.[cm]?[jt]s:\d+:\d+|\(node:[\w/]+:\d+:\d+\)"  # Node.js
    r"|\.(?:java|kt|scala):\d+\)|goroutine \d+ \[|\.rb:\d+:in |\.cs:line \d|\.php\(\d+\): "
)
_ESCAPE = re.compile(r"\\u[0-9a-f]{4}|\\[nrt]|&#?\w+;")
_VALUE = re.compile(r"[?$]")
FEWEST_WORDS, MOST_WORDS, FEWEST_LETTERS = 3, 8, 16


def disclosures(history: History) -> Iterator[Finding]:
    logs = history.seen(Log)
    password = logs[0].password if logs else None
    if password and any(password in line for log in logs for line in log.lines):
        yield finding(
            "error-contract",
            "the log holds the database password",
            fix="Log the host and the database's name, never the connection string.",
        )
    failures = [statement.at for statement in history.statements if statement.error]
    shown: dict[str, Exchange] = {}
    for exchange in history.exchanges:
        if password and password.encode() in exchange.body:
            shown.setdefault("the database password", exchange)
        # A good reply may rightly be about SQL or traces, unless a statement failed under it.
        if exchange.ending == "replied" and (
            not exchange.ok or any(exchange.sent <= at <= (exchange.done or at) for at in failures)
        ):
            for what in _internals(history, exchange, password):
                shown.setdefault(what, exchange)
    for what, exchange in shown.items():
        where = f"in the reply to {exchange.request}, with status {exchange.status}"
        yield finding("error-contract", f"a reply shows {what}", where)


def _internals(history: History, exchange: Exchange, password: str | None) -> Iterator[str]:
    text = "\n".join([*exchange.headers.values(), exchange.body.decode(errors="replace")])
    if password and password in text:
        yield "the database password"
    if STACK_FRAME.search(text):
        yield "a stack trace"
    words = _words(text)
    declared = (_words(look.message) for look in history.seen(ErrorReply))
    if SERVER_MESSAGE.search(text) or any(_telling(m) and m in words for m in declared):
        yield "the database's error message"
    openings = {_opening(s.sql.text) for s in history.statements if s.sql.ordinary}
    if any(opening and opening in words for opening in openings):
        yield "SQL"


def _words(text: str) -> str:
    """The same for a text however it was quoted, escaped or wrapped."""
    words = re.findall(r"\w+", _ESCAPE.sub(" ", text.lower()))
    return f" {' '.join(words)} "


def _telling(words: str) -> bool:
    return len(words.split()) >= FEWEST_WORDS and len(words.strip()) >= FEWEST_LETTERS


@lru_cache(maxsize=4096)
def _opening(sql: str) -> str:
    """A statement's words before its first value, if they are enough to know it by."""
    words = _words(" ".join(_words(_VALUE.split(sql[:1000])[0]).split()[:MOST_WORDS]))
    return words if _telling(words) else ""


def declared_replies(history: History) -> Iterator[Finding]:
    for look in history.seen(ErrorReply):
        for problem, evidence in _breaches(look):
            yield finding("error-contract", f"after {look.error}, {problem}", evidence)


def _breaches(look: ErrorReply) -> Iterator[tuple[str, str]]:
    exchange = look.exchange
    if exchange.ending != "replied":
        yield "the client gets no reply", f"the request {exchange.outcome}"
        return
    got = f"the request got status {exchange.status}"
    if look.statuses and exchange.status not in look.statuses:
        yield f"the status is not {' or '.join(map(str, look.statuses))}", got
    if look.unmet:
        yield "the reply is not as `expect` has it", look.unmet
    for name in look.with_headers:
        if name.lower() not in exchange.headers:
            yield f"the reply has no {name} header", got
    for name in look.without_headers:
        if name.lower() in exchange.headers:
            yield f"the reply has a {name} header", got
    for counter, rise in look.raises.items():
        if not rise:
            yield f"{counter} does not rise", "it is not published" if rise is None else got
    for counter, rise in look.keeps.items():
        if rise:
            yield f"{counter} rises", f"by {rise:g}"
