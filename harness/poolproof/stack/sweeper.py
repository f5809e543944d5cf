"""The keeper's child: it reads a list of things from a pipe, and removes them when the pipe ends.

The kernel closes the pipe however the harness dies, so this also works after SIGKILL. The file
runs as a script under `python -I -S`, and may import only the standard library.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

MARK_VARIABLE = "POOLPROOF_PROCESS"


def family(mark: str, leader: int | None, since: int = 0, known: Collection[int] = ()) -> list[int]:
    """The live processes that came from one command.

    They are in the leader's session, or carry its mark in their environment (a daemon that forked
    twice), or descend from one that does. `since` is a `start_tick()` that none of them precedes.
    `known` are the members of a moment ago: one whose parent has died since has no other trace.
    """
    rows = list(_process_table(f"{MARK_VARIABLE}={mark}".encode(), since))
    found = {pid for pid, _, session, marked in rows if marked or session == leader or pid in known}
    while more := {pid for pid, parent, _, _ in rows if parent in found} - found:
        found |= more
    return sorted(found)


def start_tick(pid: int) -> int:
    try:
        return int(_stat(pid)[19])
    except OSError:
        return 0


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _stat(pid: int) -> list[bytes]:
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _process_table(mark: bytes, since: int) -> Iterator[tuple[int, int, int, bool]]:
    """Pid, parent, session and whether it is marked, for each process that is no zombie."""
    if sys.platform != "linux":
        listing = subprocess.check_output(["ps", "-axEww", "-o", "pid=,ppid=,pgid=,stat=,command="])
        for row in map(bytes.split, listing.splitlines()):
            if len(row) > 3 and row[0].isdigit() and not row[3].startswith(b"Z"):
                yield int(row[0]), int(row[1]), int(row[2]), mark in row
        return
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            stat = _stat(pid)
            # A zombie with threads left is still dying, and still holds its sockets.
            if (stat[0] in b"ZX" and int(stat[17]) <= 1) or int(stat[19]) < since:
                continue
        except OSError, IndexError:
            continue
        marked = False
        with suppress(OSError):
            marked = mark in _read(f"/proc/{pid}/environ")
        yield pid, int(stat[1]), int(stat[3]), marked


def end_process(mark: str, leader: int | None = None, quit_first: bool = False) -> None:
    members = family(mark, leader)
    if quit_first and leader in members:
        send(members, signal.SIGCONT)
        send([leader], signal.SIGQUIT)
        deadline = time.monotonic() + 2
        while (members := family(mark, leader, known=members)) and time.monotonic() < deadline:
            time.sleep(0.002)
    deadline = time.monotonic() + 10
    while members and time.monotonic() < deadline:
        send(members, signal.SIGKILL)
        time.sleep(0.002)
        members = family(mark, leader, known=members)


def run_command(argv: list[str], cwd: str, env: dict[str, str]) -> None:
    quiet = subprocess.DEVNULL
    subprocess.run(argv, cwd=cwd, env=env, stdin=quiet, stdout=quiet, stderr=quiet, timeout=30)


def remove_container(engine: str, name: str, being_created: bool = False) -> None:
    import http.client
    import socket

    deadline = time.monotonic() + 5
    while True:
        connection = http.client.HTTPConnection("docker")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(30)
            connection.sock.connect(engine)
            connection.request("DELETE", f"/containers/{name}?force=1&v=1")
            status = connection.getresponse().status
        # The engine finishes creating a container even if the one who asked has died.
        if status == 204 or (status == 404 and not being_created) or time.monotonic() > deadline:
            return
        time.sleep(0.05)


def free_shared_memory(data: str) -> None:
    """A killed PostgreSQL leaves a System V segment, whose id is on line 7 of its pid file."""
    with suppress(FileNotFoundError, IndexError):
        segment = int(_read(f"{data}/postmaster.pid").splitlines()[6].split()[1])
        import ctypes

        ctypes.CDLL(None).shmctl(segment, 0, None)  # 0 is IPC_RMID


def remove_folder(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):  # the service made a read-only folder
        subprocess.run(["chmod", "-R", "u+rwX", path])
        shutil.rmtree(path)


# In this order, so that nothing still writes to a folder when it goes.
ACTIONS: dict[str, Any] = {
    "process": end_process,
    "command": run_command,
    "container": remove_container,
    "shared-memory": free_shared_memory,
    "folder": remove_folder,
}


def main() -> None:
    # A CI runner that cancels a job signals every process. A handler, unlike SIG_IGN, is not
    # passed on to the commands that run from here.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    duties: dict[int, tuple[str, dict[str, Any]]] = {}
    for line in sys.stdin.buffer:
        with suppress(ValueError):  # the harness died in mid-line
            key, kind, arguments = json.loads(line)
            if kind == "end":
                break
            if kind:
                duties[key] = kind, arguments
            else:
                duties.pop(key, None)
    for wanted, action in ACTIONS.items():
        for kind, arguments in reversed(duties.values()):
            try:
                if kind == wanted:
                    action(**arguments)
            except Exception as error:
                with suppress(OSError):
                    print(f"poolproof: could not clean up a {kind}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
