"""From a file to a Config, or to a message that names the file, the key and the cause."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from poolproof.config import references
from poolproof.config.base import suggest
from poolproof.config.settings import Config
from poolproof.errors import SetupError

MAX_BYTES = 10_000_000


def read_config(path: Path) -> Config:
    if os.path.isdir(path):
        path /= "poolproof.toml"
    config = validate(Config, read_toml(path), path)
    config._path = path
    _refuse(path, references.problems(config))
    return config


def read_toml(path: Path) -> dict[str, Any]:
    text = ""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise SetupError(f"{path}: larger than {MAX_BYTES // 1_000_000} MB")
        return tomllib.loads(text)
    except FileNotFoundError:
        raise SetupError(f"{path}: no such file; `poolproof init` writes one") from None
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: not UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        pasted = re.search("[\u00a0\u200b\u2018\u2019\u201c\u201d]", text)
        hint = f"; look for a {unicodedata.name(pasted[0]).lower()}" if pasted else ""
        raise SetupError(f"{path}: not valid TOML: {error}{hint}") from None


def validate[M: BaseModel](model: type[M], table: Any, path: Path) -> M:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        raise SetupError(_message(path, map(_explain, error.errors()))) from None
    except RecursionError:
        raise SetupError(f"{path}: nested too deeply") from None


def _explain(error: ErrorDetails) -> tuple[str, str]:
    location = [*error["loc"], *([error["ctx"]["key"]] if error["type"] == "unknown_key" else [])]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    cause = {
        "missing": "is required",
        "model_type": "should be a table",
        "dict_type": "should be a table",
        "string_type": "should be a string, in quotes",
    }.get(error["type"], error["msg"].removeprefix("Value error, ").removeprefix("Input "))
    if error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        cause = f"{error['input']!r} is not a choice; {suggest(str(error['input']), choices)}"
    return key.removeprefix(".").removesuffix(".[key]"), cause


def _message(path: Path, problems: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{path}: {key}: {cause}" for key, cause in problems)


def _refuse(path: Path, problems: Iterable[tuple[str, str]]) -> None:
    if message := _message(path, problems):
        raise SetupError(message)
