"""Read the [probe] table of a file, whatever else the file has."""

import os
from pathlib import Path
from typing import Any

from poolproof.config import placeholders
from poolproof.config.base import Model
from poolproof.config.probe import Probe
from poolproof.config.reading import read_toml, validate
from poolproof.errors import SetupError


class _File(Model):
    probe: Probe


def read_options(path: Path) -> dict[str, Any]:
    """Return the keys that are set, with their placeholders filled in."""
    tables = {key: table for key, table in read_toml(path).items() if key == "probe"}
    secrets = {
        name: os.environ[name[4:]]
        for name in placeholders.names(tables)
        if name.startswith("env.") and name[4:] in os.environ
    }
    try:
        tables = placeholders.render_json(tables, secrets | placeholders.fresh())
    except KeyError:
        known = secrets | placeholders.fresh()
        name = next(name for name in placeholders.names(tables) if name not in known)
        raise SetupError(
            f"{path}: probe: {{{{{name}}}}} has no value; only {{{{unique}}}}, {{{{uuid}}}} and "
            "{{env.NAME}} of a variable that is set have one here"
        ) from None
    probe = validate(_File, tables, path).probe
    options = {key: value for key, value in probe if value is not None}
    for key in options.keys() & {"log", "prometheus"}:
        options[key] = path.parent / options[key]
    return options | {"limits": probe.limits.model_dump(exclude_none=True)}
