"""The whole of poolproof.toml."""

import glob
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PrivateAttr

from poolproof.config.base import Command, Duration, Model, Name, OneOrMore, Text, suggest
from poolproof.config.guardrails import ErrorRule, Guardrails
from poolproof.config.load import Load
from poolproof.config.probe import Probe
from poolproof.config.providers import Provider, Recovery
from poolproof.config.request import Headers, Operation, RequestOrLine
from poolproof.history.findings import KINDS

MAX_OPERATIONS = 1000
MAX_POOL_SIZE = 100
MAX_JOBS = 32


def _kind(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"{name!r} is not a kind of finding; {suggest(name, KINDS)}")
    return name


Kind = Annotated[str, AfterValidator(_kind)]


class Service(Model):
    command: Command
    """Starts the service on 127.0.0.1:{{port}}. It gets no shell."""
    prepare: OneOrMore[Command] = Field(default_factory=list)
    """Commands run once on the fresh database, after database.schema."""
    ready: RequestOrLine | None = None
    """Default: the bystander."""
    health: RequestOrLine | None = None
    """A route that runs no SQL. It tells a blocked worker from an exhausted pool."""
    pool_size: int = Field(1, ge=1, le=MAX_POOL_SIZE)
    """The value of {{pool_size}}."""
    instances: int = Field(1, ge=1)
    """How many copies run in production."""
    jobs: int | None = Field(None, ge=1, le=MAX_JOBS)
    """How many copies may run here at once. Set 1 if they would share a port, file or cache."""
    cwd: str = "."
    env: dict[str, Text] = Field(default_factory=dict)
    inherit: OneOrMore[str] = Field(default_factory=list)
    """Globs of environment variables to pass on."""
    files: dict[str, str] = Field(default_factory=dict)
    """Templates, rendered without their .in suffix; the path is {{files.NAME}}."""
    url: str = "http://127.0.0.1:{{port}}"
    stop: Command | None = None
    """Sends SIGTERM to a service that signals do not reach, such as one in a container."""
    kill: Command | None = None
    """Likewise for SIGKILL. It also runs at the end."""
    bind: str = Field("127.0.0.1", min_length=1)
    """Where the database tap and the provider stubs listen."""
    advertise: str | None = None
    """The host by which the service reaches them. Default: bind."""


class Database(Model):
    schema_files: OneOrMore[str] = Field(default_factory=list, alias="schema")
    version: Annotated[Text, Field(pattern=r"^\d\d$")] | None = None
    """PostgreSQL's major version. Default: whichever is at hand."""
    locale: str = "C"
    pooler: Literal["session", "transaction"] | None = None
    """Put PgBouncer in front of PostgreSQL, in this mode."""
    tls: bool = False
    """Offer TLS from the start. A service that insists on it gets it anyway."""
    settings: dict[str, Text] = Field(default_factory=dict)
    """Server settings."""
    images: dict[Literal["postgres", "toxiproxy", "pgbouncer"], str] = Field(default_factory=dict)


class Invariant(Model):
    name: Name
    sql: str
    """A row is a violation."""


class Limits(Model):
    pool_wait: Duration = 0.25
    """The bystander's extra wait while something else is slow."""
    reject_after: Duration = 5.0
    """With the pool exhausted, a request must be turned away by then."""
    release: Duration = 1.0
    """After a request ends, its live connection must be back by then."""
    reconnect: Duration = 30.0
    """After a connection is lost, capacity must be back by then."""
    request: Duration = 10.0
    shutdown: Duration = 10.0
    startup: Duration = 60.0


class Accept(Model):
    kind: Kind
    cases: OneOrMore[str] = Field(default_factory=lambda: ["*"])
    reason: str = Field(min_length=1)
    until: date | None = None
    """The last day on which the finding is accepted."""


class Config(Model):
    service: Service
    bystander: RequestOrLine
    """A healthy request that needs the pool."""
    operations: OneOrMore[Operation] = Field(
        alias="operation", min_length=1, max_length=MAX_OPERATIONS
    )
    scenarios: OneOrMore[str] = Field(default_factory=list)
    """Globs of your own scenario scripts."""
    skip: OneOrMore[str] = Field(default_factory=list)
    """Globs of cases that run only when --only asks for them."""
    database: Database = Field(default_factory=Database)
    headers: Headers = Field(default_factory=dict)
    """Sent with every request once their placeholders have values."""
    setup: OneOrMore[RequestOrLine] = Field(default_factory=list)
    """Sent once per fresh database, when the service is ready."""
    providers: dict[str, Provider] = Field(default_factory=dict)
    recovery: Recovery | None = None
    invariants: OneOrMore[Invariant] = Field(default_factory=list, alias="invariant")
    limits: Limits = Field(default_factory=Limits)
    accept: OneOrMore[Accept] = Field(default_factory=list)
    severity: dict[Kind, Literal["error", "warning", "off"]] = Field(default_factory=dict)
    guardrails: Guardrails = Field(default_factory=Guardrails)
    errors: OneOrMore[ErrorRule] = Field(default_factory=list)
    load: Load = Field(default_factory=Load)
    probe: Probe | None = None

    _path: Path = PrivateAttr(Path("poolproof.toml"))

    @property
    def path(self) -> Path:
        """The file, as the user named it."""
        return self._path

    @property
    def folder(self) -> Path:
        return self._path.absolute().parent

    @property
    def cwd(self) -> Path:
        return self.folder / self.service.cwd

    def scripts(self, pattern: str) -> list[Path]:
        found = glob.glob(pattern, root_dir=self.folder, recursive=True)
        return [self.folder / name for name in sorted(found)]
