"""What does the service do while something else is slow, silent or failing?"""

import statistics
from collections.abc import Iterator
from itertools import pairwise

from poolproof.checks.evidence import backend_state
from poolproof.durations import format_duration
from poolproof.history.events import Call
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import Attempts, Obstruction, Silence

STORM_ATTEMPTS = 10
STORM_GAP_SECONDS = 0.025


def obstruction(history: History) -> Iterator[Finding]:
    looks = history.seen(Obstruction)
    if len(looks) < 2:  # once could be a hiccup
        return
    last = looks[-1]
    in_transaction = all(look.open_transaction for look in looks)
    blocked = all(look.blocked and look.served_after for look in looks)
    if not (in_transaction or blocked):
        return
    evidence = []
    if last.open_transaction:
        evidence.append(backend_state(last.open_transaction, last.backend))
    if blocked:
        evidence.append(
            f"the bystander waited all of {format_duration(last.seconds)}"
            f" (limit {format_duration(history.usual.pool_wait)}), and was served once that ended"
        )
    if not in_transaction and any(look.worker_blocked for look in looks):
        summary = "a route with no SQL stalls too, so the worker is the limit, not the pool"
        yield finding("blocked-worker", summary, *evidence)
    elif isinstance(last.awaited, Call):
        held = "a transaction stays open" if in_transaction else "a connection stays checked out"
        yield finding("held-across-call", f"{held} while a provider is awaited", *evidence)
    else:
        yield finding("held-by-reader", "a client that reads slowly keeps a connection", *evidence)


def no_timeout(history: History) -> Iterator[Finding]:
    for look in history.seen(Silence):
        if not look.gave_up:
            call = isinstance(look.target, Call)
            silent = "a silent provider" if call else "a silent database"
            yield finding(
                "guardrail",
                f"the service does not give up on {silent} within limits.request",
                f"it was still waiting after {format_duration(look.seconds)}",
                fix="Give the HTTP client a timeout shorter than limits.request."
                if call
                else "Give statements a deadline on the client's side, and discard the connection "
                "when it passes: statement_timeout cannot help when the reply is lost.",
            )


def retry_storm(history: History) -> Iterator[Finding]:
    for look in history.seen(Attempts):
        if len(look.times) < STORM_ATTEMPTS:
            continue
        gap = statistics.median(later - earlier for earlier, later in pairwise(look.times))
        if gap < STORM_GAP_SECONDS or not look.gave_up:
            lacks = "back-off" if gap < STORM_GAP_SECONDS else "bound"
            yield finding(
                "retry-storm",
                f"{look.what} is retried with no {lacks}",
                f"{len(look.times)} attempts, typically {format_duration(gap)} apart"
                + ("" if look.gave_up else ", and it had not given up"),
            )
