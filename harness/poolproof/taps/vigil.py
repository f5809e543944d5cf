"""Keeps the event loop awake while one connection is in quick conversation.

Waking a sleeping core takes longer than PostgreSQL takes to answer a small query, and would be
most of the latency that the tap adds. Staying awake for that long costs about the same CPU time.
A vigil that ends with no news was wasted, so none is kept for a while after it.
"""

import asyncio
from time import monotonic

SECONDS = 60e-6
EVENTS_OF_REST = 32


class Vigil:
    def __init__(self) -> None:
        self._speaker: object = None
        self._rest = 0
        self._until: float | None = None

    def heard(self, speaker: object, now: float) -> None:
        if speaker is not self._speaker:  # with several at work, the cores are needed elsewhere
            self._speaker, self._rest = speaker, EVENTS_OF_REST
        elif self._rest:
            self._rest -= 1
        else:
            if self._until is None:
                asyncio.get_running_loop().call_soon(self._keep)
            self._until = now + SECONDS

    def _keep(self) -> None:
        """With a callback ready, the loop polls its sockets instead of sleeping on them."""
        if self._until and not self._rest and monotonic() < self._until:
            asyncio.get_running_loop().call_soon(self._keep)
        else:
            self._until, self._rest = None, EVENTS_OF_REST
