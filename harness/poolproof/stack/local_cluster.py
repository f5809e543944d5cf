"""PostgreSQL as a local process, on a copy of a cluster that was initialised once."""

import asyncio
import hashlib
import os
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from poolproof.errors import HarnessError, SetupError
from poolproof.stack import programs, scram, sweeper
from poolproof.stack.address import Address
from poolproof.stack.backend import INITDB, PSQL, START_LIMIT, failure
from poolproof.stack.keeper import Keeper
from poolproof.stack.process import Process


class LocalServer:
    def __init__(self, process: Process) -> None:
        self.process = process

    async def alive(self) -> bool:
        return self.process.returncode is None

    async def last_lines(self) -> list[str]:
        return self.process.log(limit=10)

    async def stop(self) -> None:
        await self.process.kill()


class LocalCluster(LocalServer):
    def __init__(
        self, keeper: Keeper, argv: list[str], folder: Path, port: int, password: str
    ) -> None:
        self.address = Address(str(folder), port)
        self.password = password
        self._keeper = keeper
        self._argv = argv
        self._folder = folder

    @classmethod
    async def start(
        cls, keeper: Keeper, binaries: Path, port: int, locale: str, options: Sequence[str]
    ) -> Self:
        cached = await _initialised(keeper, binaries, locale)
        folder = server_folder(keeper)
        data = folder / "data"
        keeper.remember("shared-memory", data=str(data))
        code, said = await programs.run(keeper, ["cp", "-Rp", str(cached / "data"), str(data)])
        if code:
            raise HarnessError(f"cannot copy a new database cluster to {folder}:\n{said}")
        sockets = f'--unix_socket_directories="{folder}"'
        argv = [str(binaries / "postgres"), "-D", str(data), *options, sockets]
        cluster = cls(keeper, argv, folder, port, (cached / "password").read_text())
        await cluster._launch()
        return cluster

    async def restart(self) -> None:
        if await self.alive():
            sweeper.send([self.process.pid], signal.SIGINT)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), START_LIMIT)
        if await self.alive():
            raise HarnessError(await failure(self, "PostgreSQL did not shut down"))
        await self.stop()
        await self._launch()

    async def psql(self, env: Mapping[str, str], script: str, cwd: Path) -> tuple[int, list[str]]:
        file = self._keeper.folder / "schema.sql"
        await asyncio.to_thread(file.write_text, script, encoding="utf-8")
        argv = [str(Path(self._argv[0]).with_name("psql")), *PSQL[1:]]
        env = {**programs.SERVER_ENV, **env}
        process = await Process.start(self._keeper, argv, cwd=cwd, env=env, stdin=file)
        try:
            return await process.wait(), process.log()
        finally:
            await process.kill()

    async def _launch(self) -> None:
        self.process = await Process.start(
            self._keeper,
            self._argv,
            cwd=self._folder,
            env=programs.SERVER_ENV,
            account=programs.server_account(),
            quit_first=True,  # so that it frees its shared memory and semaphores
        )


def server_folder(keeper: Keeper) -> Path:
    """A private folder of the servers' account, with a path short enough for a Unix socket."""
    parent = Path(tempfile.gettempdir())
    if len(bytes(parent)) > 60 or not programs.open_to_servers(parent):
        parent = Path("/tmp")
    folder = keeper.make_folder(parent)
    if account := programs.server_account():
        os.chown(folder, *account)
    return folder


async def _initialised(keeper: Keeper, binaries: Path, locale: str) -> Path:
    """The cache's folder with `data` and the superuser's `password`, for this build and locale."""
    build = (binaries / "postgres").stat()
    identity = binaries, build.st_mtime_ns, build.st_size, locale, INITDB, os.geteuid()
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    cached = programs.cache_folder() / f"cluster-{digest}"
    if not (cached / "password").exists():
        async with programs.locked(cached):
            if not (cached / "password").exists():
                await _initialise(keeper, binaries, locale, cached)
    return cached


async def _initialise(keeper: Keeper, binaries: Path, locale: str, cached: Path) -> None:
    scratch = server_folder(keeper)
    password = scram.new_password()
    (scratch / "verifier").write_text(scram.verifier(password, 1))
    (scratch / "verifier").chmod(0o644)
    argv = [str(binaries / "initdb"), *INITDB, f"--locale={locale}", "--username=postgres"]
    argv += [f"--pwfile={scratch}/verifier", f"--pgdata={scratch}/data"]
    code, said = await programs.run(keeper, argv, account=programs.server_account())
    if code:
        kind = SetupError if f'"{locale}"' in said or "encoding mismatch" in said else HarnessError
        raise kind(f'PostgreSQL cannot make a UTF-8 cluster with the locale "{locale}":\n{said}')
    await asyncio.to_thread(shutil.rmtree, cached, ignore_errors=True)
    cached.mkdir(mode=0o700)
    code, said = await programs.run(keeper, ["cp", "-Rp", f"{scratch}/data", f"{cached}/data"])
    if code:
        raise HarnessError(f"cannot keep a database cluster in {cached}:\n{said}")
    # The password appears last and whole: it is what marks the entry as complete.
    (cached / "password.new").write_text(password)
    (cached / "password.new").rename(cached / "password")
