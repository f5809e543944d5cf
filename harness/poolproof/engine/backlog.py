"""The cases still to run, and which of them may start now."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable

from poolproof.engine.cases import WAITING, Case, Clue, Need, Pace

Pile = list[tuple[int, int, Case]]


class Backlog:
    def __init__(self, drop: Callable[[Case, str | None], None]) -> None:
        """`drop` hears of each case that will not run: with the reason, or None if it is moot."""
        self.running: set[Case] = set()
        self.dozing = 0
        self.chores = 0  # audits, confirmations and restarts in progress: they may add cases
        self.closed = False
        self._drop = drop
        self._piles: dict[Pace, Pile] = defaultdict(list)
        self._planned: set[str] = set()
        self._clues: dict[str, set[Clue]] = {}
        self._blocked: dict[str, list[Case]] = defaultdict(list)
        self._changed = asyncio.Event()

    def add(self, cases: Iterable[Case]) -> None:
        cases = list(cases)
        self._planned.update(case.id for case in cases)
        for case in cases:
            self._admit(case)
        self.wake()

    def left(self) -> list[Case]:
        waiting = [case for pile in self._piles.values() for _, _, case in pile]
        return [*waiting, *(case for cases in self._blocked.values() for case in cases)]

    @property
    def ready(self) -> int:
        return sum(len(pile) for pace, pile in self._piles.items() if pace != "alone")

    @property
    def expected(self) -> int:
        """Those that are ready, and those that wait only for a baseline."""
        baselines = (name for name in self._blocked if name.startswith("baseline/"))
        return self.ready + sum(len(self._blocked[name]) for name in baselines)

    @property
    def exclusive(self) -> bool:
        return any(case.pace == "alone" for case in self.running)

    def take(self, slow_first: bool) -> Case | None:
        if self.closed or self.exclusive:
            return None
        order: list[Pace] = [*WAITING, "quick"] if slow_first else ["quick", *WAITING]
        if len(self.running) <= self.dozing and not self.chores:
            order.append("alone")
        for pace in order:
            if self._piles[pace]:
                case = heapq.heappop(self._piles[pace])[2]
                self.running.add(case)
                return case
        return None

    def done(self, case: Case, clues: set[Clue]) -> None:
        self.running.discard(case)
        self._clues[case.id] = clues
        for dependent in self._blocked.pop(case.id, []):
            self._admit(dependent)
        self.wake()

    @property
    def finished(self) -> bool:
        waiting = not self.closed and any(self._piles.values())
        return not (waiting or self.running or self.chores)

    def wake(self) -> None:
        self._changed.set()

    async def changed(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _admit(self, case: Case) -> None:
        # A case that was asked for by itself does not wait for those that were not.
        needs = [need for need in case.needs if need.case.id in self._planned]
        if unmet := next((need for need in reversed(needs) if self._fails(need)), None):
            self._skip(case, unmet.otherwise)
        elif waits := next((need for need in needs if need.case.id not in self._clues), None):
            self._blocked[waits.case.id].append(case)
        elif case.skip:
            self._skip(case, case.skip)
        else:
            heapq.heappush(self._piles[case.pace], (case.turn, case.order, case))

    def _fails(self, need: Need) -> bool:
        return need.clue not in self._clues.get(need.case.id, {need.clue})

    def _skip(self, case: Case, reason: str | None) -> None:
        self._drop(case, reason)
        self.done(case, set())
