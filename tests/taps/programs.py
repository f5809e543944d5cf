"""Building the programs in drivers/, and talking to one."""

import asyncio
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import filelock
import pytest

from support.needs import needs
from taps.rig import LIMIT

SOURCES = Path(__file__).with_name("drivers")
BUILT = Path(__file__).parents[2] / ".tools" / "test-drivers"
# For each program that is not Python: the command that builds it, and the one that runs it.
RECIPES = {
    "node-postgres": ("npm install --no-package-lock --no-audit --no-fund", "node driver.js"),
    "pgjdbc": (
        "mvn -q -B compiler:compile dependency:copy-dependencies",
        "java -XX:TieredStopAtLevel=1 -cp target/classes:target/dependency/* Driver",
    ),
    "pgx": ("go build -buildvcs=false -o driver .", "./driver"),
}
DRIVERS = [
    *("asyncpg", "psycopg2", "psycopg", "psycopg-pipeline"),
    pytest.param("node-postgres", marks=needs("node", "npm")),
    pytest.param("pgjdbc", marks=needs("java", "javac", "mvn")),
    pytest.param("pgx", marks=needs("go")),
]


class Outcome(NamedTuple):
    status: str
    value: str  # or the SQLSTATE
    error_class: str = ""

    @property
    def ok(self):
        return self.status == "ok"

    @property
    def disconnected(self):
        return not self.ok and (self.value == "-" or self.value.startswith("08"))


def _build(name):
    files = sorted((SOURCES / name).iterdir())
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files))
    folder = BUILT / f"{name}-{digest.hexdigest()[:12]}"
    BUILT.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / ".built").exists():
            shutil.copytree(SOURCES / name, folder, dirs_exist_ok=True)
            subprocess.run(RECIPES[name][0].split(), cwd=folder, check=True)
            (folder / ".built").touch()
    return folder


class Program:
    def __init__(self, name, process):
        self.name, self._process = name, process
        self._answer = None

    @classmethod
    async def start(cls, name):
        folder, argv = SOURCES, [sys.executable, "python_drivers.py", name]
        if name in RECIPES:
            folder, argv = await asyncio.to_thread(_build, name), RECIPES[name][1].split()
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*argv, cwd=folder, stdin=pipe, stdout=pipe)
        return cls(name, process)

    @property
    def busy(self):
        return self._answer and not (self._answer.done() and not self._answer.cancelled())

    def __call__(self, *fields):
        """Send a command now. The result is a task for its outcome."""
        self._process.stdin.write("\t".join(map(str, fields)).encode() + b"\n")
        self._answer = asyncio.ensure_future(self._outcome())
        return self._answer

    def cancel(self):
        self._process.stdin.write(b"cancel\n")

    async def stop(self):
        self._process.kill()
        await self._process.wait()

    async def _outcome(self):
        line = await asyncio.wait_for(self._process.stdout.readline(), LIMIT)
        return Outcome(*line.decode().rstrip("\n").split("\t"))
