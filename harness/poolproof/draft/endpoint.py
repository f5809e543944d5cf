"""A route of the service, however it was learnt of."""

import re
from dataclasses import dataclass, field
from typing import Any

PARAMETER = re.compile(r"\{([^{}/]+)\}")
_TOUCHES_DATABASE = re.compile(
    r"(?i)select\b|insert\b|update\b|delete\b|pool|\bdb\b|session|\bconn|query|prisma|knex|repo"
)


@dataclass
class Endpoint:
    method: str
    path: str  # with {name} for each parameter
    name: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)  # sample values for the path
    query: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    json: Any = None
    form: dict[str, Any] | None = None
    expect: str | None = None
    reply_fields: list[str] = field(default_factory=list)  # such as "id" or "data.id"
    uses_database: bool | None = None  # None where the handler was not seen
    needs_login: bool = False
    doubt: str | None = None


def uses_database(handler: str) -> bool | None:
    """False only for a handler that plainly calls nothing that could."""
    if _TOUCHES_DATABASE.search(handler):
        return True
    calls = set(re.findall(r"(\w+)\(", handler)) - {"json", "send", "end", "status", "jsonify"}
    return None if calls or ("=>" not in handler and "return" not in handler) else False


def joined(*parts: str) -> str:
    """Join prefixes and a path, keeping the last one's trailing slash."""
    return re.sub(r"/+", "/", "/" + "/".join(filter(None, parts)))
