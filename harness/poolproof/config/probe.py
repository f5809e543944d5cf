"""The [probe] table. A flag of `poolproof probe` overrides the key of the same name."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from poolproof.config.base import Duration, Expression, Model
from poolproof.config.request import Headers, Request, RequestOrLine


def _selector(text: str) -> str:
    from poolproof.metrics import parse_selector  # slow to import, and seldom needed

    parse_selector(text)
    return text


Figure = Literal["active", "idle", "pending", "max", "timeouts"]
Selector = Annotated[str, AfterValidator(_selector)]


class ProbeLimits(Model):
    pool_wait: Duration | None = None
    """A longer bystander request, lock wait or wait in PgBouncer is a wait. Default: 250ms."""
    hold: Duration | None = None
    """A longer pause inside a transaction is a call to something else. Default: 200ms."""
    slow_query: Duration | None = None
    """A longer statement is slow even if nobody is seen waiting. Default: 1s."""
    lasting: Duration | None = None
    """How long a condition must last. Default: 70% of the window, and at most 15s."""


class Probe(Model):
    dsn: str | None = None
    """The database. Default: the PG* variables. Write {{env.NAME}} for a secret."""
    window: Duration | None = Field(None, alias="for")
    """How long to sample. Default: 10s."""
    database: str | None = None
    """A glob. Default: the database that the probe connects to."""
    role: str | None = None
    application: str | None = None
    stable: str | None = None
    """The application name of a release to show beside `application`."""
    url: str | None = None
    """The bystander: a GET that needs the pool."""
    headers: Headers = Field(default_factory=dict)
    """Sent with the bystander and the failing request."""
    metrics: str | None = None
    """The URL of the service's Prometheus metrics."""
    metric_names: dict[Figure, Selector] = Field(default_factory=dict)
    """Needed unless the names are HikariCP's or OpenTelemetry's."""
    pgbouncer: str | None = None
    """The connection string of PgBouncer's console."""
    log: Path | None = None
    """The service's log, one JSON object a line."""
    log_pid: Expression | None = None
    """JMESPath to the backend's pid in a line. Default: backend_pid."""
    log_request_id: Expression | None = None
    """JMESPath to the request's id in a line. Default: request_id."""
    failing: RequestOrLine | None = None
    """A request that fails mid-transaction, sent once. Its `status` defaults to any 5xx."""
    prometheus: Path | None = None
    """A file to write the result to, in the Prometheus text format."""
    pushgateway: str | None = None
    limits: ProbeLimits = Field(default_factory=ProbeLimits)

    @field_validator("failing")
    @classmethod
    def _nothing_unused(cls, request: Request | None) -> Request | None:
        if request and (request.capture or request.expect):
            raise ValueError("takes neither capture nor expect; its status says that it failed")
        if request and not request.path.startswith("/"):
            raise ValueError("the path must start with /; the request goes to the host of url")
        return request
