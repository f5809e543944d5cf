"""From a window of samples to a diagnosis. Nothing here does I/O or reads a clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from poolproof.durations import format_duration
from poolproof.history.findings import Finding
from poolproof.live.causes import Causes
from poolproof.live.headroom import server_exhausted, tight_allowances
from poolproof.live.lasting import lasting_time
from poolproof.live.pools import PAUSED, Pool, pools_in
from poolproof.live.samples import Window
from poolproof.live.settings import Limits, Scope
from poolproof.live.sight import blind_spots
from poolproof.live.waiting import Waiting, judge_waiting

# Of several errors, the first in this order is the diagnosis, unless the server itself is full.
FAULTS = (
    "lock-contention",
    "leaked-transaction",
    "held-across-call",
    "slow-query",
    "server-connections-exhausted",
    "pool-too-small",
)
DIAGNOSES = ("healthy", *FAULTS, "unknown")
_NAMED_AS_WARNINGS = ("leaked-transaction", "held-across-call", "slow-query")
_UNEXPLAINED = (
    "Requests wait or fail ({}), but nothing on this database explains it. The service may be "
    "slow elsewhere, or hold connections outside transactions: --metrics tells those apart."
)


@dataclass
class Diagnosis:
    name: str
    findings: list[Finding]  # the one that gave the name comes first
    problems: list[str]
    pools: list[Pool]
    waiting: Waiting
    notes: list[str] = field(default_factory=list)


def diagnose(
    window: Window, scope: Scope, limits: Limits, logged: Mapping[int, str] | None = None
) -> Diagnosis:
    lasting = lasting_time(window.seconds, limits)
    waiting = judge_waiting(window, limits.pool_wait, lasting)
    pools = pools_in(window, scope, lasting) if len(window.samples) >= 3 else []
    causes = [
        Causes(pool, [p for p in pools if p is not pool], window, waiting, limits, logged or {})
        for pool in pools
    ]
    findings = [found for cause in causes for found in _findings(cause)]
    full = server_exhausted(window, lasting)
    if not full:
        findings += tight_allowances(window, pools, waiting, lasting)
    # A bigger pool would hide any other cause, so it is considered only when there is none.
    if not full and not _errors(findings):
        suspects = sorted(causes, key=lambda cause: (cause.pool.frozen, -cause.pool.size))
        explained = [cause.too_small() for cause in suspects]
        explained += [cause.checked_out_idle() for cause in suspects]
        findings += [found for found in explained if found][:1]
    findings.sort(key=_rank)
    findings[:0] = [full] if full else []

    problems = window.problems + blind_spots(window, scope) + waiting.problems
    if not findings and not problems and window.refusals and len(window.samples) < 3:
        problems.append(f"The server had no connection for the probe: {window.refusals[-1][1]}")
    if waiting.somebody and not _errors(findings) and not problems:
        problems.append(_UNEXPLAINED.format("; ".join(waiting.evidence)))
    diagnosis = Diagnosis(_name(findings, problems), findings, problems, pools, waiting)
    if diagnosis.name == "healthy":
        diagnosis.notes = _caveats(pools, waiting, limits)
    return diagnosis


def _findings(causes: Causes) -> list[Finding]:
    hold, slow = causes.hold(), causes.slow_query()
    if hold and slow:
        pool, limits = causes.pool, causes.limits
        if pool.doing("running", limits.pool_wait).share > pool.holds(limits.hold / 3).share:
            hold.severity = "warning"
    found = [found for found in (causes.leak(), causes.lock_contention(), hold, slow) if found]
    return found or [found for found in [causes.long_transaction()] if found]


def _errors(findings: list[Finding]) -> list[Finding]:
    return [found for found in findings if found.severity == "error"]


def _rank(found: Finding) -> tuple[bool, int]:
    order = FAULTS.index(found.kind) if found.kind in FAULTS else len(FAULTS)
    return found.severity != "error", order


def _name(findings: list[Finding], problems: list[str]) -> str:
    if _errors(findings):
        return findings[0].kind if findings[0].kind in FAULTS else "unknown"
    if problems:
        return "unknown"
    return next((found.kind for found in findings if found.kind in _NAMED_AS_WARNINGS), "healthy")


def _caveats(pools: list[Pool], waiting: Waiting, limits: Limits) -> list[str]:
    notes = []
    for pool in pools:
        if pool.full and not pool.frozen and not waiting.measured:
            notes.append(
                f"{pool.key} had no connection to spare. Only --url, --metrics or --pgbouncer "
                "can show whether requests queue for it."
            )
        last, sessions = pool.views[-1]
        pause = max((last.age(s.since) for s in sessions if s.activity in PAUSED), default=0)
        if limits.slow_query <= pause < pool.lasting:
            notes.append(
                f"{pool.key} had been idle in a transaction for {format_duration(pause)} when the "
                "window ended, which is too short to judge. Probe again, or for longer."
            )
    return notes
