"""A real `poolproof run` that a test can stop halfway, and search for what it left behind."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from support import runs
from support.engine import ENGINE_ENV, docker, docker_prefix
from support.servers import frozen, running

GATE = "gate/write/insert-children/pause"
LINKED_GATE = f"{GATE}-linked"


def wait_for(condition, limit=90):
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Watched:
    """The run gets a TMPDIR of its own, which marks its processes too, and its own image names."""

    def __init__(self, folder, backend="local"):
        self.folder, self.backend, self.out = folder, backend, folder / "out"
        # Short, and open to the account that PostgreSQL runs as.
        self.temp = Path(tempfile.mkdtemp(prefix="watched-", dir="/tmp"))
        self.temp.chmod(0o755)
        self.prefix, self.images, self.process, self._seen = [], {}, None, set()
        if backend == "docker":
            mark = os.urandom(6).hex()
            for variable, image in ENGINE_ENV.items():
                if variable.startswith("POOLPROOF_IMAGE"):
                    self.images[variable] = f"{mark}/{image}"
                    docker("tag", image, self.images[variable])
            self.prefix = [*docker_prefix(), *map("=".join, self.images.items())]

    def start(self, *only, **settings):
        shutil.copy(Path(__file__).with_name("gate.py"), self.folder)
        config = runs.flawed_config(self.folder, scenarios=["gate.py"], **settings)
        selection = [word for glob in only for word in ("--only", glob)]
        command = runs.command(config, self.out, "--backend", self.backend, *selection)
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [*self.prefix, *command],
                env=runs.environment(TMPDIR=str(self.temp)),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return self

    def until_paused(self):
        wait_for(lambda: (self.folder / "paused").exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        self._seen.update(psutil.Process(self.process.pid).children(recursive=True))
        return self

    def go_on(self):
        (self.folder / "go-on").touch()

    def signal(self, number, name):
        """Signal those of the run's own children that have this name."""
        chosen = [p for p in self._seen if p.is_running() and p.name().startswith(name)]
        assert chosen
        for process in chosen:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        if number == signal.SIGSTOP:
            assert wait_for(lambda: all(frozen(p.pid) or not running(p.pid) for p in chosen), 30)

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def finish(self, reports=""):
        code, saved = self.process.wait(180), self.out / reports / "report.json"
        assert not re.search(r"(?m)^Traceback", self.output), self.output
        assert wait_for(lambda: not self.remains(), 30), self.remains()
        return runs.Ran(
            code, self.output, json.loads(saved.read_text()) if saved.exists() else None
        )

    def processes(self):
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TMPDIR") == str(self.temp):
                    self._seen.add(process)
        return [p for p in self._seen if p.is_running() and running(p.pid)]

    def containers(self):
        if not self.images:
            return []
        rows = map(str.split, docker("ps", "--all", "--format", "{{.Image}} {{.ID}}").splitlines())
        return [name for image, name in rows if image in self.images.values()]

    def remains(self):
        return [*self.processes(), *self.containers(), *self.temp.iterdir()]

    def close(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()
            wait_for(lambda: not self.remains(), 30)
        shutil.rmtree(self.temp)
        if self.images:
            docker("rmi", *self.images.values())
