"""Running `poolproof` as a user does, on the flawed service or on any config."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tomlkit

ROOT = Path(__file__).parents[2]
FLAWED = ROOT / "tests" / "engine" / "flawed"
OPERATIONS = {
    "write": {"request": "POST /write", "status": 201},
    "read": {"request": "GET /read"},
    "export": {"request": "GET /export"},
    "quote": {"request": "POST /quote"},
    "job": {"request": "POST /jobs/{{case}}"},
}


@dataclass
class Ran:
    code: int
    output: str
    report: dict | None

    def kinds(self, severity="error"):
        return {f["kind"] for f in self.report["findings"] if f["severity"] == severity}

    def finding(self, kind):
        return next(f for f in self.report["findings"] if f["kind"] == kind)

    def cases(self, verdict):
        return [case["id"] for case in self.report["cases"] if case["verdict"] == verdict]

    def assert_passed(self):
        assert (self.code, self.cases("inconclusive")) == (0, []), self.output


def environment(**more):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "", **more}


def command(config, out, *arguments):
    return [sys.executable, "-m", "poolproof", "run", str(config), "--out", str(out), *arguments]


def run(config, out, *arguments, only=(), prefix=(), **env):
    selection = [word for glob in only for word in ("--only", glob)]
    done = subprocess.run(
        [*prefix, *command(config, out, *selection, *arguments)],
        env=environment(**env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=400,
    )
    saved = Path(out) / "report.json"
    return Ran(
        done.returncode, done.stdout, json.loads(saved.read_text()) if saved.exists() else None
    )


def flawed_config(folder, operations=("write",), flaw="", traits="", env=None, **tables):
    """Write a config for the flawed service. `tables` are merged into its own."""
    config = {
        "bystander": "GET /item",
        "service": {
            "command": [sys.executable, "service.py"],
            "cwd": str(FLAWED),
            "health": "GET /health",
            "jobs": 2,
            "env": {
                "POOL_SIZE": "{{pool_size}}",
                "PROVIDER_URL": "{{providers.outside.url}}",
                "PYTHONDONTWRITEBYTECODE": "1",
                "FLAW": flaw,
                "TRAITS": traits,
                **(env or {}),
            },
        },
        "database": {"schema": [str(FLAWED / "schema.sql")]},
        "operation": [{"name": name, **OPERATIONS[name]} for name in operations],
        "providers": {"outside": {"routes": [{"request": "GET /rates"}]}},
        "limits": {"reject_after": "2s", "reconnect": "2s", "request": "4s", "shutdown": "3s"},
    }
    for name, table in tables.items():
        merge = isinstance(table, dict) and isinstance(config.get(name), dict)
        config[name] = {**config[name], **table} if merge else table
    path = Path(folder) / "poolproof.toml"
    path.write_text(tomlkit.dumps(config))
    return path


def run_flawed(folder, *only, arguments=(), **settings):
    return run(flawed_config(folder, **settings), Path(folder) / "out", *arguments, only=only)
