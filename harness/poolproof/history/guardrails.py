"""The looks that the guardrail and error-contract checks judge."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from poolproof.history.events import Exchange, Statement

Timeout = Literal[
    "statement_timeout",
    "lock_timeout",
    "idle_in_transaction_session_timeout",
    "transaction_timeout",
]


class Setting(NamedTuple):
    seconds: float  # zero is no limit
    source: str = "session"  # as pg_settings has it


Settings = Mapping[str, Setting]  # only the timeouts that this server knows


@dataclass
class Timeouts:
    """As a statement of the service's was about to meet them."""

    statement: Statement
    moment: str  # such as "after a release"
    settings: Settings
    required: Collection[str]
    at_most: Mapping[Timeout, float] = field(default_factory=dict)


@dataclass
class Proof:
    """What ended a real slow statement, or a real wait for a lock."""

    timeout: Timeout
    limit: float
    seconds: float
    ended_by: Literal["timeout", "service", "other"]


@dataclass
class FailedInitialisation:
    statement: Statement
    recovered: bool  # the service lived, and its pool came back


@dataclass
class Headroom:
    """Production's connections with every pool full."""

    per_instance: int
    instances: int
    reconciler: int
    max_connections: int
    wanted: int


@dataclass
class InvalidStart:
    variables: Mapping[str, str]
    ready: bool
    exit_code: int | None


@dataclass
class Log:
    lines: Sequence[str]
    password: str = field(repr=False)  # the database's


@dataclass
class ErrorReply:
    """The reply to a request whose statement failed, beside what the user declared of it."""

    error: str
    message: str
    exchange: Exchange
    statuses: Collection[int] = ()
    with_headers: Collection[str] = ()
    without_headers: Collection[str] = ()
    unmet: str = ""  # why `expect` does not hold
    raises: Mapping[str, float | None] = field(default_factory=dict)  # None if not published
    keeps: Mapping[str, float | None] = field(default_factory=dict)  # each counter's rise
