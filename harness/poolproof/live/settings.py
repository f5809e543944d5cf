"""What to probe and how to judge it. Plain dataclasses, as pydantic is slow to import."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from poolproof.live.samples import Session

if TYPE_CHECKING:
    from poolproof.config.request import Request

SHORTEST_WINDOW = 1.0
LONGEST_WINDOW = 600.0


@dataclass(frozen=True)
class Scope:
    """The sessions to judge, as glob patterns."""

    database: str | None = None  # None: the one that the probe connects to
    role: str = "*"
    application: str = "*"

    def covers_database(self, name: str, connected_to: str) -> bool:
        return name == connected_to if self.database is None else _matches(name, self.database)

    def covers(self, session: Session, connected_to: str) -> bool:
        return (
            not session.worker
            and self.covers_database(session.pool.database, connected_to)
            and _matches(session.pool.role, self.role)
            and _matches(session.pool.application, self.application)
        )


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


@dataclass(frozen=True)
class Limits:
    """In seconds."""

    pool_wait: float = 0.25  # a bystander, a lock waiter or PgBouncer's queue is waiting
    hold: float = 0.2  # a pause inside a transaction is a call to something else
    slow_query: float = 1.0
    lasting: float | None = None  # None: 70% of the window, and at most 15 s


@dataclass(frozen=True)
class Settings:
    dsn: str = field(default="", repr=False)  # empty: the PG* variables
    window: float = 10.0
    scope: Scope = Scope()
    stable: str | None = None  # the application name of the release to compare with
    limits: Limits = Limits()
    url: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    metrics: str | None = field(default=None, repr=False)
    metric_names: dict[str, str] = field(default_factory=dict)
    pgbouncer: str | None = field(default=None, repr=False)
    log: Path | None = None
    log_pid: str = "backend_pid"
    log_request_id: str = "request_id"
    failing: Request | None = field(default=None, repr=False)
    prometheus: Path | None = None
    pushgateway: str | None = field(default=None, repr=False)
