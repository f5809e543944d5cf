"""From SQL as sent to its shape: the text that addresses a step, and what kind of step it is."""

import re
from functools import lru_cache

from poolproof.history.events import Sql, SqlKind
from poolproof.wire.literals import split, strip_literals

_LARGEST_CACHED = 16_384

# The first match wins. Anything else is a read, unless it names a writing verb.
_KINDS: dict[SqlKind, str] = {
    "begin": r"(begin|start transaction)\b",
    "rollback-to": r"rollback( work| transaction)? to\b",
    "commit": r"(commit|end)\b",
    "rollback": r"(rollback|abort)\b",
    "savepoint": r"(savepoint|release)\b",
    "set": r"set\b|select (pg_catalog\.)?set_config\(",
    "reset": r"(reset|discard|deallocate|unlisten|close all)\b|select pg_advisory_unlock_all",
    "ping": r"select \?( as \w+)?$",
}
_WRITE = re.compile(
    r"(insert|update|delete|merge|truncate|call|create|alter|drop|refresh)\b"
    r"|copy [^(].*\bfrom\b"
    r"|with\b.*[()] ?(insert into|update \S+( as)?( \S+)? set|delete from|merge into)\b",
    re.IGNORECASE,
)
_STRICT = re.compile(r"serializable|repeatable read", re.IGNORECASE)
_STATEFUL = re.compile(
    r"(^|; ?)(set (?!local |transaction |constraints )|do\b|call\b)|set_config|advisory_lock",
    re.IGNORECASE,
)
# What differs between two runs of one statement, beyond its literals.
_VARYING = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"""\b(savepoint|release|rollback to|declare|close)( savepoint)? (?!all\b)("[^"]*"|\w+)""",
         r"\1\2 _"),
        (r"""^((?:fetch|move) .*?|deallocate (?:prepare )?)(?!all$)("[^"]*"|\w+)$""", r"\1_"),
        (r"(?<=[a-z_])(?=[a-f]*\d)[0-9a-f]{8,}", "_"),
        (r"(?<=[(,=<>\[] )-\?|(?<=[(,=<>\[])-\?", "?"),
        (r"(\?(?:::\w+)?)(?: ?, ?\1)+(?= ?[)\]])", r"\1"),
        (r"(\([^()]*\))(?: ?, ?\1)+", r"\1"),
    ]
]  # fmt: skip
_TABLE = re.compile(
    r'\b(?:from|into|update|table)\s+(?:only )?(?:"?\w+"?\.)?"?(\w+)', re.IGNORECASE
)
_WORD = re.compile(r"[a-z_]\w*", re.IGNORECASE)


def decode(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def shape(raw: bytes) -> Sql:
    return _cached(raw) if len(raw) <= _LARGEST_CACHED else _shape(raw)


def _shape(raw: bytes) -> Sql:
    sql = raw.decode(errors="replace")
    texts = [_steady(strip_literals(part)) for part in split(sql)]
    parts = tuple(_kind(text) for text in texts)
    ranked: tuple[SqlKind, ...] = ("write", "read", "begin", "commit", "rollback", *parts, "ping")
    kind = next(kind for kind in ranked if kind in (parts or ("ping",)))
    text = "; ".join(texts)
    strict = bool({"begin", "set"}.intersection(parts) and _STRICT.search(sql))
    return Sql(text, kind, parts, strict, bool(_STATEFUL.search(text)))


_cached = lru_cache(maxsize=4096)(_shape)


def _steady(text: str) -> str:
    for pattern, replacement in _VARYING:
        text = pattern.sub(replacement, text)
    return text


def _kind(text: str) -> SqlKind:
    for kind, pattern in _KINDS.items():
        if re.match(pattern, text, re.IGNORECASE):
            return kind
    return "write" if _WRITE.match(text) else "read"


def step_name(sql: Sql) -> str:
    """A short name for case ids, such as update-orders."""
    if not sql.ordinary:
        return "release" if sql.text.lower().startswith("release") else sql.kind
    text = sql.text.split("; ")[sql.parts.index(sql.kind)].lower()
    if sql.kind == "write" and (verb := re.search(r"\b(insert|update|delete|merge) ", text)):
        text = text[verb.start() :]
    words = _WORD.findall(text) or ["statement"]
    table = _TABLE.search(text)
    verb_and_object = [words[0].replace("with", "select"), *([table[1]] if table else words[1:2])]
    return "-".join(filter(None, (word.strip("_") for word in verb_and_object)))[:48]
