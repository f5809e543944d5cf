"""A provider's routes: which one a call meets, and what it says."""

import contextlib
import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, unquote

import jmespath
from aiohttp import web

from poolproof.config import placeholders
from poolproof.config.providers import Provider, Route
from poolproof.config.request import NOT_IN_HEADERS
from poolproof.taps.ledger import Reply


@cache
def _pattern(line: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*|\{\w+\}|(?<=/):\w+)", line.partition("?")[0].rstrip("/"))
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [
        ".*" if piece == "*" else f"(?P<_{index}_{piece.strip(':{}')}>[^/]+)"
        for index, piece in enumerate(pieces[1::2])
    ]
    return re.compile("".join(pieces) + "/?")


def find(provider: Provider, request: web.BaseRequest) -> tuple[Route | None, dict[str, str]]:
    """The first route that matches, and the values of its path parameters."""
    for route in provider.routes:
        wanted = parse_qsl(route.request.partition("?")[2])
        match = _pattern(route.request).fullmatch(f"{request.method} {request.rel_url.path_safe}")
        if match and all(request.query.get(name) == value for name, value in wanted):
            found = match.groupdict().items()
            return route, {name.split("_", 2)[2]: unquote(text) for name, text in found}
    return None, {}


def label(route: Route | None, request: web.BaseRequest) -> str:
    """Names a call without its ids, which vary and may be secret."""
    if route:
        return route.request
    return f"{request.method} " + re.sub(r"/(?!v\d+\b)[^/]*\d[^/]*", "/*", request.path)


def describe(request: web.BaseRequest, body: bytes, params: dict[str, str]) -> dict[str, Any]:
    """What `effect`, `lookup` and {{request.*}} look into."""
    text, parsed = body.decode(errors="replace"), None
    with contextlib.suppress(ValueError, RecursionError):
        parsed = json.loads(text)
    return {
        "method": request.method,
        "path": request.path,
        "params": params,
        "query": dict(request.query),
        "headers": {**{k.lower(): v for k, v in request.headers.items()}, **request.headers},
        "json": parsed,
        "form": dict(parse_qsl(text)) if parsed is None else {},
        "body": text,
    }


def reference(expression: str, described: Mapping[str, Any]) -> str | None:
    with contextlib.suppress(jmespath.exceptions.JMESPathError, TypeError):
        if (found := jmespath.search(expression, described)) is not None:
            return placeholders.as_text(found)
    return None


def json_reply(status: int, payload: Any, **headers: str) -> Reply:
    body = json.dumps(payload, default=str).encode()
    return Reply(status, body, {"content-type": "application/json", **headers})


def error_reply(status: int, kind: str, code: str, **headers: str) -> Reply:
    error = {"type": kind, "code": code, "message": code.replace("_", " ")}
    return json_reply(status, {"error": error}, **headers)


def reply(route: Route, values: Mapping[str, Any]) -> Reply:
    headers = {
        name.lower(): NOT_IN_HEADERS.sub(" ", placeholders.render(template, values))
        for name, template in route.headers.items()
    }
    if route.body is not None:
        body = placeholders.render(route.body, values).encode(errors="replace")
        return Reply(route.status, body, {"content-type": "text/plain; charset=utf-8", **headers})
    default = {"data": "{{matches}}"} if route.lookup else {}
    template = default if route.payload is None else route.payload
    return json_reply(route.status, placeholders.render_json(template, values), **headers)
