"""Finding the servers' programs on this machine, or fetching them."""

import asyncio
import glob
import os
import pwd
import shutil
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from poolproof.errors import SetupError
from poolproof.stack.backend import DEFAULT_POSTGRES, OLDEST_POSTGRES
from poolproof.stack.keeper import Keeper
from poolproof.stack.process import Account, Process

POSTGRES_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
# Nothing of the user's, so that PGDATA, PGPORT and the like cannot steer a server.
SERVER_ENV = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}


def server_account() -> Account | None:
    """Who runs the servers, if not we ourselves: PostgreSQL and PgBouncer refuse root."""
    if os.geteuid() != 0:
        return None
    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid


def open_to_servers(path: Path) -> bool:
    path = path.resolve()
    return not server_account() or all(p.stat().st_mode & 0o001 for p in (path, *path.parents))


def cache_folder() -> Path:
    if chosen := os.environ.get("POOLPROOF_CACHE"):
        folder = Path(chosen).absolute()
    elif server_account():
        folder = Path("/var/cache/poolproof")  # root's home is closed to the servers' account
    else:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "poolproof"
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
    except OSError as error:
        raise SetupError(
            f"cannot make the cache {folder}: {error.strerror}. Set POOLPROOF_CACHE to move it."
        ) from None
    return folder


@asynccontextmanager
async def locked(entry: Path) -> AsyncIterator[None]:
    """Keep other runs away from one entry of the cache."""
    import filelock

    async with filelock.AsyncFileLock(f"{entry}.lock"):
        yield


async def run(
    keeper: Keeper,
    argv: Sequence[str],
    env: dict[str, str] = SERVER_ENV,
    account: Account | None = None,
) -> tuple[int, str]:
    """Run a command to its end, and return its exit code and last lines."""
    process = await Process.start(keeper, argv, cwd=Path("/"), env=env, account=account)
    try:
        return await process.wait(), "\n".join(process.log(limit=6))
    finally:
        await process.kill()


def find(program: str, *folders: str) -> str | None:
    """Look on PATH, beside this Python (an environment need not be active), then in `folders`."""
    places = [*os.get_exec_path(), str(Path(sys.executable).parent), *folders]
    found = shutil.which(program, path=os.pathsep.join(places))
    return found and os.path.abspath(found)


async def find_postgres(keeper: Keeper, version: str | None) -> Path:
    """The `bin` folder of a PostgreSQL of this version, such as "17" or "17.4"."""
    for folder in _installed_postgres():
        code, said = await run(keeper, [str(folder / "postgres"), "--version"])
        number = said.partition("(PostgreSQL) ")[2].partition(" ")[0]
        major = number.partition(".")[0]
        usable = code == 0 and major.isdigit() and int(major) >= OLDEST_POSTGRES
        if usable and version in (None, major, number):
            return folder
    version = version or DEFAULT_POSTGRES
    advice = f"Install PostgreSQL {version} and put its bin folder on PATH, or start Docker."
    return await fetch(keeper, "postgresql", version, advice)


def _installed_postgres() -> Iterator[Path]:
    on_path = [os.path.join(folder, "initdb") for folder in os.get_exec_path()]
    usual = [p for f in POSTGRES_FOLDERS for p in sorted(glob.glob(f"{f}/initdb"), reverse=True)]
    for folder in dict.fromkeys(Path(p).resolve().parent for p in (*on_path, *usual)):
        complete = all(os.path.exists(folder / name) for name in ("initdb", "postgres", "psql"))
        if complete and open_to_servers(folder):
            yield folder


async def fetch(keeper: Keeper, package: str, version: str, advice: str) -> Path:
    """The `bin` folder of conda-forge's build of a package, downloaded once."""
    prefix = cache_folder() / f"{package}-{version}"
    complete = prefix / ".complete"
    if not complete.exists():
        async with locked(prefix):
            if not complete.exists():
                await asyncio.to_thread(shutil.rmtree, prefix, ignore_errors=True)
                script = str(Path(__file__).with_name("conda.py"))
                argv = [sys.executable, "-P", script, f"{package} {version}.*", str(prefix)]
                code, said = await run(keeper, argv, dict(os.environ))
                if code:
                    raise SetupError(
                        f"{package} {version} is not on this machine, and could not be fetched "
                        f"from conda-forge. {advice}\n{said}"
                    )
                complete.touch()
    return prefix / "bin"
