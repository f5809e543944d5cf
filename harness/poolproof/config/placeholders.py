"""{{placeholders}} in commands, files, requests and replies. \\{{ stays as it is typed."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from uuid import uuid4

PER_REQUEST = {"unique", "uuid", "case"}
_PLACEHOLDER = re.compile(r"\\\{\{|\{\{\s*([\w.-]+)\s*\}\}")


def token() -> str:
    """Lower-case, alphanumeric, and starting with a letter, so that it is a name anywhere."""
    return "p" + os.urandom(6).hex()


def fresh() -> dict[str, str]:
    """The values that are new for each request."""
    return {"unique": token(), "uuid": str(uuid4())}


def names(template: Any) -> Iterator[str]:
    """The placeholders in a string, or anywhere in nested tables and lists."""
    if isinstance(template, str):
        yield from filter(None, _PLACEHOLDER.findall(template))
    elif isinstance(template, Mapping):
        yield from names([*template, *template.values()])
    elif isinstance(template, list | tuple):
        for item in template:
            yield from names(item)


def look_up(name: str, values: Mapping[str, Any]) -> Any:
    """Raise KeyError for an unknown name. Below a known one, what is absent is None."""
    if name in values:
        return values[name]
    root, *path = name.split(".")
    value = values[root]
    for key in path:
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, Mapping) else None
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def render(template: str, values: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    if "{{" not in template:
        return template
    return _PLACEHOLDER.sub(
        lambda match: escape(as_text(look_up(match[1], values))) if match[1] else "{{", template
    )


def render_json(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is exactly one placeholder keeps the value's type."""
    if isinstance(template, str):
        whole = _PLACEHOLDER.fullmatch(template)
        return look_up(whole[1], values) if whole and whole[1] else render(template, values)
    if isinstance(template, dict):
        return {render(key, values): render_json(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [render_json(item, values) for item in template]
    return template
