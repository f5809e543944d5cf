"""The server's timeouts on one of the service's connections, read behind its back."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from poolproof.history.events import Statement
from poolproof.history.guardrails import Setting, Timeout
from poolproof.taps.channel import HeldStatement
from poolproof.taps.database import DatabaseTap
from poolproof.taps.journal import Trap

_SETTINGS = (
    f"select name, setting, source from pg_catalog.pg_settings where name in {get_args(Timeout)}"
)
# Not CREATE INDEX: a concurrent one refuses to share its pipeline with our question.
_MIGRATION = re.compile(r"(create|alter) table\b(?!.*\bconcurrently\b)", re.IGNORECASE)


async def timeouts_at(held: HeldStatement) -> dict[str, Setting]:
    """Those that the held statement is about to run under. Empty if they could not be read."""
    answer = await held.channel.ask(_SETTINGS)
    return {
        str(name): Setting(int(milliseconds or 0) / 1000, str(source))
        for name, milliseconds, source in (answer.rows if answer.done else [])
    }


@contextmanager
def watch_migrations(tap: DatabaseTap, found: dict[str, Setting]) -> Iterator[None]:
    """Put in `found` the timeouts of the first statement that makes or alters a table."""
    reading: list[asyncio.Task[None]] = []

    async def read(held: HeldStatement) -> None:
        found.update(await timeouts_at(held))
        held.release()

    trap: Trap[Statement, HeldStatement] = Trap(
        lambda statement: bool(_MIGRATION.match(statement.sql.text)),
        then=lambda held: reading.append(asyncio.create_task(read(held))),
    )
    tap.traps.append(trap)
    try:
        yield
    finally:
        tap.traps.remove(trap)
        for task in reading:
            task.cancel()
