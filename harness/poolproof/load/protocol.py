"""What the harness and the Locust processes tell each other, as JSON.

The harness sends a Script, then an Order for each phase. Each process sends a Sheet many times a
second. A request belongs to the phase in which it was due, whenever it ends.
"""

from typing import Any, TypedDict

# No operation's name has a slash in it.
BYSTANDER, HEALTH, BEFORE = "/bystander", "/health", "/before"
PROBES = (BYSTANDER, HEALTH)
UNSENT = "not sent"
TOKEN_VARIABLE = "POOLPROOF_LOAD_TOKEN"


class Script(TypedDict):
    url: str
    headers: dict[str, str]
    timeout: float
    streams: dict[str, list[dict[str, Any]]]  # the requests of each arrival, in order
    poisson: bool
    locustfile: str | None
    workers: int
    bind: str


class Order(TypedDict):
    phase: int
    rates: dict[str, float]
    at_once: list[str]  # streams whose first arrival does not wait for its turn
    users: int
    values: dict[str, Any]
    cookies: dict[str, str]
    last: bool  # count what is still in flight as unfinished, and end


class Entry(TypedDict):
    phase: int
    name: str
    latency: str  # an encoded histogram, failures included
    longest: float
    succeeded: int
    seconds: float  # summed
    failures: dict[str, int]


class Sheet(TypedDict):
    node: str
    phase: int
    flying: list[int]  # the phases that still have requests in flight
    entries: list[Entry]
    lags: list[tuple[int, str]]  # by phase, how late arrivals were sent
    bystanders: list[tuple[int, float, float, float, bool]]  # phase, due, sent, done, success
    cpu: float
    last: bool
