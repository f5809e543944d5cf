"""Values to send: made up from a name and a type, or copied without their secrets."""

import re
from collections.abc import Iterator
from typing import Any

from poolproof.config.placeholders import token
from poolproof.report.redact import scrubber

DUMMY = "not-a-real-secret"
EMAIL = "{{unique}}@example.com"
UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
OPAQUE = re.compile(r"(?=[\w+/=.-]*\d)[\w+/=.-]{20,}|(?=\w*[a-z][A-Z]\w*[a-z][A-Z])\w{20,}")
MAX_VALUES = 500
MAX_DEPTH = 8
_SECRET = re.compile(
    r"(?i)pass(?:word|wd|phrase|code)|secret|token|cookie|session|credential|signature|csrf|xsrf"
    r"|authori[sz]ation|(?:api|access|private|signing).?key|card.?n|jwt"
    r"|(?:^|[_-])(?:key|auth|pass|pwd|sig|sid|otp|pin|cv[cv]|ssn|iban)$"
)
_NUMERIC = re.compile(
    r"(?:^|_)(?:id|amount|cents|price|total|qty|quantity|count|seats?|age|year"
    r"|points|rating|score|limit|page|number|delta|units|nights)$"
)
_RUNS_OUT = re.compile(r"(?:^|_)(?:stock|inventory|balance|capacity|copies|available)$")
_BY_TYPE = {
    "email": EMAIL,
    "uuid": "{{uuid}}",
    "date": "2030-01-01",
    "date-time": "2030-01-01T12:00:00Z",
    "time": "12:00:00",
    "uri": "https://example.com/{{unique}}",
    "integer": 1,
    "number": 1,
    "boolean": True,
}
_scrub = scrubber(())


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(snake(name)))


def snake(name: str) -> str:
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name)).strip("_").lower()


def literal(text: str) -> str:
    """Text that the config will not take for a placeholder."""
    return text.encode(errors="replace").decode().replace("{{", "\\{{")


def made_up(name: str, kind: str | None = None) -> Any:
    """A value of a JSON Schema type or format. With neither, the name is all there is to go by."""
    name = snake(name)
    if kind in (None, "integer", "number") and _RUNS_OUT.search(name):
        return 1000
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if "email" in name:
        return EMAIL
    if is_secret(name):
        return DUMMY
    if kind is None and _NUMERIC.search(name):
        return 1
    if kind is None and re.search(r"^(is|has)_|^(done|active|enabled|completed)$", name):
        return True
    if kind is None and re.search(r"_at$|date$", name):
        return _BY_TYPE["date-time"]
    return "usd" if name == "currency" else "{{unique}}"


def copied(name: str, value: Any, budget: Iterator[int] | None = None, depth: int = 0) -> Any:
    """A recorded or documented value, safe to commit. None, which TOML lacks, is left out."""
    budget = budget or iter(range(MAX_VALUES))
    if value is None or depth > MAX_DEPTH or next(budget, None) is None:
        return None
    if isinstance(value, dict):
        # Whatever lies below a secret's name is secret too.
        items = {
            literal(str(key)): copied(
                name if is_secret(name) else str(key), item, budget, depth + 1
            )
            for key, item in value.items()
        }
        return {key: item for key, item in items.items() if item is not None}
    if isinstance(value, list):
        elements = [copied(name, item, budget, depth + 1) for item in value[:3]]
        return [item for item in elements if item is not None]
    if isinstance(value, int | float):
        return 1 if is_secret(name) and not isinstance(value, bool) else value
    text = str(value)
    if UUID.fullmatch(text):
        return "{{uuid}}"
    if re.search(r"[^\s@]@[^\s@]+\.\w", text[:500]):
        return EMAIL
    if is_secret(name):
        return DUMMY
    if len(text) > 2000 or OPAQUE.search(text) or _scrub(text, "") != text:
        return "{{unique}}"
    return literal(text)


def within(value: Any, schema: dict[str, Any]) -> Any:
    """Bring a made-up value inside the bounds of a JSON Schema."""
    bounds = {key: bound for key, bound in schema.items() if type(bound) in (int, float)}
    if type(value) is int:
        value = max(value, bounds.get("minimum", value), bounds.get("exclusiveMinimum", 0) + 1)
        return min(
            value, bounds.get("maximum", value), bounds.get("exclusiveMaximum", value + 1) - 1
        )
    if value in ("{{unique}}", DUMMY, "usd"):
        length = len(token() if value == "{{unique}}" else value)
        if bounds.get("maxLength", length) < length:
            return "a" * int(bounds["maxLength"])
        return value + "a" * int(min(bounds.get("minLength", 0), 1000) - length)
    return value
