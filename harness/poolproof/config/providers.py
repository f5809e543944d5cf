"""The outside HTTP services that the stub plays, and how their effects are recovered."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, model_validator

from poolproof.config.base import Command, Duration, Expression, Model, Name, OneOrMore, suggest
from poolproof.config.request import Headers, Json, RequestLine, RequestOrLine, Status

CALL_PARTS = ("json", "form", "query", "params", "headers", "body", "path", "method")


def _into_the_call(expression: str) -> str:
    first = re.match(r"\s*(\w++)(?!\s*\()", expression)
    if first and first[1] not in CALL_PARTS:
        hint = suggest(first[1], CALL_PARTS)
        raise ValueError(f'must start with a part of the call, as in "json.order"; {hint}')
    return expression


def _pattern(line: str) -> str:
    if "{{" in line:
        raise ValueError("a route has no {{placeholders}}; {name} matches one segment")
    return line


Reference = Annotated[Expression, AfterValidator(_into_the_call)]


class Route(Model):
    request: Annotated[RequestLine, AfterValidator(_pattern)]
    """The method and path. {name} matches one segment, and * anything."""
    status: Status = 200
    headers: Headers = Field(default_factory=dict)
    payload: Json = Field(None, alias="json")
    body: str | None = None
    effect: Reference | None = None
    """The call is irreversible. JMESPath to its reference in the ledger, such as "json.order"."""
    lookup: Reference | None = None
    """JMESPath to the reference whose effects become {{matches}}."""
    ledger: Name | None = None
    """Default: the provider's name."""
    at_least_once: bool = False
    """The ledger may hold a reference twice, as an outbox's may. It may still lose none."""
    webhook: RequestOrLine | None = None
    """Sent to the service after the effect, again and again until it succeeds."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.effect and self.lookup:
            raise ValueError("a route is an effect or a lookup, not both")
        if (self.webhook or self.at_least_once) and not self.effect:
            raise ValueError("webhook and at_least_once need an effect")
        if self.payload is not None and self.body is not None:
            raise ValueError("give only one of json and body")
        return self


class Provider(Model):
    routes: OneOrMore[Route] = Field(default_factory=list)
    forward: HttpUrl | None = None
    """Your own mock. Calls get its replies, and keep their faults."""
    idempotency_header: Name = "Idempotency-Key"
    keys_expire: bool = False
    """Also try recovering after the provider has forgotten its idempotency keys."""


class Recovery(Model):
    command: Command | None = None
    """The reconciler, if it is a process of its own."""
    mode: Literal["daemon", "once"] = "daemon"
    advance: str | None = None
    """SQL that makes leases expire, so that no case waits for them."""
    within: Duration = 5.0
    stuck: str | None = None
    """SQL whose rows must disappear."""
    settled: dict[str, str] = Field(default_factory=dict)
    """By ledger, SQL for the references that the database takes as done."""
