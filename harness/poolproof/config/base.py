"""The building blocks of every table: strict keys, durations, commands and expressions."""

import difflib
import re
import shlex
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import jmespath
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from poolproof.durations import parse_duration

T = TypeVar("T")
_NEEDS_A_SHELL = re.compile(r"&&?|\|\|?|;|>>?|2>&1|(\S*[=:])?\$\{?[A-Z][A-Z_]*\}?")


def suggest(word: str, known: Iterable[str]) -> str:
    """The nearest spelling, or else what there is to choose from."""
    names = sorted(known)
    folded = {name.lower(): name for name in names}
    if near := difflib.get_close_matches(word[:200].lower(), folded, n=1):
        return f'did you mean "{folded[near[0]]}"?'
    return f"expected one of: {', '.join(names)}" if names else "none is defined"


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        known = {field.alias or name for name, field in cls.model_fields.items()}
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                context = {"key": key, "hint": suggest(key, known)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return table


def _duration(value: Any) -> float:
    return parse_duration(str(value))


def _text(value: Any) -> Any:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("cannot hold a NUL character")
    return str(value).lower() if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _words(value: Any) -> Any:
    if isinstance(value, str):
        # Spaces inside a placeholder must not split a word.
        line = re.sub(r"\{\{ *([\w.-]+) *\}\}", r"{{\1}}", value.replace("\\\n", ""))
        try:
            value = shlex.split(line)
        except ValueError as error:
            raise ValueError(f"cannot be split into words: {str(error).lower()}") from None
        for word in filter(_NEEDS_A_SHELL.fullmatch, value):
            raise ValueError(f"{word} needs a shell; write sh -c '...' around the command")
        if value and re.match(r"\w+=", value[0]):
            raise ValueError(f"{value[0].partition('=')[0]}=... belongs in [service.env]")
    if not value:
        raise ValueError("the command is empty")
    if not isinstance(value, list):
        raise ValueError("should be a string, or a list of words")
    return value


def _expression(text: str) -> str:
    try:
        jmespath.compile(text)
    except (jmespath.exceptions.JMESPathError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a JMESPath expression") from error
    return text


Duration = Annotated[float, BeforeValidator(_duration), WithJsonSchema({"type": "string"})]
Text = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | float | bool)]
Command = Annotated[list[Text], BeforeValidator(_words, json_schema_input_type=str | list[str])]
Expression = Annotated[str, AfterValidator(_expression)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
# Not a `type` statement: pydantic would give each use a definition of its own in the schema.
OneOrMore = Annotated[list[T], BeforeValidator(_as_list, json_schema_input_type=Any)]
