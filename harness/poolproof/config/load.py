"""The [load] table. A flag of `poolproof load` overrides the key of the same name."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from poolproof.config.base import Duration, Model, OneOrMore, suggest
from poolproof.config.probe import Figure, Selector

LINK_FAULTS = ("latency", "jitter", "bandwidth", "slicing", "partition", "reset")
FAULTS = (
    "slow-provider",
    *(f"provider-{kind}" for kind in LINK_FAULTS[1:]),
    *(f"database-{kind}" for kind in LINK_FAULTS),
    "spike",
    "failing-share",
    "kill",
    "freeze",
)
MAX_RATE, MAX_WORKERS, MAX_USERS, MAX_POOL_SIZE = 100_000, 64, 10_000, 100


def _fault(name: str) -> str:
    if name not in FAULTS:
        raise ValueError(f"{name!r} is not a fault; {suggest(name, FAULTS)}")
    return name


def _path(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError(f'{text!r} is not a path on the service, such as "/metrics"')
    return text


def _address(text: str) -> str:
    match = re.fullmatch(r"[\w.-]+:(\d{1,5})", text, re.ASCII)
    if not match or int(match[1]) > 65535:
        raise ValueError(f'{text!r} is not a host and a port, such as "10.0.0.5:5557"')
    return text


Rate = Annotated[float, Field(gt=0, le=MAX_RATE)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PoolSize = Annotated[int, Field(ge=1, le=MAX_POOL_SIZE)]


class Load(Model):
    rate: Rate | None = None
    """Operations a second. Default: what a correct service can take on a pool of one."""
    weights: dict[str, Weight] = Field(default_factory=dict)
    """Each operation's share of the rate. One that is not named is not sent."""
    bystander_rate: Rate | None = None
    arrivals: Literal["even", "poisson"] = "even"
    """Even arrivals each fall at random within a slot of their own."""
    phase: Duration | None = None
    """How long the control and each fault last."""
    faults: OneOrMore[Annotated[str, AfterValidator(_fault)]] | None = None
    """Default: slow-provider for `poolproof run`, and all of them for `poolproof load`."""
    spike: float = Field(5, gt=1, le=100)
    """The factor by which a spike raises the rate."""
    failing_share: float = Field(0.1, gt=0, le=1)
    """The share of operations that fail mid-transaction."""
    provider_latency: Duration | None = None
    """The providers' usual time to answer, in every phase."""
    database_latency: Duration | None = None
    """The usual round trip to the database, in every phase."""
    soak: Duration = 30.0
    pool_sizes: OneOrMore[PoolSize] = Field(default_factory=lambda: [1, 2, 5, 10, 20], min_length=1)
    max_connections: int | None = Field(None, ge=1)
    """Production's. Default: that of database.settings, or else PostgreSQL's 100."""
    metrics: Annotated[str, AfterValidator(_path)] | None = None
    """The path of the service's Prometheus metrics."""
    metric_names: dict[Figure, Selector] = Field(default_factory=dict)
    """Needed unless the names are HikariCP's or OpenTelemetry's."""
    locustfile: str | None = None
    """Its users take the place of the operations."""
    users: int = Field(10, ge=1, le=MAX_USERS)
    """How many of the locustfile's users run."""
    workers: int = Field(0, ge=0, le=MAX_WORKERS)
    """Locust worker processes to start here."""
    remote_workers: int = Field(0, ge=0, le=MAX_WORKERS)
    """Workers to wait for, each started with `poolproof load --worker`."""
    bind: Annotated[str, AfterValidator(_address)] = "127.0.0.1:0"
    """Where the Locust master listens for workers."""

    def problems(self, operations: Collection[str], folder: Path) -> Iterator[tuple[str, str]]:
        for name in self.weights:
            if name not in operations:
                yield f"load.weights.{name}", f"no such operation; {suggest(name, operations)}"
        if self.weights and not any(self.weights.values()):
            yield "load.weights", "every weight is zero, so nothing would be sent"
        if self.locustfile and not (folder / self.locustfile).is_file():
            yield "load.locustfile", f"there is no file {folder / self.locustfile}"
        if self.locustfile and (self.rate or self.weights):
            yield "load.locustfile", "its users set their own pace; give users, not rate or weights"
        if self.remote_workers and self.bind.endswith(":0"):
            yield "load.bind", "remote workers need a host and a port to connect to"
