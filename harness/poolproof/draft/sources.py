"""Read an OpenAPI document or a HAR file."""

import json
from pathlib import Path
from typing import Any

import yaml

from poolproof.draft.endpoint import Endpoint
from poolproof.draft.har import har_endpoints
from poolproof.draft.openapi import openapi_endpoints
from poolproof.errors import SetupError

MAX_BYTES = 500_000_000


def read_endpoints(path: Path) -> list[Endpoint]:
    document = _load(path)
    keys = set(document) if isinstance(document, dict) else set()
    if not keys & {"log", "openapi", "swagger"}:
        raise SetupError(
            f'{path} is neither OpenAPI (no "openapi" key at the top) nor HAR (no "log" key)'
        )
    kind, read = ("HAR", har_endpoints) if "log" in keys else ("OpenAPI", openapi_endpoints)
    try:
        endpoints = read(document)
    except KeyError as error:
        raise SetupError(f"{path} is not valid {kind}: {error} is missing") from None
    except (
        TypeError,
        AttributeError,
        ValueError,
        IndexError,
        OverflowError,
        RecursionError,
    ) as error:
        raise SetupError(f"{path} is not valid {kind}: {error}") from None
    if not endpoints:
        what = "successful request to an API" if kind == "HAR" else "operation under paths"
        raise SetupError(f"{path} has no {what}")
    return endpoints


def _load(path: Path) -> Any:
    is_json = path.suffix.lower() in (".json", ".har")
    try:
        if path.is_file() and not path.stat().st_size:
            raise SetupError(f"{path} is empty")
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB")
        return json.loads(path.read_bytes()) if is_json else yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError, yaml.reader.ReaderError:
        raise SetupError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SetupError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {error}") from None
