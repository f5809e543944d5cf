"""The failures that the service tells apart, and what the client hears of each."""

from dataclasses import dataclass, field

import asyncpg

# The SQLSTATE alone proves nothing: 57014 is also a plain cancel, and 55P03 is also NOWAIT.
TIMEOUTS = {
    ("57014", "canceling statement due to statement timeout"): "statement",
    ("55P03", "canceling statement due to lock timeout"): "lock",
}


class Refusal(Exception):
    """An expected no, such as a 404. Its reason is meant for the client."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason


class CheckoutTimeout(Exception):
    """No connection could be had in time."""


@dataclass(frozen=True)
class Failure:
    status: int
    reason: str
    timeout: str | None = None  # the kind under which it is counted
    headers: dict[str, str] = field(default_factory=dict)


class Failures:
    def explain(self, error: Exception) -> Failure:
        """The client gets no SQL, server message or trace."""
        if kind := self.timeout_kind(error):
            return Failure(503, "busy", kind)  # no Retry-After: retries in step deepen an overload
        return Failure(500, "internal error")

    def timeout_kind(self, error: Exception) -> str | None:
        if isinstance(error, CheckoutTimeout):
            return "checkout"
        if isinstance(error, asyncpg.PostgresError):
            return TIMEOUTS.get((error.sqlstate, error.message))
        return None
