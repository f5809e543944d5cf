"""The container backend, on a real engine. Each test runs a command in the engine's network."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.engine import PYTHON_IMAGE, docker, docker_prefix
from support.needs import needs_docker

pytestmark = needs_docker
HERE = Path(__file__).parent
NO_IMAGE = "127.0.0.1:1/none"  # a registry on the engine's own loopback, where none listens


def run(*arguments, **variables):
    assignments = [f"{name}={value}" for name, value in variables.items()]
    argv = [*docker_prefix(), *assignments, sys.executable, *arguments]
    return subprocess.run(argv, input="", capture_output=True, text=True, timeout=300)


def test_containers_pass_the_tests_that_local_servers_pass():
    files = [HERE / f"test_{name}.py" for name in ("postgres", "links", "pooler")]
    done = run("-m", "pytest", "-p", "no:cacheprovider", *files, POOLPROOF_TEST_BACKEND="docker")
    assert done.returncode == 0, done.stdout


def test_published_ports_work_and_stay_on_loopback():
    done = run(HERE / "published_ports.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("variables", "start", "end"),
    [
        ({}, "docker: PostgreSQL", "Toxiproxy 2.13.0"),
        ({"POOLPROOF_IMAGE_POSTGRES": NO_IMAGE}, "local: PostgreSQL", "connection refused)"),
        ({"POOLPROOF_IMAGE_TOXIPROXY": NO_IMAGE}, "local: PostgreSQL", "Toxiproxy image)"),
    ],
)
def test_auto_takes_docker_if_it_has_the_images(variables, start, end):
    done = run(HERE / "held_stack.py", "auto", **variables)
    assert done.returncode == 0, done.stderr
    description = json.loads(done.stdout)["description"]
    assert description.startswith(start)
    assert description.endswith(end)


def test_docker_by_choice_never_falls_back():
    done = run(HERE / "held_stack.py", "docker", POOLPROOF_IMAGE_POSTGRES=NO_IMAGE)
    assert f"SetupError: cannot get the image {NO_IMAGE}" in done.stderr


def test_the_python_image_runs_mounted_packages():
    import asyncpg

    packages = Path(asyncpg.__file__).parents[1]
    code = "import asyncpg, aiohttp.web, uvloop; print(asyncpg.__version__)"
    mount = ["--volume", f"{packages}:/packages:ro", "--env", "PYTHONPATH=/packages"]
    said = docker("run", "--rm", "--network=none", *mount, PYTHON_IMAGE, "python", "-c", code)
    assert said.strip() == asyncpg.__version__
