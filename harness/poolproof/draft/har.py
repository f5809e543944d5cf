"""Endpoints from a browser's or a proxy's recording. No header's value is copied."""

import base64
import json
import re
from collections import Counter
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from poolproof.draft.endpoint import Endpoint
from poolproof.draft.samples import OPAQUE, UUID, copied, is_secret

_WRITES = {"POST", "PUT", "PATCH", "DELETE"}
_IDENTIFIER = re.compile(r"\d+|[a-z]{2,8}_(?=.*\d)\w{6,}|.*(?:@|%40|;).*")


def har_endpoints(document: dict[str, Any]) -> list[Endpoint]:
    calls = [entry for entry in document["log"]["entries"] if _is_api_call(entry)]
    # The rest is analytics, sign-in and the like. Beacons are many, but to few paths.
    paths = {urlsplit(entry["request"]["url"].strip())[1:3] for entry in calls}
    hosts = Counter(host for host, _ in sorted(paths))
    local = [host for host, _ in hosts.most_common() if re.match(r"localhost|127\.|\[::1", host)]
    host = next(iter(local or [host for host, _ in hosts.most_common()]), None)
    endpoints: dict[tuple[str, str, str], Endpoint] = {}
    for entry in calls:
        if urlsplit(entry["request"]["url"].strip()).netloc == host:
            endpoint = _endpoint(entry)
            endpoints.setdefault((endpoint.method, endpoint.path, endpoint.name), endpoint)
    return list(endpoints.values())


def _is_api_call(entry: dict[str, Any]) -> bool:
    request, response = entry["request"], entry.get("response") or {}
    method, url = request["method"].strip().upper(), urlsplit(request["url"].strip())
    media_type = ((response.get("content") or {}).get("mimeType") or "").lower()
    status = int(response.get("status") or 0)
    is_read = (
        method == "GET" and "json" in media_type and not url.path.endswith((".map", "manifest"))
    )
    succeeded = 200 <= status < 300 or status == 304
    return url.scheme in ("http", "https") and succeeded and (is_read or method in _WRITES)


def _endpoint(entry: dict[str, Any]) -> Endpoint:
    request = entry["request"]
    url = urlsplit(request["url"].strip())
    endpoint = Endpoint(request["method"].strip().upper(), "")
    segments = (url.path or "/").split("/")
    for index, segment in enumerate(segments[1:], 1):
        after_secret = segment and is_secret(segments[index - 1]) and not segment.isalpha()
        if after_secret or _IDENTIFIER.fullmatch(segment) or OPAQUE.search(segment):
            name = f"id{index}"
            endpoint.parameters[name] = "{{uuid}}" if UUID.fullmatch(segment) else 1
            segments[index] = f"{{{name}}}"
    endpoint.path = "/".join(segments)
    query = dict(parse_qsl(url.query))
    endpoint.query = copied(
        "", {k: v for k, v in query.items() if not is_secret(k) and k != "code"}
    )
    headers = {header["name"].strip().lower() for header in request.get("headers") or []}
    endpoint.needs_login = any(map(is_secret, [*(headers - {"idempotency-key"}), *query]))
    if "idempotency-key" in headers:
        endpoint.headers["Idempotency-Key"] = "{{uuid}}"
    _add_body(endpoint, request.get("postData") or {})
    endpoint.reply_fields = _reply_fields(entry["response"].get("content") or {})
    return endpoint


def _add_body(endpoint: Endpoint, posted: dict[str, Any]) -> None:
    media_type, text = (posted.get("mimeType") or "").lower(), posted.get("text") or ""
    if "urlencoded" in media_type:
        listed = {field["name"]: field.get("value", "") for field in posted.get("params") or []}
        endpoint.form = copied("", dict(parse_qsl(text)) or listed)
    elif (body := _json(text)) is not None:
        endpoint.json = copied("", body)
        if isinstance(body, dict) and body.get("operationName") and "query" in body:
            endpoint.name, endpoint.expect = str(body["operationName"]), "errors == null"
    elif text or posted.get("params"):
        endpoint.doubt = f"give this request its {media_type.partition(';')[0]} body"


def _reply_fields(content: dict[str, Any]) -> list[str]:
    text = content.get("text") or ""
    reply = _json(base64.b64decode(text) if content.get("encoding") == "base64" else text)
    if not isinstance(reply, dict):
        return []
    nested = [name for name, value in reply.items() if isinstance(value, dict) and "id" in value]
    return [*reply, *(f"{name}.id" for name in nested)]


def _json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None
