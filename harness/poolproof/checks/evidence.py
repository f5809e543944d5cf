"""Sentences that several checks use."""

from poolproof.durations import format_duration
from poolproof.history.events import Connection
from poolproof.history.history import History
from poolproof.history.looks import Backend


def backend_state(connection: Connection, backend: Backend | None) -> str:
    if not backend:  # it has ended, or a pooler hides the server's pid
        return f"connection {connection.pid} was in a transaction, by the server's own status"
    age = format_duration(backend.age)
    return f"backend {backend.pid} is {backend.state}, for {age}, holding {backend.locks} locks"


def request_outcome(history: History) -> list[str]:
    return [
        f"the request {exchange.outcome} after {format_duration(exchange.seconds)}"
        if exchange.ending != "hung-up"
        else "the client hung up"
        for exchange in history.sent("operation")[-1:]
    ]


def bystander_outcome(history: History) -> list[str]:
    limit = format_duration(history.usual.pool_wait)
    return [
        f"the bystander {exchange.outcome} after {format_duration(exchange.seconds)}"
        f" (limit {limit})"
        for exchange in history.sent("bystander", "holder")[-1:]
    ]
