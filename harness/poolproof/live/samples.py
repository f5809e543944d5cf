"""What the probe saw. `at`, `start` and `end` are seconds into the window, on our own clock."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from poolproof.metrics import PoolFigures

Activity = Literal["idle", "open", "aborted", "running", "locked", "hidden", "untracked"]


class PoolKey(NamedTuple):
    """The server cannot see pools. Sessions that agree on all of these are taken for one."""

    database: str
    role: str
    application: str
    client: str = ""

    def __str__(self) -> str:
        return f"{self.application or 'an unnamed application'} ({self.role} on {self.database})"


class Session(NamedTuple):
    pid: int
    pool: PoolKey
    activity: Activity  # "open" is idle in a transaction
    since: float  # when that began, on the server's clock
    transaction: float | None = None  # when that began; the server forgets it once aborted
    query: str = ""  # as the server has it, literals and all
    wait: str = ""
    worker: bool = False  # the server's own, such as autovacuum: never judged, but may block


class Allowance(NamedTuple):
    """A cap on connections, and how much of it is taken."""

    kind: Literal["server", "database", "role"]
    name: str
    used: int
    limit: int

    @property
    def free(self) -> int:
        return max(0, self.limit - self.used)


@dataclass
class Sample:
    at: float
    clock: float  # the server's, at the same moment
    sessions: list[Session]  # on the whole server, as a blocker may be anywhere
    allowances: list[Allowance] = field(default_factory=list)  # the server's comes first
    blockers: dict[int, list[int]] = field(default_factory=dict)
    snapshot_age: int = 0  # in transactions, of the oldest snapshot
    snapshot_pid: int | None = None

    def age(self, moment: float | None) -> float:
        return 0.0 if moment is None else max(0.0, self.clock - moment)


class Visit(NamedTuple):
    """One request to the bystander URL."""

    start: float
    end: float
    status: int | None  # None: no reply by `end`, or `error`
    error: str = ""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def served(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


class Queue(NamedTuple):
    """PgBouncer's clients that have no server connection yet."""

    clients: int
    longest: float


@dataclass
class Window:
    seconds: float
    database: str = ""  # the one that the probe connected to
    role: str = ""
    version: str = ""
    samples: list[Sample] = field(default_factory=list)
    refusals: list[tuple[float, str]] = field(default_factory=list)  # no slot for the probe
    visits: list[Visit] = field(default_factory=list)
    scrapes: list[tuple[float, PoolFigures]] = field(default_factory=list)
    queues: list[tuple[float, Queue]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why a source could not be read


class Unreadable(Exception):
    """A source gave nothing usable this time. The message is safe to show."""
