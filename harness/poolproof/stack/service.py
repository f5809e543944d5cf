"""The user's programs, with their placeholders filled in and an environment that is safe."""

import asyncio
import contextlib
import fnmatch
import os
import shlex
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from poolproof.config import references
from poolproof.config.placeholders import render
from poolproof.config.settings import Config
from poolproof.errors import HarnessError, SetupError
from poolproof.stack.keeper import Keeper
from poolproof.stack.process import Process

# Enough to find and run a toolchain. Anything else may be a credential for a real system.
INHERITED = """
    PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR TEMP TMP XDG_* LD_LIBRARY_PATH
    SSL_CERT_FILE SSL_CERT_DIR VIRTUAL_ENV CONDA_PREFIX PYENV_* PYTHONPATH PYTHONHOME
    PYTHONPYCACHEPREFIX NODE_PATH NVM_DIR VOLTA_HOME JAVA_HOME
    GOROOT GOPATH GOCACHE GOMODCACHE CARGO_HOME RUSTUP_HOME GEM_HOME GEM_PATH RBENV_* BUNDLE_PATH
    DOTNET_ROOT MIX_HOME ASDF_* DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG
""".split()  # noqa: SIM905
LIBPQ = {"HOST": "host", "PORT": "port", "USER": "user", "PASSWORD": "password", "DATABASE": "name"}
LOG_LINES = 20


def with_log(message: str, process: Process | None) -> str:
    lines = process.log(limit=LOG_LINES) if process else []
    ending = "\n".join(f"  | {line}" for line in lines)
    return f"{message}\nThe end of its log:\n{ending}" if lines else f"{message}\nIts log is empty."


class Installation:
    """One rendering of the service's files and environment, from which commands are started."""

    def __init__(
        self, config: Config, keeper: Keeper, folder: Path, values: Mapping[str, Any]
    ) -> None:
        self._config, self._keeper = config, keeper
        files = {
            name: folder / name / Path(source).name.removesuffix(".in")
            for name, source in config.service.files.items()
        }
        self.values = {**values, **{f"files.{name}": str(path) for name, path in files.items()}}
        try:
            for name, template in references.templates(config).items():
                files[name].parent.mkdir(parents=True, exist_ok=True)
                files[name].write_text(render(template, self.values), "utf-8", "surrogateescape")
        except OSError as error:
            raise HarnessError(f"cannot write in {folder}: {error.strerror}") from None
        self.env = self._environment()

    def argv(self, command: list[str]) -> list[str]:
        return [render(word, self.values) for word in command]

    async def start(self, command: list[str], on_exit: Callable[[], None] | None = None) -> Process:
        return await Process.start(
            self._keeper, self.argv(command), cwd=self._config.cwd, env=self.env, on_exit=on_exit
        )

    async def run(self, key: str, command: list[str], timeout: float, check: bool = True) -> None:
        """Run the command that the config has under `key`, to its end."""
        process = await self.start(command)
        try:
            code = await asyncio.wait_for(process.wait(), timeout)
            problem = f"exited with code {code}" if code else ""
        except TimeoutError:
            problem = f"did not end within {timeout:g} s"
        finally:
            await process.kill()
        if problem and check:
            raise SetupError(with_log(f"{key}: `{shlex.join(command)}` {problem}.", process))

    def _environment(self) -> dict[str, str]:
        service, values = self._config.service, self.values
        patterns = [*INHERITED, *service.inherit]
        env = {
            name: value
            for name, value in os.environ.items()
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
            and not name.startswith(("PGHOST", "PGSERVICE"))
        }
        env |= {f"PG{name}": str(values[f"database.{part}"]) for name, part in LIBPQ.items()}
        env |= {"DATABASE_URL": values["database.url"], "PORT": str(values["port"])}
        env["PYTHONUNBUFFERED"] = "1"  # so that log lines can be tied to their moment
        if authority := values["database.ca"]:
            env |= {"PGSSLROOTCERT": authority, "NODE_EXTRA_CA_CERTS": authority}
        env |= {name: render(value, values) for name, value in service.env.items()}
        if not env["PORT"]:  # some services refuse an empty one, and with any listen everywhere
            del env["PORT"]
        return env


class Service:
    """The service's process, or the container that its command starts."""

    def __init__(
        self, config: Config, keeper: Keeper, installation: Installation, process: Process
    ) -> None:
        self.process = process
        self.workers: list[int] = []
        self._config, self._installation = config, installation
        self._forget: Callable[[], None] | None = None
        if kill := config.service.kill:
            self._forget = keeper.run_at_exit(installation.argv(kill), config.cwd, installation.env)

    @property
    def exited(self) -> bool:
        return self.process.returncode is not None

    def find_workers(self, ports: set[int]) -> int:
        """Note the processes that serve or hold a connection. Return how many do the latter."""
        if len(members := self.process.members()) < 2:
            return 1
        import psutil

        self.workers, connected = [], 0
        for pid in members:
            try:
                sockets = psutil.Process(pid).net_connections("tcp")
            except psutil.Error:
                continue
            uses_database = any(s.raddr and s.raddr[1] in ports for s in sockets)
            connected += uses_database
            if uses_database or any(s.laddr and s.laddr[1] in ports for s in sockets):
                self.workers.append(pid)
        return max(connected, 1)

    def cpu_seconds(self) -> float:
        import psutil

        total = 0.0
        for pid in self.process.members():
            with contextlib.suppress(psutil.Error):
                total += sum(psutil.Process(pid).cpu_times()[:4])  # its ended children's too
        return total

    def worker_died(self) -> bool:
        return bool(self.workers) and not set(self.workers) <= set(self.process.members())

    async def shut_down(self, then: Callable[[], None]) -> bool:
        """Send SIGTERM and call `then`. Whether every process was gone within `limits.shutdown`."""
        stopper = None
        if stop := self._config.service.stop:
            stopper = await self._installation.start(stop)
            # Some stop commands return at once, and others only when the service has gone.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stopper.wait(), 0.5)
        else:
            self.process.signal(signal.SIGTERM)
        then()
        try:
            await asyncio.wait_for(self.process.wait_gone(), self._config.limits.shutdown)
        except TimeoutError:
            return False
        finally:
            if stopper:
                await stopper.kill()
        return True

    async def kill(self) -> None:
        if self._forget and (kill := self._config.service.kill):
            await self._installation.run("service.kill", kill, 60, check=False)
            self._forget()
            self._forget = None
        await self.process.kill()
