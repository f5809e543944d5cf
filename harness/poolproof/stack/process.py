"""A child process and everything that it starts."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from poolproof.errors import HarnessError, SetupError
from poolproof.stack import sweeper
from poolproof.stack.keeper import Keeper
from poolproof.stack.output import Output

Account = tuple[int, int]  # user id, group id


class Process:
    """A command in a session of its own, known to the keeper from before it starts."""

    def __init__(
        self,
        child: subprocess.Popen[bytes],
        output: Output,
        mark: str,
        forget: Callable[[], None],
        on_exit: Callable[[], None] | None,
    ) -> None:
        self.pid = child.pid
        self.returncode: int | None = None
        self._output = output
        self._mark = mark
        self._since = sweeper.start_tick(child.pid)
        self._forget = forget
        self._on_exit = on_exit
        self._exited = asyncio.Event()
        self._gone = False
        loop = asyncio.get_running_loop()

        def reap() -> None:
            code = child.wait()
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._note_exit, code)

        threading.Thread(target=reap, daemon=True).start()

    @classmethod
    async def start(
        cls,
        keeper: Keeper,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_exit: Callable[[], None] | None = None,
        stdin: Path = Path(os.devnull),
        account: Account | None = None,
        quit_first: bool = False,
    ) -> Self:
        """Start a command. With `quit_first`, the keeper tries SIGQUIT before SIGKILL."""
        mark = os.urandom(8).hex()
        forget_mark = keeper.remember("process", mark=mark)
        reader, writer = os.pipe()
        try:
            # Popen uses vfork where it can; the event loops' own spawning copies the whole harness.
            with stdin.open("rb") as source:
                child = subprocess.Popen(
                    argv,
                    cwd=cwd,
                    env={**env, sweeper.MARK_VARIABLE: mark},
                    stdin=source,
                    stdout=writer,
                    stderr=writer,
                    start_new_session=True,
                    user=account[0] if account else None,
                    group=account[1] if account else None,
                    extra_groups=[] if account else None,
                )
        except (OSError, ValueError) as error:
            os.close(reader)
            forget_mark()
            raise SetupError(f"cannot run {argv[0]}: {_reason(error, argv[0], cwd)}") from None
        finally:
            os.close(writer)
        forget = keeper.remember("process", mark=mark, leader=child.pid, quit_first=quit_first)
        forget_mark()
        return cls(child, Output(reader), mark, forget, on_exit)

    def signal(self, number: int) -> None:
        """Signal the whole process group."""
        if not self._gone:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def members(self, known: Sequence[int] = ()) -> list[int]:
        """The live processes of the group, and the descendants that have left it."""
        if self._gone:
            return []
        return sweeper.family(self._mark, self.pid, self._since, known)

    async def wait(self) -> int:
        """Wait for the leader alone."""
        await self._exited.wait()
        assert self.returncode is not None
        return self.returncode

    async def wait_gone(self) -> None:
        await self.wait()
        while self.members():
            await asyncio.sleep(0.01)
        self._retire()

    async def kill(self) -> None:
        # Look before the first signal: a child that left the session is traced by its parent.
        members = self.members()
        self.signal(signal.SIGKILL)
        try:
            async with asyncio.timeout(30):
                sweeper.send(members, signal.SIGKILL)
                await self.wait()
                while members := self.members(members):
                    sweeper.send(members, signal.SIGKILL)
                    await asyncio.sleep(0.002)
        except TimeoutError:
            raise HarnessError(f"processes {members} outlived SIGKILL by 30 s") from None
        self._retire()

    def log(self, since: float = 0.0, limit: int = 20) -> list[str]:
        """The last lines of stdout and stderr, from a `time.monotonic()` on."""
        return self._output.lines(since, limit)

    def _note_exit(self, code: int) -> None:
        self.returncode = code
        self._exited.set()
        if self._on_exit:
            self._on_exit()

    def _retire(self) -> None:
        """The pid is free for a stranger to get, so it must never be signalled again."""
        self._gone = True
        self._forget()


def _reason(error: OSError | ValueError, program: str, cwd: Path) -> str:
    if not cwd.is_dir():
        return f"there is no folder {cwd}"
    if isinstance(error, FileNotFoundError) and "/" not in program:
        return "it is not on PATH"
    return getattr(error, "strerror", None) or str(error)
