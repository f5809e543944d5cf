"""Bystanders parked at the tap, each keeping one of the pool's connections."""

from time import monotonic

from poolproof.engine.lane import Lane
from poolproof.engine.survey import Survey
from poolproof.history.events import Statement
from poolproof.taps.channel import HeldStatement
from poolproof.taps.driver import Flight
from poolproof.taps.journal import Condition, Trap

RETRY_SECONDS = 0.05


class Holders:
    def __init__(self, lane: Lane, survey: Survey) -> None:
        self.flights: list[Flight] = []
        self._lane, self._survey = lane, survey
        self._trap: Trap[Statement, HeldStatement] = Trap(lambda s: s.sql == survey.parks_at, 0)
        lane.tap.traps.append(self._trap)

    @property
    def parked(self) -> list[HeldStatement]:
        return [held for held in self._trap.caught if held.waiting]

    def add(self) -> Flight:
        """Send one more bystander, which parks if it gets a connection."""
        self._trap.count = float("inf")
        self.flights.append(self._lane.send(self._lane.config.bystander, "holder"))
        return self.flights[-1]

    def close(self) -> None:
        """Park nobody else."""
        self._trap.disarm()

    async def fill(self, count: int, timeout: float, unless: Condition = bool) -> bool:
        """Park `count` of them, replacing any that fail. Whether that was done in time."""
        lane, deadline, failures = self._lane, monotonic() + timeout, 0

        def flying() -> int:
            return sum(not flight.done for flight in self.flights)

        def over() -> bool:
            return len(self.parked) >= count or lane.down or bool(unless())

        while not over() and (left := deadline - monotonic()) > 0:
            for _ in range(count - flying()):
                self.add()
            await lane.until(lambda: over() or flying() < count, left)
            failures += flying() < count
            if failures > self._survey.pools + count:  # more than dead connections explain
                await lane.until(over, RETRY_SECONDS)
        return len(self.parked) >= count

    def let_go(self) -> None:
        self.close()
        for held in self.parked:
            held.release()

    async def release(self) -> bool:
        """Let them all go and wait for their replies. Whether any was a success."""
        self.let_go()
        if self._trap in self._lane.tap.traps:
            self._lane.tap.traps.remove(self._trap)
        return any([await self._lane.finish(flight) for flight in self.flights])
