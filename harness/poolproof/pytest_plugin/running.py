"""The engine inside a pytest process: its options, its own thread, and once for all workers."""

import argparse
import asyncio
import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import pytest
import uvloop
from filelock import FileLock

from poolproof.cli.options import scrub_error
from poolproof.cli.run import job_count
from poolproof.config.reading import read_config
from poolproof.config.settings import Config
from poolproof.engine.planning import Selection
from poolproof.engine.run import Chooser, Options, Run
from poolproof.errors import HarnessError, SetupError
from poolproof.history.result import Result
from poolproof.report.redact import redact


def read(path: Path) -> Config:
    """By its relative path where that is simple, as replay commands repeat it."""
    return read_config(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def options(config: pytest.Config, selection: Selection) -> Options:
    given = config.option
    try:
        jobs = None if given.poolproof_jobs is None else job_count(given.poolproof_jobs)
    except argparse.ArgumentTypeError as error:
        raise SetupError(f"--poolproof-jobs: {error}") from None
    return Options(selection, given.poolproof_backend, jobs, thorough=given.poolproof_thorough)


class Execution:
    """A run on a thread of its own, so that pytest keeps its event loop and signal handlers."""

    def __init__(self, run: Run, choose: Chooser | None = None) -> None:
        self._run = run
        self._task: Future[asyncio.Task[None]] = Future()

        async def main() -> None:
            self._task.set_result(task := asyncio.create_task(run.execute(choose)))
            await task

        self._thread = ThreadPoolExecutor(1, "poolproof")
        self.ended = self._thread.submit(uvloop.run, main())

    def result(self) -> Result:
        try:
            self.ended.result()
        except (SetupError, HarnessError) as error:
            scrub_error(error, self._run.secrets)
            raise
        finally:
            self.stop()  # after Ctrl-C or a test's timeout, it is still going
        return redact(self._run.result, self._run.secrets)

    def stop(self) -> None:
        task = self._task.result()
        with suppress(RuntimeError):  # the loop has closed
            task.get_loop().call_soon_threadsafe(task.cancel)
        self._thread.shutdown()


@contextmanager
def turn(config: pytest.Config, path: Path) -> Iterator[Path | None]:
    """Under pytest-xdist, hold the lock on a config, and get a folder for what is known of it."""
    if not (shared := getattr(config, "workerinput", {}).get("poolproof")):
        yield None
        return
    Path(shared).mkdir(mode=0o700, exist_ok=True)
    folder = Path(shared, hashlib.sha256(os.fsencode(path)).hexdigest())
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        yield folder


def once[T](config: pytest.Config, path: Path, name: str, work: Callable[[], T]) -> T | str:
    """The result of the work, or why there is none. One worker does it, and the rest read it."""

    def attempt() -> T | str:
        try:
            return work()
        except (SetupError, HarnessError) as error:
            return f"poolproof: {error}"

    with turn(config, path) as folder:
        if not folder:
            return attempt()
        if not (saved := folder / name).exists():
            draft = saved.with_suffix(".draft")
            draft.write_bytes(pickle.dumps(attempt()))
            draft.replace(saved)
        return cast("T | str", pickle.loads(saved.read_bytes()))
