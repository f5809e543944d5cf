"""The promise that a run leaves nothing behind, kept by a process that outlives the harness."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from poolproof.errors import HarnessError
from poolproof.stack import sweeper


class Keeper:
    """Removes whatever it was told of, on leaving the `with` block or when this process dies."""

    folder: Path

    def __enter__(self) -> Self:
        self._keys = itertools.count()
        self._lock = threading.Lock()
        reader, writer = os.pipe()
        self._pipe = os.fdopen(writer, "w")
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-S", sweeper.__file__],
            stdin=reader,
            stdout=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        os.close(reader)
        try:
            self.folder = self.make_folder(Path(tempfile.gettempdir()))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Clean up now, and wait until that is done."""
        self._tell(None, "end", None)  # a fork of this process may hold the pipe open
        with self._lock, suppress(BrokenPipeError):
            self._pipe.close()
        self._child.wait()

    def make_folder(self, parent: Path) -> Path:
        """A new private folder, removed with the rest."""
        path = parent / f"poolproof-{os.urandom(6).hex()}"
        self.remember("folder", path=str(path))
        try:
            path.mkdir(mode=0o700)
        except OSError as error:
            raise HarnessError(f"cannot make a folder in {parent}: {error.strerror}") from None
        return path

    def run_at_exit(self, argv: list[str], cwd: Path, env: dict[str, str]) -> Callable[[], None]:
        """Run a command during clean-up, unless the function returned is called first."""
        return self.remember("command", argv=argv, cwd=str(cwd.absolute()), env=env)

    def remember(self, kind: str, **arguments: object) -> Callable[[], None]:
        """Add one of `sweeper.ACTIONS` to the clean-up. The function returned takes it back."""
        key = next(self._keys)
        if not self._tell(key, kind, arguments):
            raise HarnessError("the process that cleans up after the run has gone")

        def forget() -> None:
            self._tell(key, None, None)

        return forget

    def _tell(self, *message: object) -> bool:
        with self._lock:
            try:
                print(json.dumps(message), file=self._pipe, flush=True)
            except BrokenPipeError, ValueError:
                return False
        return True
