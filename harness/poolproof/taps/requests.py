"""From a request in the config to bytes on the wire, and from its reply to success or not."""

import base64
import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import jmespath

from poolproof.config import placeholders
from poolproof.config.placeholders import render
from poolproof.config.request import NOT_IN_HEADERS, Request
from poolproof.errors import SetupError

_ORIGIN = re.compile(r"^(?:[\w+.-]+:)?//[^/?#]*")


class Prepared(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes | None
    expect: str | None


def prepare(request: Request, common: Mapping[str, str], known: Mapping[str, Any]) -> Prepared:
    values = {**known, **placeholders.fresh()}
    headers, body = {}, None
    if request.payload is not None:
        payload = placeholders.render_json(request.payload, values)
        headers["Content-Type"], body = "application/json", json.dumps(payload, default=str)
    elif request.form is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        fields = {name: render(text, values) for name, text in request.form.items()}
        body = urlencode(fields, errors="replace")
    elif request.body is not None:
        headers["Content-Type"], body = "text/plain; charset=utf-8", render(request.body, values)
    for name, template in common.items():
        with contextlib.suppress(KeyError):  # not captured yet
            headers[name.title()] = render(template, values)
    if request.auth:
        credentials = ":".join(render(part, values) for part in request.auth)
        headers["Authorization"] = (
            "Basic " + base64.b64encode(credentials.encode(errors="replace")).decode()
        )
    headers |= {name.title(): render(text, values) for name, text in request.headers.items()}
    if broken := [name for name, value in headers.items() if NOT_IN_HEADERS.search(value)]:
        problem = "has a line break or another control character"
        raise SetupError(f"{request.request}: the value of the header {broken[0]} {problem}")
    return Prepared(
        _path(request.path, values),
        headers,
        None if body is None else body.encode(errors="replace"),
        request.expect and render(request.expect, values, lambda text: text.replace("'", r"\'")),
    )


def _path(template: str, values: Mapping[str, Any]) -> str:
    """The path and query as they go on the wire."""
    if template.startswith("/"):
        target = render(template.partition("#")[0], values, _segment)
    else:
        # A captured link. Whatever host it names, the request goes to the service under test.
        link = _ORIGIN.sub("", render(template, values)).partition("#")[0]
        target = "/" + link.lstrip("/")
    return quote(target, safe="%/?&=:@!$'()*+,;[]", errors="replace")


def _segment(value: str) -> str:
    quoted = quote(value, safe="", errors="replace")
    return quoted if quoted.strip(".") else quoted.replace(".", "%2E")


def judge(request: Request, prepared: Prepared, body: bytes) -> tuple[str, dict[str, Any]]:
    """For a reply with the right status: what else is wrong with it, and what it gives us."""
    if not (prepared.expect or request.capture):
        return "", {}
    try:
        reply = json.loads(body)
        if prepared.expect and not jmespath.search(f"!!({prepared.expect})", reply):
            return f"`{request.expect}` is not true of the reply", {}
        captured = {name: jmespath.search(path, reply) for name, path in request.capture.items()}
    except jmespath.exceptions.JMESPathError, TypeError:
        return "`expect` or `capture` does not fit the reply", {}
    except ValueError, RecursionError:
        return "the reply is not JSON", {}
    for name, value in captured.items():
        if value is None:
            return f"the reply has no `{request.capture[name]}` to capture", {}
    return "", captured
