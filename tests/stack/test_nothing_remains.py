import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.engine import docker, docker_prefix
from support.needs import needs_docker
from support.servers import running, until

HELD_STACK = [sys.executable, str(Path(__file__).with_name("held_stack.py"))]


def remains(started):
    found = [pid for pid in started["pids"] if running(pid)]
    found += filter(os.path.exists, started["folders"])
    if started["containers"]:
        listed = docker("ps", "--all", "--quiet", "--no-trunc") + docker("volume", "ls", "--quiet")
        found += {*started["containers"], started["volume"]["Name"]} & set(listed.split())
    elif sys.platform == "linux":
        rows = Path("/proc/sysvipc/shm").read_text().splitlines()
        found += {started["segment"]} & {row.split()[1] for row in rows}
    return found


def start(backend):
    argv = [*(docker_prefix() if backend == "docker" else []), *HELD_STACK, backend]
    pipe = subprocess.PIPE
    return subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, start_new_session=True)


@pytest.mark.parametrize("ending", ["pass", "fail", "SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("backend", ["local", pytest.param("docker", marks=needs_docker)])
async def test_nothing_remains(backend, ending):
    with start(backend) as run:
        started = json.loads(run.stdout.readline())
        assert started["description"].startswith(backend)
        assert {*started["folders"], *started["containers"]} <= set(remains(started))
        if ending.startswith("SIG"):
            os.killpg(run.pid, signal.Signals[ending])
        else:
            print(ending, file=run.stdin, flush=True)
    if ending in ("pass", "fail"):
        assert (run.returncode, remains(started)) == (ending == "fail", [])
    await until(lambda: not remains(started))


async def test_a_killed_postgres_leaves_no_shared_memory():
    with start("local") as run:
        started = json.loads(run.stdout.readline())
        os.kill(started["postmaster"], signal.SIGKILL)
        run.kill()
    await until(lambda: not remains(started))
