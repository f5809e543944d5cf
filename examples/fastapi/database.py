"""The engine. Every wait on it has a limit."""

from functools import partial

import asyncpg
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

CHECKOUT_TIMEOUT = 1
# The server's timeouts cannot help when the network is what fails. SQLAlchemy discards a
# connection that misses this deadline.
QUERY_DEADLINE = 1

# The join skips transaction_timeout on servers older than 17.
SET_TIMEOUTS = """
    select set_config(name, value, false)
    from (values ('statement_timeout', '500ms'), ('lock_timeout', '250ms'),
                 ('idle_in_transaction_session_timeout', '5s'), ('transaction_timeout', '10s'))
         as wanted (name, value)
    join pg_settings using (name)"""


def make_engine(url: str, size: int) -> AsyncEngine:
    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=partial(connect, url),
        pool_size=size,
        max_overflow=0,  # the default adds ten to pool_size
        pool_timeout=CHECKOUT_TIMEOUT,
        hide_parameters=True,
    )


async def connect(url: str) -> asyncpg.Connection:
    # pool_timeout covers only the queue, so connecting needs a limit of its own.
    connection = await asyncpg.connect(
        url, timeout=CHECKOUT_TIMEOUT, command_timeout=QUERY_DEADLINE
    )
    try:
        await connection.execute(SET_TIMEOUTS)
    except BaseException:
        connection.terminate()
        raise
    return connection
