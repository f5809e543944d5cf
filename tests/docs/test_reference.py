"""The reference pages name all that the code has, and nothing that it lacks."""

import argparse
import importlib
import re
from functools import cache

import pytest

from poolproof import api
from poolproof.config import providers, request, settings
from poolproof.config.base import Model
from poolproof.durations import parse_duration
from poolproof.history.findings import KINDS
from support.manual import DOCS, inline
from support.runs import ROOT

MODELS = {
    value
    for module in (settings, request, providers)
    for value in vars(module).values()
    if isinstance(value, type) and issubclass(value, Model) and value.__module__ == module.__name__
}


@cache
def names(page):
    return {code.content for code in inline(DOCS / page, "code_inline")}


@pytest.mark.parametrize("model", sorted(MODELS, key=str), ids=lambda model: model.__name__)
def test_every_config_key_is_there_with_its_default(model):
    text = (DOCS / "config.md").read_text()
    for name, field in model.model_fields.items():
        key, default = field.alias or name, field.default
        assert key in names("config.md")
        rows = re.findall(rf"(?m)^\| [^|]*`{key}`[^|]*\| `\"?([^`\"]*)", text)
        if isinstance(default, float):
            assert default in [parse_duration(row) for row in rows], key
        elif isinstance(default, str | int):
            assert (str(default).lower() if isinstance(default, bool) else str(default)) in rows, (
                key
            )


def test_every_kind_of_finding_is_under_its_severity():
    errors, warnings, _ = re.split(r"## Warnings|## The faults", (DOCS / "findings.md").read_text())
    listed = {
        kind: severity
        for severity, text in [("error", errors), ("warning", warnings)]
        for kind in re.findall(r"(?m)^\| `([\w-]+)` \|", text)
    }
    assert listed == {name: kind.severity for name, kind in KINDS.items()}


def test_every_fault_listed_is_one_of_a_scenario():
    table = (DOCS / "findings.md").read_text().partition("## The faults")[2]
    source = "".join(path.read_text() for path in (ROOT / "scenarios").glob("*.py"))
    source += " ".join(e.name for e in vars(api.errors).values() if isinstance(e, api.SqlError))
    source += " ".join([api.NO_FAULT, *(path.stem for path in (ROOT / "scenarios").iterdir())])
    assert not [name for name in re.findall(r"`(.+?)`", table) if name not in source]


@pytest.mark.parametrize("command", ["run", "plan", "demo"])
def test_every_option_is_there(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"poolproof.cli.{command}").add_arguments(parser)
    rows = re.findall(r"(?m)^\| `(--[\w-]+)[^|]*\|([^|]*)", (DOCS / "running.md").read_text())
    listed = {option for option, commands in rows if f"`{command}`" in commands}
    assert listed == set(re.findall(r"--[\w-]+", parser.format_usage()))


def test_the_scenario_api_is_as_described():
    text = (DOCS / "scenarios.md").read_text()
    for prefix, kind in ("trial", api.Trial), ("plan", api.Plan), ("step", api.Step):
        known = {*dir(kind), *kind.__annotations__, *kind.__init__.__code__.co_names}
        assert set(re.findall(rf"\b{prefix}\.(\w+)", text)) <= known
    for row, kind in ("a statement", api.HeldStatement), ("a call", api.HeldCall):
        methods = re.findall(r"`(\w+)\(", re.search(rf"(?m)^\| {row} .*", text)[0])
        assert methods and set(methods) <= set(dir(kind))
