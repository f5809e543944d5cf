import asyncio
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

from poolproof.errors import HarnessError, SetupError
from poolproof.stack import output, ports, sweeper
from poolproof.stack.keeper import Keeper
from poolproof.stack.process import Process
from support.servers import running, until

# A child, a daemon that forks twice, and a child with a new session and no environment.
FAMILY = """
import os, subprocess, time
print(subprocess.Popen(["sleep", "300"]).pid, flush=True)
print(subprocess.Popen(["/bin/sleep", "300"], env={}, start_new_session=True).pid, flush=True)
if os.fork() == 0:
    os.setsid()
    if pid := os.fork():
        print(pid, flush=True)
        os._exit(0)
else:
    os.wait()
    print(os.getpid(), flush=True)
time.sleep(300)
"""


@pytest.fixture
def keeper():
    with Keeper() as keeper:
        yield keeper


async def python(keeper, code, **options):
    argv = [sys.executable, "-c", code]
    return await Process.start(keeper, argv, cwd=keeper.folder, env=os.environ, **options)


async def family(keeper):
    process = await python(keeper, FAMILY)
    await until(lambda: len(process.log()) == 4)
    return process, sorted(map(int, process.log()))


async def test_kill_ends_descendants_that_left_the_group_and_no_one_else(keeper):
    process, pids = await family(keeper)
    other, others = await family(keeper)
    assert process.members() == pids
    await process.kill()
    await process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not any(map(running, pids))
    assert other.members() == others


@pytest.mark.parametrize("by", ["kill", "keeper"])
async def test_an_unmarked_orphan_that_is_slow_to_die_is_waited_for(keeper, by):
    # Freeing its memory takes it far longer than its parent, the only trace of where it came from.
    heavy = "import os, time; kept = b'x' * 300_000_000; print(os.getpid()); time.sleep(300)"
    argv = [sys.executable, "-u", "-c", heavy]
    process = await python(
        keeper, f"import subprocess; subprocess.run({argv}, env={{}}, start_new_session=True)"
    )
    [orphan] = await until(process.log)
    if by == "kill":
        await process.kill()
    else:
        sweeper.end_process("no such mark", process.pid)
    assert not running(int(orphan))


async def test_the_keeper_ends_a_frozen_family_and_removes_its_folder():
    with Keeper() as keeper:
        process, pids = await family(keeper)
        process.signal(signal.SIGSTOP)
        (keeper.folder / "locked").mkdir()
        (keeper.folder / "locked/file").touch()
        (keeper.folder / "locked").chmod(0o500)
    assert not any(map(running, pids))
    assert not keeper.folder.exists()


def test_the_keeper_runs_commands_unless_cancelled_even_after_one_fails(tmp_path, capfd):
    with Keeper() as keeper:
        keeper.run_at_exit(["touch", "kept"], tmp_path, dict(os.environ))
        keeper.run_at_exit(["touch", "cancelled"], tmp_path, dict(os.environ))()
        keeper.run_at_exit(["no-such-program"], tmp_path, {})
    assert os.listdir(tmp_path) == ["kept"]
    assert "no-such-program" in capfd.readouterr().err


def test_the_keeper_finishes_though_a_fork_holds_its_pipe():
    with Keeper() as keeper:
        as_a_fork_would = os.dup(keeper._pipe.fileno())
    os.close(as_a_fork_would)
    assert not keeper.folder.exists()


async def test_the_exit_is_seen_while_a_child_holds_the_pipe(keeper):
    exited = asyncio.Event()
    code = "import subprocess; subprocess.Popen(['sleep', '300']); print('bye'); exit(7)"
    process = await python(keeper, code, on_exit=exited.set)
    await exited.wait()
    assert (process.returncode, process.log(), len(process.members())) == (7, ["bye"], 1)
    gone = asyncio.create_task(process.wait_gone())
    await asyncio.sleep(0)
    assert not gone.done()
    process.signal(signal.SIGTERM)
    await gone
    assert process.members() == []


async def test_the_log_gives_whole_lines_from_a_moment_on(keeper):
    code = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.write(1, b"before\\nhalf")
signal.sigwait([signal.SIGUSR1])
os.write(2, b" a line\\r\\nbad \\xff\\n")
"""
    process = await python(keeper, code)
    await until(process.log)
    moment = time.monotonic()
    assert process.log(since=moment) == []
    process.signal(signal.SIGUSR1)
    await process.wait()
    assert process.log(since=moment) == ["half a line", "bad \N{REPLACEMENT CHARACTER}"]
    assert process.log(limit=1) == ["bad \N{REPLACEMENT CHARACTER}"]


@pytest.mark.parametrize("text", ["'line\\n' * 2_000_000", "'x' * 10_000_000"])
async def test_a_flood_is_kept_within_bounds(keeper, text):
    process = await python(keeper, f"print({text}); print('end')")
    await process.wait()
    lines = process.log(limit=10**9)
    assert lines[-1] == "end"
    assert sum(map(len, lines)) <= output.KEPT_BYTES
    assert max(map(len, lines)) <= output.LONGEST_LINE


@pytest.mark.parametrize(
    ("program", "folder", "message"),
    [
        ("sleep", ".", "cannot run sleep: it is not on PATH"),
        ("./plain", ".", "cannot run ./plain: Permission denied"),
        ("/bin/sh", "absent", "there is no folder .*absent"),
    ],
)
async def test_a_program_that_cannot_run_is_named(keeper, tmp_path, program, folder, message):
    (tmp_path / "plain").touch()
    with pytest.raises(SetupError, match=message):
        await Process.start(keeper, [program], cwd=tmp_path / folder, env={"PATH": str(tmp_path)})


async def test_nothing_starts_once_the_keeper_has_gone():
    with Keeper() as keeper:
        pass
    with pytest.raises(HarnessError, match="cleans up"):
        await Process.start(keeper, ["/bin/sleep", "300"], cwd=Path("/"), env={})


def test_a_port_is_not_given_while_reserved_or_in_use(monkeypatch):
    with socket.socket() as listener:
        with ports.reserve_port() as port:
            monkeypatch.setattr(ports, "PORTS", [port])
            with pytest.raises(HarnessError, match="no free port"), ports.reserve_port():
                pass
            listener.bind(("127.0.0.1", port))
        with pytest.raises(HarnessError, match="no free port"), ports.reserve_port():
            pass
    with ports.reserve_port() as again:
        assert again == port
