"""What the engine measured or went to look at. Whether any of it is a fault is for the checks."""

from dataclasses import dataclass, field
from typing import NamedTuple

from poolproof.history.events import Call, Connection, Exchange, Source, Statement


class Backend(NamedTuple):
    """A row of pg_stat_activity."""

    pid: int
    state: str
    age: float
    query: str  # literals removed
    locks: int


@dataclass
class Lingering:
    """A connection was still in a transaction, and silent, some time after its request."""

    connection: Connection
    silent: float
    backend: Backend | None
    last: Statement | None


@dataclass
class Capacity:
    """How many bystanders could be served at once, after waiting for them."""

    expected: int
    reached: int
    waited: float
    limit: float
    attempts: list[Exchange]


@dataclass
class Comeback:
    """The operation was sent again with no fault, until it succeeded or time was up."""

    attempts: list[Exchange]


@dataclass
class ConnectionCount:
    before: int
    after: int
    requests: int
    capacity: int


@dataclass
class Exit:
    code: int | None  # None for a worker
    source: Source = "service"


@dataclass
class Shutdown:
    seconds: float
    exited: bool
    in_flight: Exchange | None


@dataclass
class Obstruction:
    """Whether bystanders got through while something slow was awaited."""

    awaited: Call | Exchange  # a parked call, or the reply that a client was slow to read
    seconds: float
    blocked: bool
    served_after: bool
    worker_blocked: bool
    open_transaction: Connection | None = None
    backend: Backend | None = None


@dataclass
class Exhaustion:
    """A request was sent while the pool was kept empty."""

    waiter: Exchange
    seconds: float
    ended: bool
    worker_blocked: bool


@dataclass
class Queued:
    """A request was left to wait, and after it ended a newcomer tried the pool."""

    waiter: Exchange
    freed: float  # from when nothing of ours held the pool
    newcomer: Exchange
    usual_seconds: float = 0.0


@dataclass
class Stall:
    """The operation went silent, with no fault in force and no provider to wait for."""

    request: Exchange
    seconds: float
    last: Statement | None
    cured_by_one_more: bool | None = None  # None until tried on a pool that is one larger


@dataclass
class SessionState:
    """Settings as the next borrower finds them, beside how they were before any operation."""

    pid: int
    allowed: dict[str, set[str]]  # an unset one is ""
    found: dict[str, str]
    ignored: frozenset[str] = frozenset()  # every request gives them a value of its own


@dataclass
class AdvisoryLocks:
    held: dict[int, int]  # by pid, the session-level locks that were not there before


@dataclass
class Violations:
    invariant: str
    rows: int


@dataclass
class Books:
    """The ledgers beside the database, by reference."""

    stuck: set[str] = field(default_factory=set)
    effects: dict[str, dict[str, int]] = field(default_factory=dict)
    settled: dict[str, set[str]] = field(default_factory=dict)
    at_least_once: frozenset[str] = frozenset()
    waited: float = 0.0
    final: bool = False  # recovery has had its time


@dataclass
class Attempts:
    """The service's tries at something that kept failing."""

    what: str
    times: list[float]
    gave_up: bool


@dataclass
class Silence:
    """Whether the service gave up on something that never answered."""

    target: Statement | Call
    seconds: float
    gave_up: bool


@dataclass
class DeadConnectionKept:
    """After giving up on a silent connection, the service neither closed nor replaced it."""

    connection: Connection
    bystanders: list[Exchange]  # sent at the same moment
    gave_up_after: float


@dataclass
class StrayCancel:
    """A delayed CancelRequest arrived while a later request's statement was running."""

    victim: Exchange
    statement: Statement
