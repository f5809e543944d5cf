"""Endpoints from an OpenAPI 3 or Swagger 2 document."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from poolproof.draft.endpoint import Endpoint, joined
from poolproof.draft.samples import MAX_DEPTH, MAX_VALUES, copied, is_secret, made_up, within

_METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}
# An example of these would collide with itself when the operation is repeated.
_OFTEN_UNIQUE = re.compile(r"(?i)name$|slug|sku|^ref|title|idempotency")


def openapi_endpoints(document: dict[str, Any]) -> list[Endpoint]:
    reader = _Reader(document)
    endpoints = []
    for path, written in (document.get("paths") or {}).items():
        if path.startswith("x-"):
            continue
        item = reader.resolve(written)
        for key, operation in item.items():
            if (method := key.strip().upper()) in _METHODS and not (operation or {}).get(
                "deprecated"
            ):
                endpoints.append(reader.endpoint(method, path.strip(), item, operation or {}))
    return endpoints


class _Reader:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        server = (document.get("servers") or [{}])[0]
        url = server.get("url", document.get("basePath", ""))
        for name, variable in server.get("variables", {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        self.base = (
            urlsplit(url).path if "//" in url or url.startswith("/") else url.partition("/")[2]
        )
        self.elsewhere: list[str] = []
        self.budget: Iterator[int] = iter(())

    def resolve(self, node: Any) -> dict[str, Any]:
        for _ in range(MAX_DEPTH):
            if not isinstance(node, dict) or "$ref" not in node:
                break
            reference, node = node["$ref"], self.document
            if not reference.startswith("#/"):
                self.elsewhere.append(reference)
                return {}
            for part in reference.split("/")[1:]:
                key = unquote(part).replace("~1", "/").replace("~0", "~")
                if isinstance(node, dict) and key not in node:
                    raise ValueError(f"$ref {reference} points at nothing")
                node = node[int(key) if isinstance(node, list) else key]
        return node if isinstance(node, dict) else {}

    def endpoint(
        self, method: str, path: str, item: dict[str, Any], operation: dict[str, Any]
    ) -> Endpoint:
        self.budget, self.elsewhere = iter(range(MAX_VALUES)), []
        # FastAPI appends the path and method to a handler's name.
        suffix = re.sub(r"\W", "_", path) + "_" + method.lower()
        name = str(operation.get("operationId") or "").removesuffix(suffix)
        endpoint = Endpoint(method, joined(self.base, path), name)
        security = operation.get("security", self.document.get("security")) or []
        endpoint.needs_login = bool(security) and all(security)
        for parameter in [*(item.get("parameters") or []), *(operation.get("parameters") or [])]:
            if resolved := self.resolve(parameter):
                self._add_parameter(endpoint, resolved)
        self._add_body(endpoint, self.resolve(operation.get("requestBody")).get("content") or {})
        if self.elsewhere:
            endpoint.doubt = f"complete this request: {self.elsewhere[0]} is in another file"
        for status, written in (operation.get("responses") or {}).items():
            if str(status).startswith("2"):
                reply = self.resolve(written)
                for media in (reply.get("content") or {"": reply}).values():
                    endpoint.reply_fields += self._field_names((media or {}).get("schema"))
        return endpoint

    def _add_parameter(self, endpoint: Endpoint, parameter: dict[str, Any]) -> None:
        name, place = str(parameter["name"]), parameter["in"].lower()
        value = self._sample(name, parameter.get("schema", parameter))
        if place == "header" and not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise ValueError(f"{name!r} is not a header name")
        if place == "path":
            endpoint.parameters[name] = value
        elif place == "body":
            endpoint.json = value
        elif place == "header" and "idempotency" in name.lower():
            endpoint.headers[name] = "{{uuid}}"
        elif not parameter.get("required") or value is None:
            return
        elif place == "formdata":
            endpoint.form = {**(endpoint.form or {}), name: value}
        elif place == "cookie" or is_secret(name):
            endpoint.needs_login = True
        elif place == "header":
            endpoint.headers[name] = " ".join(str(value).split())
        else:
            endpoint.query[name] = value

    def _add_body(self, endpoint: Endpoint, content: dict[str, Any]) -> None:
        for media_type in sorted(content, key=lambda media_type: "json" not in media_type.lower()):
            media = content[media_type] or {}
            value = self._sample("", media.get("schema")) or copied("", media.get("example"))
            if "json" in media_type.lower() or media_type == "*/*":
                endpoint.json = {} if value is None else value
            elif "urlencoded" in media_type.lower() and isinstance(value, dict):
                endpoint.form = value
            else:
                endpoint.doubt = f"give this request its {media_type} body"
            return

    def _flattened(self, written: Any, depth: int = 0) -> dict[str, Any]:
        """A schema with allOf merged in, and the first choice of oneOf or anyOf."""
        schema = self.resolve(written)
        choices = [
            c for c in schema.get("oneOf") or schema.get("anyOf") or [] if c != {"type": "null"}
        ]
        for part in [*schema.get("allOf", []), *choices[:1]] if depth < MAX_DEPTH else []:
            other = self._flattened(part, depth + 1) if next(self.budget, None) is not None else {}
            schema = (
                other
                | schema
                | {
                    "properties": other.get("properties", {}) | schema.get("properties", {}),
                    "required": _required(other) + _required(schema),
                }
            )
        return schema

    def _field_names(self, written: Any) -> list[str]:
        properties = self._flattened(written).get("properties") or {}
        return [*map(str, properties)] + [
            f"{name}.id"
            for name, inner in properties.items()
            if "id" in (self._flattened(inner).get("properties") or {})
        ]

    def _sample(self, name: str, written: Any, depth: int = 0) -> Any:
        schema = self._flattened(written)
        if not schema or depth > MAX_DEPTH or next(self.budget, None) is None:
            return None
        kinds = schema.get("type") or "string"
        kind = next(k for k in kinds if k != "null") if isinstance(kinds, list) else kinds
        if kind == "object" or schema.get("properties"):
            return self._object(schema, depth)
        if kind == "array":
            item = self._sample(name.removesuffix("s"), schema.get("items"), depth + 1)
            return [] if item is None else [item]
        fixed = [schema.get("const"), *(schema.get("enum") or [])]
        if "pattern" in schema or not _OFTEN_UNIQUE.search(name):
            examples = schema.get("examples")
            fixed += [schema.get("example"), *(examples if isinstance(examples, list) else [])]
        for value in [*fixed, schema.get("default")]:
            if value is not None:
                return copied(name, value)
        return within(
            made_up(name, schema.get("format", kind) if kind == "string" else kind), schema
        )

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        properties = {
            name: inner
            for name, inner in (schema.get("properties") or {}).items()
            if not self.resolve(inner).get("readOnly")
        }
        # A body with no required field still needs some, or it would do nothing.
        wanted = _required(schema) or ([name for name in properties if name != "id"] * (not depth))
        values = {
            str(name): self._sample(str(name), inner, depth + 1)
            for name, inner in properties.items()
            if name in wanted
        }
        return {name: value for name, value in values.items() if value is not None}


def _required(schema: dict[str, Any]) -> list[str]:
    required = schema.get("required")
    return required if isinstance(required, list) else []
