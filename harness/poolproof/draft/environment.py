"""The environment variables that a project reads, and what to give each one."""

import re
from dataclasses import dataclass, field

from poolproof.draft import pools
from poolproof.draft.project import ENV_EXAMPLES, PYTHON, Project
from poolproof.draft.samples import DUMMY, is_secret

_NAME = r"([A-Z][A-Z0-9_]*)"
_READS = (
    rf"(?:environ(?:\.get)?|[gG]etenv|LookupEnv|ENV(?:\.fetch)?|\benv(?:\.\w+)?|\bconfig)"
    rf"[(\[]\s*[\"']{_NAME}[\"']|\benv\.{_NAME}\b"
)
_DATABASE = r"(?:\w+_)?(?:DB|DATABASE|DATASOURCE|PG|POSTGRES|POSTGRESQL)_?"
_POOL = r"(?:\w+_)?(?:POOL_?|DB_|DATABASE_|PG_?)"
POOL_SIZE = "{{pool_size}}"
_VALUES = {
    rf"{_DATABASE}(?:URL|URI|DSN|CONN(?:ECTION)?(?:_STRING|_URL)?)|DSN|DIRECT_URL"
    r"|CONNECTION_STRING": "{{database.url}}",
    rf"{_DATABASE}(?:HOST(?:NAME)?|SERVER)": "{{database.host}}",
    rf"{_DATABASE}PORT": "{{database.port}}",
    rf"{_DATABASE}USER(?:NAME)?": "{{database.user}}",
    rf"{_DATABASE}PASS(?:WORD)?": "{{database.password}}",
    rf"{_DATABASE}(?:NAME|DB|DATABASE)": "{{database.name}}",
    r"\w*OVERFLOW": "0",
    rf"{_POOL}MIN(?:_SIZE|_CONN\w*|_POOL_SIZE)?": "1",
    rf"\w*POOL_?SIZE|{_POOL}MAX(?:_SIZE|_(?:OPEN_)?CONN(?:ECTION)?S?)?|\w*CONNECTION_LIMIT"
    r"|DB_POOL|RAILS_MAX_THREADS": POOL_SIZE,
    r"(?:APP_|HTTP_|SERVER_|API_|LISTEN_)?PORT": "{{port}}",
}
_SPRING = {
    "SERVER_PORT": "{{port}}",
    "SPRING_DATASOURCE_URL": "{{database.jdbc_url}}",
    "SPRING_DATASOURCE_USERNAME": "{{database.user}}",
    "SPRING_DATASOURCE_PASSWORD": "{{database.password}}",
    "SPRING_DATASOURCE_HIKARI_MAXIMUMPOOLSIZE": POOL_SIZE,
}
_URL_PARAMETERS = {"Prisma 6": "connection_limit", "pgxpool": "pool_max_conns"}
_PROVIDER = re.compile(r"(\w+?)(?:_API|_SERVICE)?(?:_BASE)?_(?:URL|URI|ENDPOINT|BASE)")
_OWN_ADDRESS = re.compile(
    r"(?:\w*PUBLIC\w*|BASE|APP|SITE|FRONTEND|CLIENT|\w*(?:REDIRECT|CALLBACK))"
)
_NOT_HTTP = re.compile(r"REDIS|VALKEY|AMQP|RABBIT|BROKER|KAFKA|MONGO|SMTP|CACHE|NATS|OTEL")


@dataclass
class Environment:
    values: dict[str, str] = field(default_factory=dict)
    providers: dict[str, list[str]] = field(default_factory=dict)  # name -> the calls made to it
    unset: list[str] = field(default_factory=list)  # other servers, and variables with no default
    reads_database_url: bool = True


