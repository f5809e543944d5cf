"""Lanes that start while the first one is surveyed, which is mostly waiting."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from poolproof.engine.lane import Lane
from poolproof.engine.site import Site
from poolproof.engine.startup import open_lane
from poolproof.errors import SetupError


class Spares:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._lanes: list[asyncio.Task[Lane]] = []
        self._wanted = 0

    @asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """One after another, so that the survey keeps a core."""
        self._wanted = self._site.lanes - 1
        self._open_next()
        try:
            yield
        except BaseException:
            await self.discard()  # the next survey may be on a larger pool
            raise
        self._wanted = 0

    async def take(self) -> Lane | None:
        with suppress(SetupError):  # perhaps only because another copy was running
            return await self._lanes.pop(0) if self._lanes else None
        return None

    async def discard(self) -> None:
        self._wanted, lanes, self._lanes = 0, self._lanes, []
        for task in lanes:
            task.cancel()
        opened = await asyncio.gather(*lanes, return_exceptions=True)
        closing = (lane.close() for lane in opened if isinstance(lane, Lane))
        await asyncio.gather(*closing, return_exceptions=True)

    def _open_next(self, previous: asyncio.Task[Lane] | None = None) -> None:
        if self._wanted and not (previous and (previous.cancelled() or previous.exception())):
            self._wanted -= 1
            self._lanes.append(asyncio.create_task(open_lane(self._site)))
            self._lanes[-1].add_done_callback(self._open_next)
