"""Small helpers for tests of real servers and processes."""

import asyncio
import contextlib

import asyncpg
import psutil


@contextlib.asynccontextmanager
async def as_service(postgres, database, address=None, **options):
    """A connection with the service's role."""
    host, port = address or postgres.address
    options = {"user": postgres.user, "password": postgres.password, "ssl": False, **options}
    connection = await asyncpg.connect(host=host, port=port, database=database, **options)
    try:
        yield connection
    finally:
        connection.terminate()


async def until(condition, limit=30):
    async with asyncio.timeout(limit):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result


def frozen(pid):
    """SIGSTOP returns before it has taken effect, and until then any thread may still answer."""
    try:
        threads = psutil.Process(pid).threads() if psutil.LINUX else []
        tasks = {pid, *(thread.id for thread in threads)}
        return all(psutil.Process(task).status() == psutil.STATUS_STOPPED for task in tasks)
    except psutil.NoSuchProcess:
        return False


def running(pid):
    try:
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.NoSuchProcess:
        return False
