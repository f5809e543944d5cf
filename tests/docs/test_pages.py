"""On every page, configs load, commands parse and links lead somewhere."""

import importlib
import os
import re
import shlex
import tomllib
from urllib.parse import unquote

import pytest
import tomlkit

from poolproof import cli
from poolproof.config.reading import read_config
from support.manual import DOCS, PAGES, blocks, inline, tokens
from support.runs import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
SHELL = ("sh", "bash", "console", "yaml")


def completed(fragment):
    """A fragment, with what every config needs and the operations that the manual speaks of."""
    config = {"bystander": "GET /", **fragment}
    config["service"] = {"command": "serve", **fragment.get("service", {})}
    if "operation" not in config:
        example = read_config(ROOT / "examples" / "checkout")
        config["operation"] = [{"name": o.name, "request": "GET /"} for o in example.operations]
        config.setdefault("providers", {"payments": {}})
    return config


@each_page
def test_configs_load(page, tmp_path, monkeypatch):
    for text in blocks(page, "toml"):
        fragment = tomllib.loads(text)
        if "tool" in fragment:  # pyproject.toml
            continue
        config = completed(fragment)
        for name in re.findall(r"\{\{env\.(\w+)", text):
            monkeypatch.setenv(name, "set")
        files = [*config.get("database", {}).get("schema", []), *config.get("scenarios", [])]
        for name in [*files, *config["service"].get("files", {}).values()]:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        (tmp_path / "poolproof.toml").write_text(tomlkit.dumps(config))
        assert read_config(tmp_path).operations


def commands(page):
    texts = [text.replace("\\\n", " ") for text in blocks(page, *SHELL)]
    texts += [code.content for code in inline(page, "code_inline")]
    start = r"(?m)(?:^\s*(?:[$-] )?(?:\w+=\S+ )*|/bin/|run: |&& )poolproof ([a-z][^|>&;\n]*)"
    return [shlex.split(line, comments=True) for text in texts for line in re.findall(start, text)]


@each_page
def test_commands_parse(page, monkeypatch):
    for words in commands(page):
        assert words[0] in cli.COMMANDS, words
        if any(re.fullmatch(r"\[.*|[A-Z/]+|\.\.\.|--help", word) for word in words):  # a synopsis
            continue
        module = importlib.import_module(f"poolproof.cli.{words[0]}")
        monkeypatch.setattr(module, "main", lambda args: 42)
        assert cli.main(words) == 42


def test_commands_are_seen():
    assert ["run", "--only", "exceptions/*", "--fail-fast"] in commands(DOCS / "tutorial.md")


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_links_resolve(page):
    broken = []
    for link in inline(page, "link_open", "image"):
        target = unquote(link.attrs.get("href") or link.attrs["src"])
        if not re.match(r"\w+:", target):
            name, _, anchor = target.partition("#")
            path = page.parent / name if name else page
            if not os.path.exists(path) or (anchor and anchor not in anchors(path)):
                broken.append(target)
    assert not broken
