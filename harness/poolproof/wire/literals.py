"""PostgreSQL's lexical rules, as far as needed to take values out of SQL and to split it."""

import re
from collections.abc import Iterator

_LETTER = r"[^\x00-@\[-^`{-\x7f]"  # to the server, anything beyond ASCII is one
# Each form also ends at the end of the text: pg_stat_activity cuts statements short.
_TOKEN = re.compile(
    rf"""
      (?P<comment> --[^\n\r]* | /\* )
    | (?P<value>
          [eE]'(?:[^'\\]++|\\.?|''|'[ \t]*+[\n\r]\s*+')*+'?  # it may go on on the next line
        | (?:[bBxXnN]|[uU]&)?'(?:[^']++|'')*+'?
        | (?P<tag>\$(?:{_LETTER}(?:{_LETTER}|\d)*+)?\$) .*? (?:(?P=tag)|\Z)
        | \$\d++
        | (?:\d|\.\d) (?:[eE][+-]\d|[\w.])*+ )
    | (?P<name> "(?:[^"]++|"")*+"? | {_LETTER}(?:\w++|[$]|{_LETTER})*+ )
    | (?P<end> ; )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_STAND_INS = {"comment": " ", "value": "?", "end": ";"}


def _tokens(sql: str) -> Iterator[tuple[str, int, int]]:
    """Yield the comments, values and semicolons, each with its start and end."""
    position = 0
    while match := _TOKEN.search(sql, position):
        position = match.end()
        if match.lastgroup == "name":
            continue
        if match.lastgroup == "comment" and match[0] == "/*":
            depth = 1
            while depth and (edge := _COMMENT_EDGE.search(sql, position)):
                depth += 1 if edge[0] == "/*" else -1
                position = edge.end()
            if depth:
                position = len(sql)
        yield match.lastgroup or "", match.start(), position


def strip_literals(sql: str) -> str:
    """Return the SQL on one line, without comments, with ? for each literal and parameter."""
    pieces, position = [], 0
    for kind, start, end in _tokens(sql):
        pieces += [sql[position:start], _STAND_INS[kind]]
        position = end
    return " ".join(("".join(pieces) + sql[position:]).split())


def comments(sql: str) -> list[str]:
    return [sql[start:end] for kind, start, end in _tokens(sql) if kind == "comment"]


def split(sql: str) -> list[str]:
    """Return the statements of a simple Query as written, without the empty ones."""
    if ";" not in sql:
        parts = [sql]
    else:
        ends = [start for kind, start, _ in _tokens(sql) if kind == "end"]
        parts = [sql[a + 1 : b] for a, b in zip([-1, *ends], [*ends, len(sql)], strict=True)]
    return [part for part in parts if part.lstrip()[:1].isalpha() or strip_literals(part)]
