"""What the taps see. A record is made when a thing starts and filled in as it goes on.

All times are time.monotonic(). No record holds a literal from the service's SQL.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Source = Literal["service", "reconciler"]
SqlKind = Literal[
    "read",
    "write",
    "begin",
    "commit",
    "rollback",
    "savepoint",
    "rollback-to",
    "set",
    "ping",
    "reset",
]
# "undone" is by ROLLBACK TO; "unknown" is a COMMIT whose reply never came.
Fate = Literal["pending", "committed", "discarded", "undone", "unknown"]
Role = Literal["setup", "before", "operation", "again", "bystander", "holder", "health", "webhook"]
Ending = Literal["replied", "hung-up", "timeout", "refused", "dropped"]


class Sql(NamedTuple):
    """A statement's shape: the same for every run of it, whatever its values."""

    text: str
    kind: SqlKind
    parts: tuple[SqlKind, ...] = ()  # a simple Query can hold several statements
    strict: bool = False  # asks for more than READ COMMITTED
    stateful: bool = False  # may change the session: a SET, a role, an advisory lock

    @property
    def ordinary(self) -> bool:
        return self.kind in ("read", "write")


@dataclass(slots=True, eq=False)
class Connection:
    source: Source
    opened: float
    pid: int = 0
    ready: float | None = None  # when the login succeeded
    closed: float | None = None
    closed_by_service: bool = False
    cut: float | None = None  # when a fault ended or silenced it
    strict: bool = False
    sqlstates: set[str] = field(default_factory=set)  # of every error on it
    transaction: Transaction | None = None
    last: Statement | None = None


@dataclass(slots=True, eq=False)
class Transaction:
    connection: Connection
    began: float
    ended: float | None = None
    committed: bool = False
    aborted: bool = False
    strict: bool = False


@dataclass(slots=True, eq=False)
class Statement:
    connection: Connection
    sql: Sql
    at: float
    done: float | None = None
    tag: str = ""
    error: str | None = None  # SQLSTATE
    transaction: Transaction | None = None
    fate: Fate | None = None  # only for a write that the server acknowledged
    undelivered: bool = False  # a fault kept the statement, or its reply, from arriving


@dataclass(slots=True, eq=False)
class Call:
    """A request from the service to a provider."""

    source: Source
    provider: str
    route: str
    at: float
    done: float | None = None
    status: int | None = None  # None if it was never answered
    key: str | None = None
    ledger: str | None = None  # set if the route is an effect, as is the reference
    reference: str | None = None
    took_effect: bool = False


@dataclass(slots=True, eq=False)
class Exchange:
    """A request to the service, and its reply."""

    role: Role
    request: str  # as the config has it, so with no value filled in
    sent: float
    done: float | None = None
    ending: Ending | None = None
    status: int | None = None
    ok: bool = False  # the reply meets `status` and `expect`
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    body: bytes = b""  # its start
    size: int = 0
    captured: dict[str, Any] = field(default_factory=dict)
    problem: str = ""

    @property
    def seconds(self) -> float:
        return (self.done or self.sent) - self.sent

    @property
    def outcome(self) -> str:
        """What came of it, to follow "the request"."""
        if self.ending == "replied":
            return f"got status {self.status}" + (f", but {self.problem}" if self.problem else "")
        if self.ending == "timeout" and self.status:
            return f"got status {self.status} and a body that never ended"
        return {
            "refused": "could not connect",
            "dropped": "lost its connection",
        }.get(self.ending or "", "got no reply")


@dataclass(slots=True)
class Strike:
    """A fault that really fired."""

    fault: str
    at: float
    target: Statement | Call | None = None
