"""What poolproof can find, and the usual fix for each kind."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]
SpanLane = Literal["request", "connection", "transaction", "provider", "bystander", "fault"]


class Kind(NamedTuple):
    severity: Severity
    fix: str


KINDS: dict[str, Kind] = {
    "leaked-transaction": Kind(
        "error",
        "End the transaction and release the connection in a finally block that also covers "
        "BEGIN. If ROLLBACK fails or times out, discard the connection instead of pooling it.",
    ),
    "leaked-connection": Kind(
        "error",
        "Release the connection on every path, including a failed BEGIN or ROLLBACK and a "
        "cancelled request. Make one pool per process, at start-up.",
    ),
    "poisoned-connection": Kind(
        "error",
        "Run a transaction on one checked-out connection from BEGIN to COMMIT, and discard a "
        "connection whose state is in doubt.",
    ),
    "leaked-session-state": Kind(
        "error",
        "Use state that ends with the transaction (SET LOCAL, pg_advisory_xact_lock), or reset "
        "the connection when it is released.",
    ),
    "held-across-call": Kind(
        "error",
        "Split the work: a short transaction that records the intent, the call with no "
        "connection checked out, then a short transaction that records the outcome.",
    ),
    "self-deadlock": Kind(
        "error",
        "Pass the connection down, or release it before taking another. A bigger pool only "
        "moves the deadlock to a busier moment.",
    ),
    "unbounded-wait": Kind(
        "error", "Give the pool a checkout timeout, and answer 503 when it expires."
    ),
    "starved-waiter": Kind(
        "error",
        "Upgrade the pool: it must wake a waiter whenever a slot frees, also when the slot's "
        "connection died. Check that releasing needs no worker that the waiters occupy.",
    ),
    "pool-wait": Kind(
        "error",
        "Shorten the time for which each request holds its connection. Raise the pool size only "
        "if that time is all spent in queries.",
    ),
    "crash": Kind(
        "error",
        "Handle errors on idle and on checked-out connections, and await every promise or task "
        "that touches the database.",
    ),
    "false-success": Kind(
        "error",
        "Reply only after COMMIT succeeded. An error caught inside a transaction has aborted it: "
        "rethrow, or wrap the statement in a savepoint.",
    ),
    "broken-invariant": Kind(
        "error", "Put the writes that belong together in one transaction, on one connection."
    ),
    "duplicate-effect": Kind(
        "error",
        "Store an idempotency key before the call and send the same one on every retry. After a "
        "server error, look the effect up before trying a new key.",
    ),
    "orphaned-effect": Kind(
        "error",
        "Commit the intent before the call, treat a failed call as unknown rather than as "
        "declined, and let a reconciler look the outcome up.",
    ),
    "not-reconciled": Kind(
        "error",
        "Run a reconciler that claims stuck rows by lease, asks the provider, and survives its "
        "own failures.",
    ),
    "unclean-shutdown": Kind(
        "error", "On SIGTERM stop accepting, finish the requests in flight, close the pool, exit."
    ),
    "slow-query": Kind("error", "Read the statement's plan, and bound it with statement_timeout."),
    "lock-contention": Kind(
        "error", "Shorten the transaction at the root of the chain, and set lock_timeout."
    ),
    "pool-too-small": Kind(
        "error", "Raise the pool size, keeping size x instances under max_connections."
    ),
    "server-connections-exhausted": Kind(
        "error", "Lower pool size x instances, or put a pooler in front of the server."
    ),
    "long-transaction": Kind(
        "warning", "Shorten the transaction: it holds locks and keeps vacuum from cleaning up."
    ),
    "guardrail": Kind("warning", "Set the limit that the summary names."),
    "error-contract": Kind(
        "warning", "Map database errors to replies in one place, and keep their text in the log."
    ),
    "swallowed-error": Kind(
        "warning", "If the write matters, fail the request when the write fails."
    ),
    "retry-storm": Kind("warning", "Cap the attempts, and back off with jitter between them."),
    "held-by-reader": Kind(
        "warning",
        "Read a page at a time and release the connection between pages, or stream from a pool "
        "of its own with a write timeout.",
    ),
    "blocked-worker": Kind(
        "warning", "Use more workers or threads, and keep blocking calls off the event loop."
    ),
}


@dataclass
class Span:
    """A bar on a finding's timeline, in seconds from the start of its case."""

    lane: SpanLane
    label: str
    start: float
    end: float
    state: Literal["ok", "failed", "open"] = "ok"


@dataclass
class Finding:
    kind: str
    summary: str
    severity: Severity = "error"
    operation: str | None = None
    cases: list[str] = field(default_factory=list)  # the first is the one described and replayed
    step: str | None = None
    statement: str | None = None  # literals removed; or a provider call, as "POST /charges"
    fault: str | None = None
    evidence: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    fix: str = ""
    replay: str | None = None
    timeline: list[Span] = field(default_factory=list)
    accepted: str | None = None  # the reason given in [[accept]]; the severity is then "warning"


def finding(
    kind: str, summary: str, *evidence: str, severity: Severity | None = None, fix: str = ""
) -> Finding:
    """A finding with its kind's usual severity and fix, unless others are given."""
    usual = KINDS[kind]
    return Finding(
        kind, summary, severity or usual.severity, evidence=list(evidence), fix=fix or usual.fix
    )
