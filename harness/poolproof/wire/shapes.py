"""From SQL as sent to its shape: the text that addresses a step, and what kind of step it is.

Every pattern here takes time in proportion to the text, since a service may send megabytes.
"""

import re
from functools import lru_cache

from poolproof.history.events import Sql, SqlKind
from poolproof.wire.literals import split, strip_literals

_LARGEST_CACHED = 16_384

# The first match wins. Anything else is a read.
_KINDS: dict[SqlKind, str] = {
    "begin": r"(begin|start transaction)\b",
    "rollback-to": r"rollback( work| transaction)? to\b",
    "commit": r"(commit|end)\b",
    "rollback": r"(rollback|abort)\b",
    "savepoint": r"(savepoint|release)\b",
    "set": r"set\b|select (pg_catalog\.)?set_config\(",
    "reset": r"(reset|discard|deallocate|unlisten|close all)\b|select pg_advisory_unlock_all",
    "ping": r"select \?( as \w+)?$",
    "write": (
        r"(insert|update|delete|merge|truncate|call|create|alter|drop|refresh)\b"
        r"|copy [^(].*\bfrom\b"
        r"|with\b.*[()] ?(insert into|update( only)? \S+( as)?( \S+)? set|delete from|merge into)\b"
    ),
}
_STRICT = re.compile(r"serializable|repeatable read", re.IGNORECASE)
_STATEFUL = re.compile(
    r"(^|; ?)(set (?!local |transaction |constraints )|do\b|call\b)|set_config|advisory_lock",
    re.IGNORECASE,
)
_NAME = r"""(?:"[^"]*+"|[\w$]++)"""
_ROW = r"\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)"  # with calls nested two deep
# What differs between two runs of one statement, beyond its literals.
_VARYING = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        # Names that a library makes up.
        (rf"^((?:savepoint|release|rollback(?: \w+)? to)(?: savepoint)?) {_NAME}", r"\1 _"),
        (rf"^(declare|close|deallocate(?: prepare)?+) (?!all\b){_NAME}", r"\1 _"),
        (rf"^((?:fetch|move)\b.* |.* current of ){_NAME}$", r"\1_"),
        (r"(?<=[a-z_])(?=[a-f]{0,63}+\d)[0-9a-f]{8,}+", "_"),
        # Values that the lexer takes for words or operators. psycopg2 writes -1 as " -1".
        (r"([(,=<>\[] ?)(?:null|true|false)\b", r"\1?"),
        (r"(?<=[(\[]) ?-\?|(?<=\w[=<>]) -\?", "?"),
        (r"([,=<>+*/-] ?)-\?", r"\1?"),
        (r",\?", ", ?"),
        # Lists of any length.
        (r"(?<=[(\[])( ?)(\?(?:::[\w ]*\w)?+)(?: ?, \2)++(?= ?[)\]])", r"\1\2"),
        (rf"({_ROW})(?: ?, ?\1)++", r"\1"),
    ]
]
_VERB = re.compile(r"(?<=[()]) ?((?:insert|update|delete|merge) .*)")
_TABLE = re.compile(r'\b(?:from|into|update|table) (?:only )?(?:"?\w++"?\.)?"?(\w+)')
_WORD = re.compile(r"[^\W\d]\w*")


class WithSavepoints(Sql):
    """Equal to any other of its shape, but it knows the savepoint that each part names."""

    savepoints: tuple[str, ...]


def decode(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def shape(raw: bytes) -> Sql:
    return _cached_shape(raw) if len(raw) <= _LARGEST_CACHED else _shape(raw)


def _shape(raw: bytes) -> Sql:
    sql = raw.decode(errors="replace")
    bare = strip_literals(sql)
    strict = "isolation" in bare.lower() and bool(_STRICT.search(sql))
    # Drivers that inline their values miss the first cache every time, but not this one.
    return (_cached_bare if len(bare) <= _LARGEST_CACHED else _shape_of_bare)(bare, strict)


def _shape_of_bare(bare: str, strict: bool) -> Sql:
    written = [part.strip() for part in split(bare)]
    texts = [_steady(part) for part in written]
    parts = tuple(_kind(text) for text in texts)
    ranked: tuple[SqlKind, ...] = ("write", "read", "begin", "commit", "rollback", *parts)
    kind: SqlKind = next((kind for kind in ranked if kind in parts), "ping")
    strict = strict and ("begin" in parts or "set" in parts)
    text = "; ".join(texts)
    sql = Sql(text, kind, parts, strict, bool(_STATEFUL.search(text)))
    if "savepoint" in parts or "rollback-to" in parts:
        sql = WithSavepoints(*sql)
        sql.savepoints = tuple(part.rpartition(" ")[2].strip('"').lower() for part in written)
    return sql


_cached_shape = lru_cache(maxsize=4096)(_shape)
_cached_bare = lru_cache(maxsize=4096)(_shape_of_bare)


def _steady(text: str) -> str:
    for pattern, replacement in _VARYING:
        text = pattern.sub(replacement, text)
    return text


def _kind(text: str) -> SqlKind:
    return next((kind for kind, start in _KINDS.items() if re.match(start, text, re.I)), "read")


def step_name(sql: Sql) -> str:
    """A short name for case ids, such as update-orders."""
    if not sql.ordinary:
        return "release" if sql.text.lower().startswith("release") else sql.kind
    text = split(sql.text)[sql.parts.index(sql.kind)].strip().lower()
    if sql.kind == "write" and text.startswith("with") and (verb := _VERB.search(text)):
        text = verb[1]
    verb_word, *others = _WORD.findall(text[:1000]) or ["statement"]
    table = _TABLE.search(text)
    words = ["select" if verb_word == "with" else verb_word, *([table[1]] if table else others[:1])]
    return "-".join(filter(None, (word.strip("_") for word in words)))[:48] or "statement"
