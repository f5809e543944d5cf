"""Does the process survive faults, and leave in good order when asked?"""

from collections.abc import Iterator

from poolproof.checks.evidence import request_outcome
from poolproof.durations import format_duration
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import Exit, Shutdown


def crash(history: History) -> Iterator[Finding]:
    for look in history.seen(Exit)[:1]:
        how = "a worker died" if look.code is None else f"it exited with code {look.code}"
        yield finding(
            "crash", f"the {look.source} does not survive", how, *request_outcome(history)
        )


def unclean_shutdown(history: History) -> Iterator[Finding]:
    for look in history.seen(Shutdown):
        if not look.exited:
            yield finding(
                "unclean-shutdown",
                "the service does not exit after SIGTERM",
                f"it was still running after {format_duration(look.seconds)}"
                f" (limit {format_duration(history.usual.shutdown)})",
            )
        elif look.in_flight and not look.in_flight.ok:
            yield finding(
                "unclean-shutdown",
                "SIGTERM drops the work in flight",
                f"the request {look.in_flight.outcome}",
                severity="warning",
            )
