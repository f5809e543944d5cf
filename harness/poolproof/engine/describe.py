"""Reading a finished trial: where its fault landed, what it showed, and how to tell of it."""

import re
from collections.abc import Sequence
from time import monotonic
from typing import Literal

from poolproof.engine.cases import Case, Clue
from poolproof.engine.steps import Event, label
from poolproof.engine.trial import Trial
from poolproof.history.events import Statement
from poolproof.history.findings import Finding, Span, SpanLane
from poolproof.history.history import History
from poolproof.history.looks import Comeback, Exit, Lingering, Obstruction

DAMAGE = {"leaked-transaction", "leaked-connection", "poisoned-connection", "crash"}
MOST_SPANS = 40  # of each lane
MOST_LOG_LINES = 8
_TROUBLE = re.compile(r"error|exception|fatal|panic|warn|fail|timed? ?out|lost", re.IGNORECASE)


def struck_a_stranger(trial: Trial) -> bool:
    """A BEGIN or a ping is anybody's until the statement that follows it."""
    history, step = trial.history, trial.case.step
    if not (step and step.sql and history.strikes and trial.is_foreign(step.sql)):
        return False
    strike, requests = history.strikes[0], history.sent("operation")
    if not isinstance(strike.target, Statement) or not requests or trial.stopped:
        return False
    later = history.statements[history.statements.index(strike.target) + 1 :]
    same = [s for s in later if s.connection is strike.target.connection]
    if step.kind not in ("begin", "ping", "set") or not (requests[0].ok or same):
        return False
    following = next((s.sql for s in same or later if s.sql.ordinary), None)
    return requests[0].ok and trial.is_foreign(following)


def clues(trial: Trial, findings: list[Finding]) -> set[Clue]:
    history, step, found = trial.history, trial.case.step, set(trial.clues)
    if not any(finding.kind in DAMAGE for finding in findings):
        found.add("whole")
    if not (history.strikes and step and (target := history.strikes[0].target)):
        return found
    others = history.sent("bystander", "holder", "before", "again")
    end = min(
        (exchange.sent for exchange in others if exchange.sent > target.at), default=monotonic()
    )
    events: list[Event] = [*history.statements, *history.calls]
    later = [e for e in events if target.at <= e.at < end and e is not target]
    statements = [e for e in later if isinstance(e, Statement)]
    repeats = sum(other.text == step.text for other in step.operation.steps)
    signs: dict[Clue, bool] = {
        "rollback": any(s.sql.kind.startswith("rollback") for s in statements),
        "more-sql": any(not trial.is_foreign(s.sql) for s in statements),
        "retry": sum(map(step.is_like, later)) >= repeats,
        "reconnect": bool(history.connections),
    }
    return found | {clue for clue, seen in signs.items() if seen}


def describe(
    finding: Finding, case: Case, trial: Trial | None = None, log: Sequence[str] = ()
) -> Finding:
    finding.operation = finding.operation or (case.operation.name if case.operation else None)
    finding.cases, finding.fault = [case.id], case.fault
    if case.step:
        finding.step, finding.statement = case.step.name, finding.statement or case.step.text
    if trial:
        finding.log = telling_lines([*log, *trial.reconciler_log])
        finding.timeline = timeline(trial.history)
    return finding


def telling_lines(log: list[str]) -> list[str]:
    """The lines that say what went wrong, rather than stack frames and access logs."""
    telling = [line for line in log if _TROUBLE.search(line) and not line[:1].isspace()]
    return (
        list(dict.fromkeys(telling))[:MOST_LOG_LINES] or list(dict.fromkeys(log))[-MOST_LOG_LINES:]
    )


def _telling_part(history: History) -> tuple[float, float]:
    """Of a repeated experiment only the last round, and not the follow-up if that went well."""
    requests = history.sent("operation")
    kinds = {type(look) for look in history.looks}
    repeated = requests and (Obstruction in kinds or not history.strikes)
    first = requests[-1].sent if repeated else history.started
    follow_up = [e.sent for e in history.sent("before", "again") if e.sent > first]
    went_well = kinds.isdisjoint((Comeback, Lingering, Exit))
    return first, follow_up[0] if follow_up and went_well else float("inf")


def timeline(history: History) -> list[Span]:
    now, (first, last) = monotonic(), _telling_part(history)
    spans: list[Span] = []

    def add(lane: SpanLane, text: str, start: float, end: float | None, ok: bool) -> None:
        if first <= start < last and sum(span.lane == lane for span in spans) < MOST_SPANS:
            state: Literal["open", "ok", "failed"] = "ok" if ok else "failed" if end else "open"
            spans.append(Span(lane, text, start - first, (end or now) - first, state))

    for exchange in history.exchanges:
        if exchange.role != "health":
            lane: SpanLane = "bystander" if exchange.role in ("bystander", "holder") else "request"
            add(
                lane,
                f"{exchange.request} {exchange.outcome}",
                exchange.sent,
                exchange.done,
                exchange.ok,
            )
    statements = [s for s in history.statements if s.sql not in history.usual.background or s.error]
    for statement in statements:
        failed = statement.error or statement.undelivered
        add("connection", statement.sql.text or "(empty)", statement.at, statement.done, not failed)
    for transaction in dict.fromkeys(s.transaction for s in statements if s.transaction):
        fate = "committed" if transaction.committed else "rolled back"
        text = fate if transaction.ended else "still open"
        add("transaction", text, transaction.began, transaction.ended, transaction.committed)
    for call in history.calls:
        add("provider", label(call), call.at, call.done, (call.status or 500) < 400)
    for strike in history.strikes:
        add("fault", strike.fault, strike.at, strike.at, False)
    return spans
