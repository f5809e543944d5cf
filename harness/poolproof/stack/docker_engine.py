"""Finding a Docker engine that can reach this machine's loopback, and its images."""

import asyncio
import os
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poolproof.errors import SetupError

DEFAULT_SOCKET = "/var/run/docker.sock"


@dataclass(frozen=True)
class Engine:
    client: Any
    socket: str
    in_vm: bool  # Docker Desktop and its like, whose "host network" is the VM's


def configured() -> bool:
    """Whether an engine is worth asking for, which costs some slow imports."""
    if host := os.environ.get("DOCKER_HOST"):
        return not host.startswith("unix://") or os.path.exists(host.removeprefix("unix://"))
    signs = (DEFAULT_SOCKET, "~/.docker/contexts", "~/.testcontainers.properties")
    return any(os.path.exists(os.path.expanduser(sign)) for sign in signs)


def connect() -> Engine:
    import docker
    from testcontainers.core.docker_client import get_docker_host

    host = get_docker_host() or f"unix://{DEFAULT_SOCKET}"
    if not host.startswith("unix://"):
        raise SetupError(f"the Docker engine at {host} is not on a Unix socket of this machine")
    try:
        client = docker.DockerClient(host, timeout=5)
        info = client.info()
    except docker.errors.DockerException, OSError:
        raise SetupError(f"no Docker engine answers at {host}") from None
    client.api.timeout = 120
    in_vm = sys.platform == "darwin" or "Docker Desktop" in info.get("OperatingSystem", "")
    rootless = "name=rootless" in (info.get("SecurityOptions") or [])
    # Another host name means that we are in a container that was lent the engine's socket.
    if not in_vm and (rootless or info.get("Name") != socket.gethostname()):
        raise SetupError(f"containers of the engine at {host} cannot reach our loopback")
    return Engine(client, str(Path(host.removeprefix("unix://")).absolute()), in_vm)


def ensure_image(engine: Engine, image: str) -> None:
    import docker
    from testcontainers.core.config import testcontainers_config

    image = testcontainers_config.hub_image_name_prefix + image
    try:
        try:
            engine.client.images.get(image)
        except docker.errors.ImageNotFound:
            engine.client.images.pull(image)
    except (docker.errors.DockerException, OSError) as error:
        reason = getattr(error, "explanation", None) or error
        raise SetupError(f"cannot get the image {image}: {reason}") from None


async def in_background[T](action: Callable[[], T]) -> T:
    """As `asyncio.to_thread`, but a long pull does not hold up the exit after Ctrl-C."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(action())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
