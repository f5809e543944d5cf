"""An HTTP request to the service, and what counts as its success."""

import json
import re
from datetime import date, time
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from poolproof.config.base import Expression, Model, Name, OneOrMore, Text, suggest
from poolproof.config.placeholders import PER_REQUEST

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY")
NOT_IN_HEADERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def _request_line(text: str) -> str:
    match text.split(None, 1):
        case [method, path] if path.startswith(("/", "{{", "*")):
            if method.upper() not in METHODS:
                raise ValueError(f"{method!r} is not an HTTP method; {suggest(method, METHODS)}")
            return f"{method.upper()} {path.strip().removesuffix(' HTTP/1.1')}"
    raise ValueError(f'{text!r} is not a method and a path, such as "GET /products/1"')


def _credentials(value: Any) -> Any:
    if isinstance(value, dict):
        value = [value.get("user", value.get("username")), value.get("password")]
    if isinstance(value, str):
        value = value.split(":", 1)
    if not isinstance(value, list) or len(value) != 2 or None in value:
        raise ValueError('expected "user:password"')
    return value


def _header_names(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError(f"{name!r} is not a header name")
        if NOT_IN_HEADERS.search(value):
            raise ValueError(f"the value of {name} has a line break or another control character")
    return headers


def _as_json(value: Any) -> Any:
    """JSON may be written out in a string, which is the only way to say null."""
    if isinstance(value, str) and re.match(r'\s*(\[|\{\s*["}])', value):
        try:
            return json.loads(value)
        except (ValueError, RecursionError) as error:
            advice = "Put each placeholder in quotes, where it keeps its type"
            raise ValueError(f"is not valid JSON: {error}. {advice}") from None
    return _with_iso_dates(value)


def _with_iso_dates(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_iso_dates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_iso_dates(item) for item in value]
    return value.isoformat() if isinstance(value, date | time) else value


def _capture_names(captures: dict[str, str]) -> dict[str, str]:
    for name in captures:
        if name in PER_REQUEST or not re.fullmatch(r"[\w-]+", name):
            raise ValueError(f"{name!r} cannot name a placeholder; choose another name")
    return captures


Json = Annotated[Any, AfterValidator(_as_json)]
RequestLine = Annotated[str, AfterValidator(_request_line)]
Status = Annotated[int, Field(ge=100, le=599)]
Headers = Annotated[dict[str, Text], AfterValidator(_header_names)]
Captures = Annotated[dict[str, Expression], AfterValidator(_capture_names)]
Credentials = Annotated[
    tuple[Text, Text], BeforeValidator(_credentials, json_schema_input_type=Any)
]


class Request(Model):
    request: RequestLine
    """The method and path, such as "POST /orders"."""
    headers: Headers = Field(default_factory=dict)
    payload: Json = Field(None, alias="json")
    """A JSON body."""
    form: dict[str, Text] | None = None
    body: str | None = None
    auth: Credentials | None = None
    """Basic authentication, as "user:password"."""
    status: OneOrMore[Status] | None = None
    """The status of a successful reply. Default: any 2xx."""
    expect: Expression | None = None
    """JMESPath that must be true of a successful reply."""
    capture: Captures = Field(default_factory=dict)
    """Placeholders for later requests, as JMESPath into the JSON reply."""

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if sum(body is not None for body in (self.payload, self.form, self.body)) > 1:
            raise ValueError("give only one of json, form and body")
        return self

    @property
    def method(self) -> str:
        return self.request.partition(" ")[0]

    @property
    def path(self) -> str:
        return self.request.partition(" ")[2]

    def accepts(self, status: int) -> bool:
        return status in self.status if self.status else 200 <= status < 300


def _expand(value: Any) -> Any:
    return {"request": value} if isinstance(value, str) else value


RequestOrLine = Annotated[Request, BeforeValidator(_expand, json_schema_input_type=str | Request)]


def _id_part(name: str) -> str:
    if re.search(r"[/*?\[\]]|^-$", name):
        raise ValueError(f"{name!r} goes into case ids, so it cannot hold / * ? [ ] or be -")
    if not name.isprintable():
        raise ValueError(f"{name!r} goes into case ids, so it cannot hold an invisible character")
    return name


class Operation(Request):
    name: Annotated[Name, AfterValidator(_id_part)]
    before: OneOrMore[RequestOrLine] = Field(default_factory=list)
    """Requests that prepare each run of the operation. They are never faulted."""
