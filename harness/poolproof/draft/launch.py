"""How a project's service is started, and how its tables are made."""

import json
import re
import shlex
from pathlib import PurePosixPath
from typing import Any

from poolproof.draft.project import NODE, PYTHON, Project

_PYTHON_SERVERS = {
    "FastAPI|Starlette|Litestar|Quart": "uvicorn {target} --port {{{{port}}}}",
    "Flask": "flask --app {target} run --port {{{{port}}}}",
}
_NODE_MIGRATORS = {
    "prisma/migrations": "npx prisma migrate deploy",
    "prisma/schema.prisma": "npx prisma db push",
    "knexfile.js": "npx knex migrate:latest",
    "knexfile.ts": "npx knex migrate:latest",
    "drizzle.config.ts": "npx drizzle-kit migrate",
    ".sequelizerc": "npx sequelize-cli db:migrate",
}
_OTHER_SERVERS = {
    "bin/rails": "bin/rails server --port {{port}}",
    "mvnw": "./mvnw -q spring-boot:run",
    "pom.xml": "mvn -q spring-boot:run",
    "gradlew": "./gradlew bootRun",
}
_UNDOES = re.compile(r"(?i)(^|[/._-])(down|undo|rollback|drop|teardown)([/._-])|(^|/)U\d+__")


def start_command(project: Project) -> str | None:
    if project.has("manage.py"):
        return _python(project, "python manage.py runserver --noreload {{port}}")
    for frameworks, server in _PYTHON_SERVERS.items():
        if target := _python_app(project, frameworks):
            if target.startswith("src.") and not project.mentions(r"^from src\b", PYTHON):
                target = target.removeprefix("src.") + " --app-dir src" * ("uvicorn" in server)
            if "Flask" in frameworks:
                target = target.replace(" --factory", "")
            return _python(project, server.format(target=target))
    for name in project.texts(("/__main__.py",)):
        return _python(project, f"python -m {_module(name).removesuffix('.__main__')}")
    for name, _ in project.search(r"\brun_app\(", PYTHON):
        return _python(project, shlex.join(["python", name]))
    for marker, command in _OTHER_SERVERS.items():
        if project.has(marker):
            return command
    for name, _ in project.search(r"^func main\(", (".go",)):
        return shlex.join(["go", "run", f"./{PurePosixPath(name).parent}".removesuffix("/.")])
    return _node_command(project)


def prepare_command(project: Project) -> str | None:
    if project.has("manage.py"):
        return _python(project, "python manage.py migrate")
    if project.has("alembic.ini"):
        return _python(project, "alembic upgrade head")
    if project.has("bin/rails"):
        return "bin/rails db:schema:load"
    for script in ("migrate", "db:migrate"):
        if script in _scripts(project) and "migrate dev" not in _scripts(project)[script]:
            return f"npm run {script}"
    return next((tool for marker, tool in _NODE_MIGRATORS.items() if project.has(marker)), None)


def schema_files(project: Project) -> list[str]:
    """The SQL that makes the tables and then seeds them, unless the service runs it itself."""
    if project.depends_on("flyway") or project.depends_on("liquibase"):
        return []
    files = {
        name: sql for name, sql in project.texts((".sql",)).items() if not _UNDOES.search(name)
    }
    creating = [name for name, sql in files.items() if re.search(r"(?i)create\s+table", sql)]
    if not creating:
        return []
    first = PurePosixPath(creating[0])
    if re.search(r"^V?\d|migrat", first.name) or "migrat" in str(first.parent):
        folder = first.parent.parent if first.parent.name[:1].isdigit() else first.parent
        chosen = sorted((n for n in files if PurePosixPath(n).is_relative_to(folder)), key=_natural)
    else:
        chosen = [creating[0]]
    chosen += [name for name in files if "seed" in name.lower() and name not in chosen]
    return [
        name
        for name in chosen
        if not project.mentions(
            rf"[\"'`/]{re.escape(PurePosixPath(name).name)}[\"'`]", PYTHON + NODE
        )
        or re.search(r"(?i)if not exists", files[name])
    ]


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _python_app(project: Project, frameworks: str) -> str | None:
    made = rf"(?:\w+\.)?(?:{frameworks})\("
    for name, match in project.search(rf"^(\w+)(?:: *\w+)? *= *{made}", PYTHON):
        return f"{_module(name)}:{match[1]}"
    for name, match in project.search(rf"^ +\w+(?:: *\w+)? *= *{made}", PYTHON):
        if factories := re.findall(r"(?m)^def (\w+)", match.string[: match.start()]):
            for holder, call in project.search(rf"^(\w+) *= *{factories[-1]}\(", PYTHON):
                return f"{_module(holder)}:{call[1]}"
            return f"{_module(name)}:{factories[-1]} --factory"
    return None


def _module(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name.removesuffix(".py").replace("/", ".")).removesuffix(
        ".__init__"
    )


def _python(project: Project, command: str) -> str:
    for folder in (".venv", "venv"):
        if project.has(f"{folder}/bin/python"):
            return f"{folder}/bin/{command}"
    for lock, runner in {"uv.lock": "uv run", "poetry.lock": "poetry run"}.items():
        if project.has(lock):
            return f"{runner} {command}"
    return command


def _scripts(project: Project) -> dict[str, str]:
    try:
        package: Any = json.loads(project.files["package.json"])
        return {name: str(script) for name, script in package["scripts"].items()}
    except KeyError, TypeError, AttributeError, ValueError:
        return {}


def _node_command(project: Project) -> str | None:
    start = _scripts(project).get("start", "")
    # Without npm in between, the service starts sooner and gets its signals first-hand.
    if re.fullmatch(r"node [\w ./=-]+", start):
        return start
    if start and not re.search("nodemon|watch", start):
        return "npm start"
    for name, _ in project.search(r"\.listen\(", NODE):
        return shlex.join(["npx", "tsx", name] if name.endswith("ts") else ["node", name])
    return None
