"""The private Docker engine that `.ci/docker-engine start` runs. No test uses any other."""

import os
import subprocess

import pytest

NAME = "poolproof-docker"
PYTHON_IMAGE = "poolproof-test/python"  # the standard library alone: mount the rest
ENGINE_ENV = {
    "DOCKER_HOST": f"unix:///run/{NAME}/docker.sock",
    "POOLPROOF_IMAGE_POSTGRES": "poolproof-test/postgres",
    "POOLPROOF_IMAGE_TOXIPROXY": "poolproof-test/toxiproxy:2.13.0",
    "POOLPROOF_IMAGE_PGBOUNCER": "poolproof-test/pgbouncer",
}


def engine_is_up():
    return os.path.exists(f"/run/{NAME}/ready")


needs_docker = pytest.mark.skipif(
    not engine_is_up(), reason="needs the Docker engine of `sudo .ci/docker-engine start`, and root"
)


def docker_prefix():
    """What to put before a command so that it shares the engine's loopback, and uses its images."""
    variables = [f"{name}={value}" for name, value in ENGINE_ENV.items()]
    return ["nsenter", f"--net=/run/netns/{NAME}", "env", *variables]


def docker(*arguments):
    """Run the docker command against the engine, and return its output."""
    return subprocess.check_output([*docker_prefix(), "docker", *arguments], text=True)