def read_environment(project: Project, pool: pools.Pool | None) -> Environment:
    found = Environment()
    size_variable = _size_variable(project, pool)
    prefixes = (match[1].upper() for _, match in project.search(r"env_prefix\W+(\w+)", PYTHON))
    prefix = next(prefixes, "")
    for name in _variables(project):
        value = next((v for pattern, v in _VALUES.items() if re.fullmatch(pattern, name)), None)
        provider = _PROVIDER.fullmatch(name.removeprefix(prefix))
        if _NOT_HTTP.search(name):
            found.unset += [name] if provider or name.endswith("HOST") else []
        elif name == size_variable:
            found.values[name] = POOL_SIZE
        elif value:
            found.values[name] = value.replace("{{database.url}}", _database_url(project, pool))
        elif provider and _OWN_ADDRESS.fullmatch(provider[1]):
            found.values[name] = "http://127.0.0.1:{{port}}"
        elif provider:
            stub = provider[1].lower()
            found.values[name] = f"{{{{providers.{stub}.url}}}}"
            found.providers[stub] = _calls(project, name.removeprefix(prefix))
        elif is_secret(name) and not re.search("EXPIR|TTL|MINUTES|SECONDS|URL|FILE|PATH", name):
            found.values[name] = DUMMY  # also keeps a real key in .env from being used
        elif project.mentions(rf"environ\[[\"']{name}[\"']\]", PYTHON):
            found.unset.append(name)
    if pool and pool.name == "HikariCP":
        found.values |= _SPRING
    if not any("{{database." in value for value in found.values.values()):
        found.reads_database_url = False
        found.values = {"DATABASE_URL": _database_url(project, pool), **found.values}
    return found


def _variables(project: Project) -> list[str]:
    names = [match[1] or match[2] for _, match in project.search(_READS)]
    for _, match in project.search(r"\{([^{}]*)\}\s*=\s*process\.env\b"):
        names += re.findall(rf"(?:^|,)\s*{_NAME}\b", match[1])
    for _, match in project.search(rf"\$\{{{_NAME}[:}}]", (".properties", ".yml", ".yaml")):
        names.append(match[1])
    for _, match in project.search(r"^class \w+\(.*BaseSettings.*\n((?:[ \t].*\n?|\n)+)", PYTHON):
        prefix = re.search(r"env_prefix\W+(\w+)", match[1])
        fields = re.findall(r"(?m)^    (\w+) *: *\w", match[1])
        names += [f"{prefix[1] if prefix else ''}{name}".upper() for name in fields]
    names += [match[1] for _, match in project.search(rf"^(?:export )?{_NAME} *=", ENV_EXAMPLES)]
    # Go programs often list their options in a table, and read the environment in one loop.
    names += [match[1] for _, match in project.search(r'"((?:DB|DATABASE)_\w+)" *:', (".go",))]
    return [name for name in dict.fromkeys(names) if not name.startswith("TEST_")]


def _size_variable(project: Project, pool: pools.Pool | None) -> str | None:
    """The variable read right where the pool is sized, whatever it is called."""
    if not pool or not pool.setting:
        return None
    read = re.search(rf"\b{pool.setting}\W[^,\n]*?(?:{_READS})", pools.options(project))
    return read[1] or read[2] if read else None


def _database_url(project: Project, pool: pools.Pool | None) -> str:
    if pool and pool.name in _URL_PARAMETERS:
        return f"{{{{database.url}}}}?{_URL_PARAMETERS[pool.name]}={POOL_SIZE}"
    if not pool or pool.name != "SQLAlchemy":
        return "{{database.url}}"
    drivers = [m[1] for _, m in project.search(r"postgresql\+(\w+)://", PYTHON + ENV_EXAMPLES)]
    usable = ["asyncpg"] if project.mentions("create_async_engine") else ["psycopg2"]
    drivers += [driver for driver in [*usable, "psycopg"] if project.depends_on(driver)]
    if not drivers:
        return "{{database.url}}"
    address = "{{database.user}}:{{database.password}}@{{database.host}}:{{database.port}}"
    return f"postgresql+{drivers[0]}://{address}/{{{{database.name}}}}"


def _calls(project: Project, variable: str) -> list[str]:
    """The calls whose path is written beside the variable, or else any call."""
    aliases = [variable]
    aliases += [match[1] for _, match in project.search(rf"(\w+) *=[^=\n(]*env.*\b{variable}\b")]
    beside = rf"(?i)\b(?:{'|'.join(aliases)})\b[\"'\])]*(?:\}}|\s*\+\s*f?[\"'`])(/[^\s\"'`?]*)"
    calls = []
    for _, match in project.search(beside):
        before, after = match.string[: match.start()][-80:], match.string[match.end() :][:200]
        verbs = re.findall(r"\.(get|post|put|patch|delete)\([^()]*$", before)
        verbs += re.findall(r"^[^;]*?method\W+(\w+)", after)
        verb = verbs[0].upper() if verbs else "GET" if "fetch(" in before else "POST"
        path = re.sub(r"\$?\{[^/]*", "{id}", match[1])
        if verb in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            calls.append(f"{verb} {path}{'*' if path.endswith('/') else ''}")
    return list(dict.fromkeys(calls)) or ["POST *", "GET *"]
