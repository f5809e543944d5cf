"""Checks: pure functions from a case's history to findings."""

from collections.abc import Callable, Iterable

from poolproof.checks import (
    books,
    calls,
    error_contract,
    guardrails,
    leaks,
    process,
    queue,
    session,
    writes,
)
from poolproof.history.findings import Finding
from poolproof.history.history import History

Check = Callable[[History], Iterable[Finding]]

CHECKS: list[Check] = [
    process.crash,
    process.unclean_shutdown,
    queue.self_deadlock,
    leaks.leaked_transaction,
    leaks.lost_capacity,
    leaks.no_comeback,
    leaks.connections_pile_up,
    session.shared_transaction,
    session.dead_connection_kept,
    session.stray_cancel,
    session.leaked_settings,
    session.leaked_advisory_locks,
    calls.obstruction,
    calls.no_timeout,
    calls.retry_storm,
    queue.unbounded_wait,
    queue.starved_waiter,
    writes.false_success,
    writes.swallowed_error,
    books.broken_invariant,
    books.books_disagree,
    guardrails.timeouts,
    guardrails.timeout_never_fires,
    guardrails.failed_initialisation,
    guardrails.idempotency_keys,
    guardrails.headroom,
    guardrails.invalid_settings,
    error_contract.disclosures,
    error_contract.declared_replies,
]


def judge(history: History) -> list[Finding]:
    return [finding for check in CHECKS for finding in check(history)]
