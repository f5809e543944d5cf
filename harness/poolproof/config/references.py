"""What one part of the config says of another: placeholders, files and ledgers."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from poolproof.config import placeholders
from poolproof.config.base import suggest
from poolproof.config.guardrails import rule_problems
from poolproof.config.request import Request
from poolproof.config.settings import Config

DATABASE_PARTS = ("url", "jdbc_url", "host", "port", "user", "password", "name", "ca")
Problems = Iterator[tuple[str, str]]  # the key, and what is wrong with it


def problems(config: Config) -> Problems:
    yield from _files(config)
    yield from _placeholders(config)
    yield from config.load.problems([op.name for op in config.operations], config.folder)
    yield from rule_problems(config.errors, [op.name for op in config.operations])
    for name, count in Counter(operation.name for operation in config.operations).items():
        if count > 1:
            yield "operation.name", f'"{name}" is used {count} times'
    for name, value in config.service.env.items():
        if name in ("DATABASE_URL", "PGPORT") and "{{" not in value:
            yield f"service.env.{name}", "must use {{database.*}}, so that no real database is hit"
    known = ledgers(config)
    for name in config.recovery.settled if config.recovery else ():
        if name not in known:
            yield f"recovery.settled.{name}", f"no effect has this ledger; {suggest(name, known)}"


def ledgers(config: Config) -> dict[str, bool]:
    """Each ledger's name, and whether it is at-least-once."""
    known: dict[str, bool] = {}
    for name, provider in config.providers.items():
        for route in provider.routes:
            if route.effect:
                ledger = route.ledger or name
                known[ledger] = known.get(ledger, False) or route.at_least_once
    return known


def templates(config: Config) -> dict[str, str]:
    return {
        name: (config.folder / file).read_text("utf-8-sig", "surrogateescape")
        for name, file in config.service.files.items()
    }


def environment_values(config: Config) -> dict[str, str]:
    """The {{env.*}} placeholders in use, with their values."""
    used = placeholders.names([config.model_dump(), templates(config)])
    return {name: os.environ.get(name[4:], "") for name in used if name.startswith("env.")}


def _files(config: Config) -> Problems:
    if not os.path.isdir(config.cwd):
        yield "service.cwd", f"{config.cwd} is not a folder"
    named = [("database.schema", file) for file in config.database.schema_files]
    named += [(f"service.files.{name}", file) for name, file in config.service.files.items()]
    for key, file in named:
        if not os.path.isfile(config.folder / file):
            yield key, f"there is no file {file} in {config.folder}"
        elif not _readable(config.folder / file):
            yield key, f"{file} cannot be read"
    for pattern in config.scenarios:
        if "\0" in pattern or not config.scripts(pattern):
            yield "scenarios", f"{pattern} matches no file in {config.folder}"


def _readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _placeholders(config: Config) -> Problems:
    service = config.service
    static = {"port", "pool_size", "instance", "workdir"}
    static |= {f"database.{part}" for part in DATABASE_PARTS}
    static |= {f"files.{name}" for name in service.files}
    static |= {
        f"providers.{n}.{part}" for n in config.providers for part in ("url", "host", "port")
    }
    for key in ("command", "prepare", "env", "url", "stop", "kill"):
        yield from _unknown(f"service.{key}", getattr(service, key), static)
    if config.recovery:
        yield from _unknown("recovery.command", config.recovery.command, static)
    if all(_readable(config.folder / file) for file in service.files.values()):
        for name, text in templates(config).items():
            yield from _unknown(f"service.files.{name} ({service.files[name]})", text, static)

    known = static | placeholders.PER_REQUEST
    yield from _requests("service.ready", [service.ready], set(known))
    yield from _requests("setup", config.setup, known)
    yield from _requests("service.health", [service.health], set(known))
    yield from _requests("guardrails.metrics", [config.guardrails.metrics], set(known))
    yield from _requests("bystander", [config.bystander], set(known))
    anywhere = set(known)
    for operation in config.operations:
        own = set(known)
        yield from _requests(f"operation[{operation.name}].before", operation.before, own)
        yield from _requests(f"operation[{operation.name}]", [operation], own)
        anywhere |= own
    yield from _unknown("headers", config.headers, anywhere)

    for name, provider in config.providers.items():
        for number, route in enumerate(provider.routes, 1):
            key = f"providers.{name}.routes[{number}]"
            own = known | {"request.*"} | ({"matches", "matches.*"} if route.lookup else set())
            yield from _unknown(key, [route.payload, route.body, route.headers], own)
            yield from _requests(f"{key}.webhook", [route.webhook], own | {"reply", "reply.*"})


def _requests(key: str, requests: Sequence[Request | None], known: set[str]) -> Problems:
    """Check requests in order, adding what each captures to `known`."""
    for request in filter(None, requests):
        sent = [request.request, request.headers, request.payload, request.form, request.body]
        yield from _unknown(key, [*sent, request.auth, request.expect], known)
        known.update(*((name, f"{name}.*") for name in request.capture))


def _unknown(key: str, template: Any, known: set[str]) -> Problems:
    for name in dict.fromkeys(placeholders.names(template)):
        root, _, rest = name.partition(".")
        if root == "env" and rest:
            if rest not in os.environ:
                yield key, f"{{{{{name}}}}} needs the environment variable {rest}, which is not set"
        elif name not in known and not (rest and f"{root}.*" in known):
            hint = suggest(name, [other for other in known if "*" not in other])
            yield key, f"unknown placeholder {{{{{name}}}}}; {hint}"
