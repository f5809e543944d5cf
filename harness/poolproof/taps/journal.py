"""The history being written, and the means to wait for something to happen in it."""

import asyncio
from collections.abc import Callable

from poolproof.history.history import History, Usual

Condition = Callable[[], object]


def _expire(future: asyncio.Future[bool]) -> None:
    if not future.done():
        future.set_result(False)


class Journal:
    def __init__(self) -> None:
        self.history = History()
        self._waiting: dict[asyncio.Future[bool], Condition] = {}

    def changed(self) -> None:
        for future, condition in self._waiting.items():
            if not future.done() and condition():
                future.set_result(True)

    def turn_page(self, usual: Usual | None = None) -> History:
        self.history = History(usual or self.history.usual)
        return self.history

    async def until(self, condition: Condition, timeout: float) -> bool:
        """Whether the condition came true in time. It is tried after every event."""
        if condition():
            return True
        loop = asyncio.get_running_loop()
        future: asyncio.Future[bool] = loop.create_future()
        timer = loop.call_later(timeout, _expire, future)
        self._waiting[future] = condition
        try:
            return await future or bool(condition())
        finally:
            timer.cancel()
            del self._waiting[future]


class Trap[Event, Held]:
    """Holds up to `count` of the statements or calls that match, or hands them to `then`."""

    def __init__(
        self,
        matches: Callable[[Event], bool],
        count: float = 1,
        then: Callable[[Held], None] | None = None,
    ) -> None:
        self.matches, self.count, self.then = matches, count, then
        self.caught: list[Held] = []

    def disarm(self) -> None:
        self.count = 0

    def spring(self, held: Held) -> None:
        self.count -= 1
        self.caught.append(held)
        if self.then:
            self.then(held)


def first_match[Event, Held](
    traps: list[Trap[Event, Held]], event: Event
) -> Trap[Event, Held] | None:
    """Every trap sees every event, since some of them count occurrences."""
    matching = [trap for trap in traps if trap.matches(event) and trap.count > 0]
    return matching[0] if matching else None
