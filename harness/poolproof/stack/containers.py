"""The backend that runs each server in a container, through Testcontainers.

On Linux the containers share the host's network and listen on loopback, as local servers would.
Under Docker Desktop they publish their ports to loopback, and come back by host.docker.internal.
"""

import asyncio
import os
import shlex
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from poolproof.errors import HarnessError, SetupError
from poolproof.stack import docker_engine, scram, sweeper
from poolproof.stack.address import LOOPBACK, Address
from poolproof.stack.backend import INITDB, PSQL, START_LIMIT, Cluster, Server
from poolproof.stack.docker_engine import Engine, in_background
from poolproof.stack.keeper import Keeper

IMAGES = {
    "postgres": "postgres:{version}",
    "toxiproxy": "ghcr.io/shopify/toxiproxy:2.13.0",
    "pgbouncer": "edoburu/pgbouncer:v1.23.1-p3",
}
_starting = threading.Lock()


async def _docker[T](task: str, action: Callable[[], T]) -> T:
    import docker

    try:
        return await in_background(action)
    except (docker.errors.DockerException, OSError) as error:
        raise HarnessError(f"Docker could not {task}: {error}") from None


class Container:
    def __init__(self, container: Any, remove: Callable[[], None]) -> None:
        self.container = container
        self._remove = remove

    async def alive(self) -> bool:
        await _docker("find a container", self.container.reload)
        return bool(self.container.status in ("running", "paused"))

    async def last_lines(self) -> list[str]:
        wrapped = self.container.get_wrapped_container()
        return _lines(await _docker("read a log", lambda: wrapped.logs(tail=10)))

    async def stop(self) -> None:
        await _docker("remove a container", self._remove)


class ContainerCluster(Container):
    def __init__(self, started: Container, port: int, password: str) -> None:
        super().__init__(started.container, started._remove)
        self.address = Address(LOOPBACK, port)
        self.password = password

    async def restart(self) -> None:
        wrapped = self.container.get_wrapped_container()
        await _docker("restart PostgreSQL", lambda: wrapped.restart(timeout=int(START_LIMIT)))

    async def psql(self, env: Mapping[str, str], script: str, cwd: Path) -> tuple[int, list[str]]:
        def run() -> tuple[int, list[str]]:
            self.container.copy_into_container(script.encode(), "/tmp/schema.sql")
            argv = ["sh", "-c", 'exec "$@" </tmp/schema.sql', "sh", *PSQL]
            code, said = self.container.get_wrapped_container().exec_run(argv, environment={**env})
            return code, _lines(said)[-20:]

        return await _docker("run psql", run)


class DockerBackend:
    name = "docker"

    def __init__(self, keeper: Keeper, engine: Engine, images: Mapping[str, str]) -> None:
        self.publishes_ports = engine.in_vm
        self.bind = "0.0.0.0" if engine.in_vm else LOOPBACK
        self.host = "host.docker.internal" if engine.in_vm else LOOPBACK
        self.links_missing: str | None = None
        self._keeper = keeper
        self._engine = engine
        self._images = images

    @classmethod
    async def open(cls, keeper: Keeper, version: str, images: Mapping[str, str]) -> Self:
        """Raises SetupError if there is no usable engine, or no PostgreSQL image."""
        chosen = {
            key: os.environ.get(f"POOLPROOF_IMAGE_{key.upper()}")
            or images.get(key)
            or default.format(version=version)
            for key, default in IMAGES.items()
        }
        self = cls(keeper, await in_background(docker_engine.connect), chosen)
        await asyncio.gather(self._pull("postgres"), self._pull_toxiproxy())
        return self

    async def postgres(self, port: int, locale: str, options: Sequence[str]) -> Cluster:
        password = scram.new_password()
        env = {
            "POSTGRES_PASSWORD": password,
            # Without --auth the image trusts loopback, which here is the whole machine's.
            "POSTGRES_INITDB_ARGS": shlex.join([*INITDB, f"--locale={locale}"]),
            "PGPORT": str(port),
        }
        fast_shutdown = "SIGINT"
        command = ["postgres", *options]
        started = await self._run("postgres", command, [port], env=env, stop_signal=fast_shutdown)
        return ContainerCluster(started, port, password)

    async def toxiproxy(self, arguments: Sequence[str], ports: Sequence[int]) -> Server:
        return await self._run("toxiproxy", arguments, ports, env={"LOG_LEVEL": "error"})

    async def toxiproxy_version(self) -> str:
        return self._images["toxiproxy"].rpartition("/")[2].partition(":")[2] or "latest"

    async def pgbouncer(self, files: Mapping[str, str], port: int) -> Server:
        await self._pull("pgbouncer")
        return await self._run(
            "pgbouncer",
            ["pgbouncer.ini"],
            [port],
            entrypoint=["pgbouncer"],  # so that any image with it on PATH will do
            working_dir="/tmp",
            user="65534",
            transferables=[(text.encode(), f"/tmp/{name}") for name, text in files.items()],
        )

    async def _pull(self, key: str) -> None:
        await in_background(partial(docker_engine.ensure_image, self._engine, self._images[key]))

    async def _pull_toxiproxy(self) -> None:
        try:
            await self._pull("toxiproxy")
        except SetupError as error:
            self.links_missing = f"{error}. Name another in POOLPROOF_IMAGE_TOXIPROXY."

    async def _run(
        self, key: str, command: Sequence[str], ports: Sequence[int], **options: Any
    ) -> Container:
        name = f"poolproof-{key}-{os.urandom(6).hex()}"
        remember = partial(
            self._keeper.remember, "container", engine=self._engine.socket, name=name
        )

        def start() -> Container:
            from testcontainers.core.container import DockerContainer

            if not self.publishes_ports:
                options["network_mode"] = "host"
            container: Any = DockerContainer(self._images[key], name=name, **options)
            container.with_command(list(command))
            if self.publishes_ports:
                container.ports = {str(port): (LOOPBACK, port) for port in ports}
            forget_creation = remember(being_created=True)
            try:
                _start_without_ryuk(container)
            finally:
                forget = remember()
                forget_creation()

            def remove() -> None:
                sweeper.remove_container(self._engine.socket, name)
                forget()

            return Container(container, remove)

        return await _docker(f"start {self._images[key]}", start)


def _start_without_ryuk(container: Any) -> None:
    """The keeper does Ryuk's job sooner, with no further image and no open port.

    The switch is put back, since the user's own tests may share this process.
    """
    from testcontainers.core.config import testcontainers_config as config

    with _starting:
        before, config.ryuk_disabled = config.ryuk_disabled, True
        try:
            container.start()
        finally:
            config.ryuk_disabled = before


def _lines(output: bytes) -> list[str]:
    return output.decode(errors="replace").splitlines()
