"""Write the draft: short, commented, and with CHECK on whatever was a guess."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from poolproof.config.settings import MAX_POOL_SIZE
from poolproof.draft import launch, pools
from poolproof.draft.environment import POOL_SIZE, Environment, read_environment
from poolproof.draft.node_routes import node_routes
from poolproof.draft.project import Project
from poolproof.draft.python_routes import python_routes
from poolproof.draft.requests import Requests
from poolproof.draft.sources import read_endpoints
from poolproof.report.text import plural, printable

MAX_OPERATIONS = 25
_CHECK = "# CHECK: "
_OPENAPI_FILES = [
    f"{folder}{name}.{suffix}"
    for folder in ("", "docs/", "api/")
    for name in ("openapi", "swagger")
    for suffix in ("yaml", "yml", "json")
]


class Draft(NamedTuple):
    text: str
    summary: str

    @property
    def checks(self) -> list[tuple[int, str]]:
        lines = enumerate(self.text.split("\n"), 1)
        return [(n, line.removeprefix(_CHECK)) for n, line in lines if line.startswith(_CHECK)]


def draft_config(root: Path, source: Path | None = None) -> Draft:
    project = Project(root)
    source = source or next((root / name for name in _OPENAPI_FILES if project.has(name)), None)
    endpoints = read_endpoints(source) if source else python_routes(project) + node_routes(project)
    requests = Requests(endpoints, seeded=project.mentions(r"(?i)insert\s+into", (".sql",)))
    pool = pools.find_pool(project)
    environment = read_environment(project, pool)
    blocks = [
        ["# `poolproof plan` lists the cases of this config, and `poolproof run` runs them."],
        *_service(project, pool, environment, requests),
        _login(requests),
        _bystander(requests),
        *_operations(requests),
        *_providers(environment),
    ]
    text = "\n\n".join("\n".join(block) for block in blocks if block) + "\n"
    count = min(len(requests.operations()), MAX_OPERATIONS)
    found = [
        f"{pool.name} pool" if pool else "no known pool",
        f"{plural(count, 'operation')} from {source.name if source else 'the source'}",
        *([plural(len(environment.providers), "provider")] if environment.providers else []),
    ]
    return Draft(text, ", ".join(found))


def _service(
    project: Project, pool: pools.Pool | None, environment: Environment, requests: Requests
) -> list[list[str]]:
    command, prepare = launch.start_command(project), launch.prepare_command(project)
    schema = [] if prepare else launch.schema_files(project)
    service = [
        "[service]",
        *_check(not command and "the command that serves on 127.0.0.1:{{port}}"),
        *_check(_fixed_port(command, environment)),
        *_pairs(
            command=command or "./server --port {{port}}",
            prepare=prepare and [prepare],
            health=requests.health(),
        ),
    ]
    values = dict(environment.values)
    sized = any(POOL_SIZE in value for value in values.values())
    if not sized:
        overflow_is_set = any("OVERFLOW" in name for name in values)
        size = pool and pools.fixed_size(pool, pools.options(project), overflow_is_set)
        how = f" ({pool.sized_by})" if pool else ""
        if size and size <= MAX_POOL_SIZE:
            service += [
                f"# The size is fixed in the code. Cases run faster at 1: read it{how}",
                '# from a variable, set that to "{{pool_size}}" below, and remove this line.',
                f"pool_size = {size}",
            ]
        else:
            service += _check(f"make the service size its pool from POOL_SIZE{how}")
            values["POOL_SIZE"] = POOL_SIZE
    env = ["[service.env]"]
    if pool:
        env.append(f"# {pool.name}: size with {pool.sized_by}. Checkout timeout: {pool.timeout}.")
    if not environment.reads_database_url:
        env += _check("the service must take its database from here, not from code or a file")
    env += _pairs(**values)
    env += _check(environment.unset and f"the service also reads {', '.join(environment.unset)}")
    makes_tables = prepare or project.mentions(r"(?i)create_all\b|create table|\.sync\(|\.sql\b")
    database = ["[database]", *_pairs(schema=schema)] if schema else []
    if not schema and not makes_tables and not project.texts((".sql",)):
        database = _check('if the service does not make its tables, add service.prepare = ["..."]')
    return [service, env, database]


def _fixed_port(command: str | None, environment: Environment) -> str | None:
    told = [command or "{{port}}", *environment.values.values()]
    return None if any("{{port}}" in text for text in told) else "make the service listen on $PORT"


def _login(requests: Requests) -> list[str]:
    if not (login := requests.login()):
        return []
    example = ["[headers]", 'Authorization = "Bearer {{token}}"', "[[setup]]", *_pairs(**login)]
    return [
        *_check("requests seem to need signing in; cookies and tokens were left out"),
        *(f"# {line}" for line in example),
    ]


def _bystander(requests: Requests) -> list[str]:
    bystander = requests.bystander()
    return [
        "# A healthy request that runs SQL. What happens to it is what your users would feel.",
        "[bystander]",
        *_check(not bystander and "a cheap GET that reads the database"),
        *_pairs(**(bystander or {"request": "GET /items"})),
    ]


def _operations(requests: Requests) -> list[list[str]]:
    operations = requests.operations()
    blocks = [
        ["[[operation]]", *_check(operation.doubt), *_pairs(**operation.table)]
        for operation in operations[:MAX_OPERATIONS]
    ]
    if not operations:
        example = _pairs(name="create-item", request="POST /items", json={"name": "{{unique}}"})
        advice = "a request that writes; `poolproof init FILE` drafts these from OpenAPI or HAR"
        blocks = [["[[operation]]", *_check(advice), *example]]
    blocks[0].insert(0, "# Each step of these is broken in turn. They are repeated many times.")
    if left_out := operations[MAX_OPERATIONS:]:
        heading = _check(f"{plural(len(left_out), 'more route')} left out; add those that matter")
        blocks.append(heading + [f"#   {operation.table['request']}" for operation in left_out])
    return blocks


def _providers(environment: Environment) -> list[list[str]]:
    reply = {"id": "{{unique}}", "status": "succeeded"}
    blocks = [
        [f"[[providers.{name}.routes]]", *_pairs(request=call, json=reply)]
        for name, calls in environment.providers.items()
        for call in calls
    ]
    if blocks:
        blocks[0][:0] = [
            "# Stubs play the services that yours calls. For a call that cannot be undone, add",
            '# effect = "json.order_id" (its reference), and a repeated or lost one is found.',
        ]
    return blocks


def _check(advice: object) -> list[str]:
    return [_CHECK + " ".join(printable(str(advice)).split())] if advice else []


def _pairs(**values: Any) -> list[str]:
    return [f"{_key(key)} = {_toml(v, key)}" for key, v in values.items() if v is not None]


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key)


def _toml(value: Any, key: str = "") -> str:
    """Inline all the way down, where tomlkit would open a table for each nested value."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(name)} = {_toml(item)}" for name, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        items = [_toml(item) for item in value]
        if key in ("before", "schema") and len(items) > 1:
            return "[\n" + "".join(f"  {item},\n" for item in items) + "]"
        return f"[{', '.join(items)}]"
    # \e is TOML 1.1, which tomllib does not read.
    return re.sub(
        r"\\(.)", lambda m: "\\u001b" if m[1] == "e" else m[0], tomlkit.item(value).as_string()
    )
