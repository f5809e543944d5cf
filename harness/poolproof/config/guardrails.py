"""The [guardrails] and [[errors]] tables."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from poolproof.config.base import Duration, Expression, Model, Name, OneOrMore, Text, suggest
from poolproof.config.request import RequestOrLine, Status
from poolproof.history.guardrails import Timeout

MAX_INVALID = 100
LONGEST_PROOF = 60.0
ErrorName = Literal[
    "statement-timeout",
    "lock-timeout",
    "canceled",
    "lock-not-available",
    "permission-denied",
    "deadlock",
    "serialization",
    "check-violation",
    "read-only",
]


def _selector(text: str) -> str:
    from poolproof.metrics import parse_selector  # slow to import, and most configs have none

    parse_selector(text)
    return text


def _variables(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not re.fullmatch(r"[^=\0]+", name) or "\0" in value:
            raise ValueError(f"{name!r} cannot be set in an environment")
        if value and re.fullmatch(r"DATABASE_URL|PG(HOST|HOSTADDR|PORT|SERVICE)", name):
            raise ValueError(f"{name} may only be empty here, so that no real database is hit")
    return env


Counter = Annotated[str, AfterValidator(_selector)]
Variables = Annotated[dict[str, Text], Field(min_length=1), AfterValidator(_variables)]
SqlState = Annotated[
    str,
    Field(pattern=r"^[0-9A-Z]{5}$"),
    BeforeValidator(lambda code: str(code).strip().upper(), json_schema_input_type=str | int),
]


class Guardrails(Model):
    timeouts: OneOrMore[Timeout] = Field(default_factory=lambda: list(get_args(Timeout)))
    """Those that must be in effect. transaction_timeout counts on PostgreSQL 17 and later."""
    at_most: dict[Timeout, Duration] = Field(default_factory=dict)
    """The longest that a timeout may be."""
    prove_up_to: Annotated[Duration, Field(le=LONGEST_PROOF)] = 0.5
    """A statement or lock timeout no longer than this is made to fire for real."""
    pool_size: int | None = Field(None, ge=1)
    """The value of {{pool_size}} in production. Default: service.pool_size."""
    max_connections: int | None = Field(None, ge=1)
    """The production server's. Default: that of [load] or database.settings, or else 100."""
    headroom: int = Field(10, ge=0)
    """How many of those must stay free with every pool full."""
    metrics: RequestOrLine = Field("GET /metrics", validate_default=True)
    """Where the counters of [[errors]] are published, as Prometheus text."""
    invalid: OneOrMore[Variables] = Field(default_factory=list, max_length=MAX_INVALID)
    """Sets of environment variables, each of which must stop the service from starting."""


class ErrorRule(Model):
    """What the client must get when a statement fails with this error."""

    error: ErrorName | None = None
    sqlstate: SqlState | None = None
    """In place of `error`, for any other."""
    message: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = None
    """The server's words, with `sqlstate`."""
    name: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    """The last part of the case's id. Default: the error or the SQLSTATE."""
    operations: OneOrMore[Name] = Field(default_factory=list)
    """Default: all of them."""
    status: OneOrMore[Status] = Field(default_factory=list)
    expect: Expression | None = None
    """JMESPath that must be true of the reply."""
    with_headers: OneOrMore[Name] = Field(default_factory=list)
    without_headers: OneOrMore[Name] = Field(default_factory=list)
    raises: OneOrMore[Counter] = Field(default_factory=list)
    """Counters that must rise, as name or name{label="value"}."""
    keeps: OneOrMore[Counter] = Field(default_factory=list)
    """Counters that must not."""

    @model_validator(mode="after")
    def _one_error(self) -> Self:
        if bool(self.error) == bool(self.sqlstate):
            raise ValueError('give either error = "statement-timeout", or a sqlstate')
        if self.error and self.message:
            raise ValueError("message goes with sqlstate; a named error has the server's own")
        return self

    @property
    def label(self) -> str:
        return self.name or self.error or str(self.sqlstate)


def rule_problems(rules: Sequence[ErrorRule], operations: list[str]) -> Iterator[tuple[str, str]]:
    covered: set[tuple[str, str]] = set()
    for number, rule in enumerate(rules, 1):
        for name in rule.operations:
            if name not in operations:
                problem = f'there is no operation "{name}"; {suggest(name, operations)}'
                yield f"errors[{number}].operations", problem
        own = {(rule.label, name) for name in rule.operations or operations}
        if own & covered:
            yield f"errors[{number}]", f"an earlier rule is called {rule.label} too; set `name`"
        covered |= own
