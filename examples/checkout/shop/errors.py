"""The failures that the service tells apart."""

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


def timeout_kind(error: Exception) -> str | None:
    if isinstance(error, CheckoutTimeout):
        return "checkout"
    if isinstance(error, asyncpg.PostgresError):
        return TIMEOUTS.get((error.sqlstate, error.message))
    return None
