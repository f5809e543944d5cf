"""Reach every string of a result, and make strings safe to show."""

import dataclasses
import math
import re
import sys
from collections.abc import Callable
from typing import Any, cast

# These hold words of ours that the reports branch on.
_KEYWORDS = {"command", "verdict", "kind", "severity", "lane", "state", "diagnosis", "started"}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069"
    r"\ud800-\udfff\ufeff\ufffe\uffff]"
)


def rewrite[T](value: T, change: Callable[[str, str], str], field: str = "") -> T:
    """Copy a value, with change(text, name of its field) in place of each string.

    NaN and infinity, which neither JSON nor a chart can hold, become None.
    """
    copy: Any = value
    if isinstance(value, str):
        copy = value if field in _KEYWORDS else change(value, field)
    elif isinstance(value, float) and not math.isfinite(value):
        copy = None
    elif isinstance(value, list | tuple):
        items = [rewrite(item, change, field) for item in value]
        copy = items if isinstance(value, list) else tuple(items)
    elif isinstance(value, dict):
        copy = {rewrite(k, change, field): rewrite(v, change, field) for k, v in value.items()}
    elif dataclasses.is_dataclass(value):
        copy = cast(Any, type(value))(**{k: rewrite(v, change, k) for k, v in vars(value).items()})
    return cast(T, copy)


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """Spell out control and bidirectional characters. Tabs and line feeds stay."""
    if text.isascii() and text.isprintable():
        return text
    plain = uncoloured(text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], plain)


def inert[T](value: T) -> T:
    return rewrite(value, lambda text, _: printable(text))


def console_lines(text: str) -> list[str]:
    """The lines of a text, none of which a CI runner will take for a command."""
    defused = re.sub(r"(?m)^(\s*):(?=:)", r"\1\\:", printable(text)).replace("##[", "##\\[")
    encoding = sys.stdout.encoding or "utf-8"
    return defused.encode(encoding, "backslashreplace").decode(encoding).split("\n")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
