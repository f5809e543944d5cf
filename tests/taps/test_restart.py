"""The `restart` case is staged, so that other lanes keep their server. Here is the real thing."""

import asyncio
import contextlib

import asyncpg
import psycopg
import pytest

from poolproof.stack.stack import open_stack
from poolproof.taps.observer import Observer
from poolproof.wire import errors
from support.servers import as_service
from taps.rig import Rig


async def knock(rig):
    """What meets a new connection: a session, a SQLSTATE, or no server."""
    try:
        async with as_service(rig.postgres, rig.database, rig.address):
            return "served"
    except ConnectionRefusedError:
        return "refused"
    except asyncpg.PostgresError as error:
        return error.sqlstate
    except OSError:
        return "reset"


@contextlib.asynccontextmanager
async def a_transaction_that_is_lost(rig):
    async with rig.psycopg() as connection:
        await connection.execute("begin; create table lost ()")
        yield
        with pytest.raises(psycopg.errors.AdminShutdown):
            await connection.execute("commit")
    async with as_service(rig.postgres, rig.database) as direct:
        assert await direct.fetchval("select to_regclass('lost')") is None


async def test_a_staged_restart_shows_a_client_what_a_real_one_does():
    async with open_stack(backend="local") as stack:
        postgres, database = stack.postgres, await stack.postgres.create_database()
        staged = Rig(postgres, database, await postgres.connect(database), None)
        real = Rig(postgres, database, None, None)
        real.address = postgres.tcp
        with contextlib.closing(staged.tap), contextlib.closing(Observer(staged.admin)) as observer:
            await staged.tap.listener.open()
            async with a_transaction_that_is_lost(staged):
                staged.tap.listener.refuse()
                await observer.terminate()
                await staged.until(lambda: not staged.tap.channels)
                answers = [await knock(staged)]
                staged.tap.door = errors.STARTING_UP
                await staged.tap.listener.open()
                answers.append(await knock(staged))
                await staged.tap.lift()
                answers.append(await knock(staged))
            assert answers == ["refused", "57P03", "served"]

            async with a_transaction_that_is_lost(real):
                restart, seen = asyncio.create_task(postgres.restart()), set()
                while not restart.done():
                    seen.add(await knock(real))
                await restart
                seen.add(await knock(real))
            # A knock in the very moment of the shutdown is cut short instead.
            assert {"served"} < seen <= {*answers, "reset", "57P01", "08003"}
            assert await knock(staged) == "served"
        real.tap.close()
