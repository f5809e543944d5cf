"""One run of one case: what an experiment can do to the service."""

import signal
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from poolproof.config import placeholders
from poolproof.engine.books import Bookkeeper
from poolproof.engine.cases import Case, Clue
from poolproof.engine.holders import Holders
from poolproof.engine.lane import Lane
from poolproof.engine.startup import Unwell, start
from poolproof.engine.steps import Event, Locator, Recording, Step
from poolproof.engine.survey import Survey
from poolproof.history.events import Call, Role, Statement, Strike
from poolproof.history.findings import Finding
from poolproof.history.looks import Shutdown
from poolproof.history.result import Result
from poolproof.taps.channel import HeldStatement
from poolproof.taps.driver import Flight
from poolproof.taps.journal import Condition, Trap
from poolproof.taps.provider import HeldCall

Held = HeldStatement | HeldCall
REACTION_SECONDS = 0.015
LATE_SECONDS = 0.25


class Missed(Exception):
    """The fault did not fire where it was meant to. The case is tried again."""


class Irregular(Missed):
    """The operation did its work without the step. If it always does, there is no such case."""


class Stranger(Missed):
    """The fault hit a poller's BEGIN or ping, which looks just like the request's."""


class Skipped(Exception):
    """The case turned out not to apply. With no reason given, it is left out of the report."""


class Inconclusive(Exception):
    """The case cannot be judged, and trying again would not help."""


class Trial:
    flight: Flight  # the request last sent with `send`
    clock = staticmethod(monotonic)  # the history's

    def __init__(self, lane: Lane, survey: Survey, books: Bookkeeper, case: Case) -> None:
        self.lane, self.survey, self.books, self.case = lane, survey, books, case
        self.config, self.limits, self.tap = lane.config, lane.config.limits, lane.tap
        self.usual = survey.usual(case.operation)
        self.history = lane.journal.turn_page(self.usual)
        self.findings: list[Finding] = []
        self.clues: set[Clue] = set()
        self.extras = Result()  # its tables, charts, measures and notes join the run's
        self.holders: list[Holders] = []
        self.stopped = False  # the service is down because we stopped it
        self.reconciling = False
        self.reconciler_copies = 1  # how many `hold` starts at once
        self.behind_poller = False  # send while a poller is held, so that it cannot go first
        self.connections_dropped = False
        self.reconciler_log: list[str] = []
        self.inspect_sessions = False  # even if no statement looked like changing one
        self.link_seconds = 0.0  # the most that a slow link adds to each provider call
        self.on_doze: Callable[[bool], None] = lambda _: None
        self.values: dict[str, Any] = {}

    @property
    def step(self) -> Step:
        assert self.case.step, "this case has no step"
        return self.case.step

    @property
    def operation(self) -> Recording:
        assert self.case.operation, "this case has no operation"
        return self.case.operation

    async def prepare(self) -> None:
        """Send the operation's `before` requests, for a new {{case}}. Done once for you."""
        self.values = {"case": placeholders.token()}
        before = self.case.operation.request.before if self.case.operation else []
        for request in before:
            flight = self.lane.send(request, "before", self.values)
            if not await self.lane.finish(flight):
                raise Unwell("A `before` request", flight.exchange, self.lane)
            self.values |= flight.exchange.captured
        if before:
            await self.until(lambda: not self.busy, self.limits.release)
            if self.survey.works_after_reply:
                await self.lane.quiet(REACTION_SECONDS, self.limits.release)

    @property
    def busy(self) -> bool:
        return any(channel.occupied for channel in self.tap.channels)

    def send(self, role: Role = "operation", slow_reader: bool = False) -> Flight:
        """Send the case's operation, or the bystander if it has none."""
        request = self.case.operation.request if self.case.operation else self.config.bystander
        self.flight = self.lane.send(request, role, self.values, slow_reader)
        return self.flight

    def bystander(self) -> Flight:
        return self.lane.send(self.config.bystander, "bystander")

    async def replied(self, flight: Flight | None = None) -> bool:
        """Wait for the reply, up to `limits.request`. Whether it was a success."""
        return await self.lane.finish(flight or self.flight)

    async def until(self, condition: Condition, timeout: float) -> bool:
        return await self.lane.until(condition, timeout)

    async def noticed(self) -> None:
        """Give the service its turn to react to a request, or a hang-up, that shows nowhere."""
        await self.lane.responsive(self.survey.health, self.limits.pool_wait)
        await self.until(bool, REACTION_SECONDS)
        await self.until(lambda: not self.tap.newcomers, self.limits.release)

    def trap(
        self,
        matches: Callable[[Event], bool],
        count: float = 1,
        then: Callable[[Any], None] | None = None,
    ) -> Trap[Any, Any]:
        """Hold the next statements or calls that match, or pass each to `then`."""
        source = self.case.operation.source if self.case.operation else "service"

        def ours(event: Event) -> bool:
            return (isinstance(event, Statement) or event.source == source) and matches(event)

        trap: Trap[Any, Any] = Trap(ours, count, then)
        self.lane.taps[source].traps.append(trap)
        self.lane.stub.traps.append(trap)
        return trap

    def trap_rollback(self, held: HeldStatement) -> Trap[Any, Any]:
        return self.trap(
            lambda event: (
                isinstance(event, Statement)
                and event.connection is held.statement.connection
                and event.sql.kind.startswith("rollback")
            )
        )

    async def hold(self, step: Step | None = None) -> Held:
        """Send the operation and stop it at the step, which is the case's own by default."""
        step = step or self.step
        operation, poller = step.operation, None
        if operation.stranded_by:
            await self.strand(operation.stranded_by)
        elif self.behind_poller:
            poller = await self._hold_poller()
        elif self.survey.background:
            await self.until(lambda: not self.busy, self.limits.release)
        locator = Locator(operation.statements)
        trap = self.trap(lambda event: locator.address(event) == step.address)
        if operation.stranded_by:
            self.reconciling = True
            await self.books.reconcile(unless=lambda: trap.caught, copies=self.reconciler_copies)
        else:
            flight = self.send()
            if poller:
                await self.noticed()
                poller.release()
            await self.until(lambda: trap.caught or flight.done, self.limits.request)
            # Work after the reply is waited for while it goes on calling, as over a slow link.
            calls, deadline = -1, monotonic() + self.limits.request
            gap = LATE_SECONDS + 2 * operation.trailing_seconds + self.link_seconds
            while step.after_reply and calls < len(self.history.calls) and monotonic() < deadline:
                calls = len(self.history.calls)
                await self.until(lambda: trap.caught, gap)
        if not trap.caught:
            problem = f"the fault never fired: {operation.name} did not reach {step.name}"
            # Beside background work, and after the reply, timing decides what runs and when.
            # So it does for a pool's own pings and resets.
            housekeeping = step.kind in ("ping", "reset", "rollback")
            timing = step.after_reply or self.survey.background or housekeeping
            if timing and (operation.stranded_by or self.flight.exchange.ok):
                raise Irregular(problem)
            raise Missed(problem)
        held: Held = trap.caught[0]
        self.strike(held)
        return held

    async def _hold_poller(self) -> HeldStatement | None:
        trap = self.trap(
            lambda e: isinstance(e, Statement) and e.sql.ordinary and self.is_foreign(e.sql)
        )
        await self.until(lambda: trap.caught, LATE_SECONDS)
        trap.disarm()
        return next(iter(trap.caught), None)

    async def hold_statement(self, step: Step | None = None) -> HeldStatement:
        held = await self.hold(step)
        assert isinstance(held, HeldStatement), "this step is a provider call"
        return held

    async def hold_call(self, step: Step | None = None, effect: bool = False) -> HeldCall:
        """With `effect`, the provider has done the work and only its answer is held."""
        held = await self.hold(step)
        assert isinstance(held, HeldCall), "this step is a statement"
        if effect:
            await held.take_effect()
        return held

    async def hold_next(self, trap: Trap[Any, Any]) -> Any:
        """What a second fault's trap catches. If the request ends first, the case is moot."""
        await self.until(lambda: trap.caught or self.flight.done, self.limits.request)
        if not await self.until(lambda: trap.caught, 0.1 + self.operation.longest_pause):
            raise Skipped
        self.strike(trap.caught[0])
        return trap.caught[0]

    def strike(self, held: Held | None = None) -> None:
        """Note that a fault fired. `hold` does it for you; a case with none is inconclusive."""
        target: Statement | Call | None = None
        if held:
            target = held.statement if isinstance(held, HeldStatement) else held.call
        self.history.strikes.append(Strike(self.case.fault, monotonic(), target))

    def look(self, observation: object) -> None:
        """Add one of `poolproof.history.looks` for the checks to judge."""
        self.history.looks.append(observation)

    def report(self, finding: Finding) -> None:
        self.findings.append(finding)

    def new_holders(self) -> Holders:
        self.holders.append(Holders(self.lane, self.survey))
        return self.holders[-1]

    @contextmanager
    def dozing(self) -> Iterator[None]:
        """Nothing runs in this block but a wait, so cases that time things may go ahead."""
        self.on_doze(True)
        try:
            yield
        finally:
            self.on_doze(False)

    async def cut(self, held: HeldStatement, how: str) -> None:
        """End the connection: by "reset", by "lost-reply", or really "terminated" by the server."""
        if how == "reset":
            held.reset()
        elif how == "lost-reply":
            held.lose_reply()
        else:
            await self._terminate_backend(held)

    async def _terminate_backend(self, held: HeldStatement) -> None:
        connection = held.statement.connection
        connection.cut, held.statement.undelivered = monotonic(), True
        if self.config.database.pooler:  # its pids are made up
            await self.lane.observer.terminate()
            await self.until(lambda: connection.closed, 0.1)
            held.release()
        else:
            await self.lane.observer.terminate([connection.pid])
            await self.until(lambda: connection.closed, self.limits.request)

    async def drop_connections(self, reset: bool = False) -> None:
        """End all of the service's connections, by the server's FATAL or by the network's RST."""
        channels, self.connections_dropped = list(self.tap.channels), True
        for channel in channels:
            channel.connection.cut = monotonic()
        if not reset:
            await self.lane.observer.terminate()
            wait = 0.05 if self.config.database.pooler else self.limits.release
            await self.until(lambda: all(c.connection.closed for c in channels), wait)
        for channel in channels:
            channel.reset()
        self.strike()

    async def send_to_a_stalled_server(self) -> Flight:
        """Return a request that is waiting for a new connection, which does not come."""
        self.tap.door = "stalled"
        await self.drop_connections()
        await self.noticed()
        for _ in range(self.usual.pools + self.survey.countable + 1):  # each dead one may cost one
            flight = self.send()
            await self.until(lambda: self.tap.stalled or self.flight.done, self.limits.reject_after)
            await self.noticed()
            if self.tap.stalled and not flight.done:
                return flight
        raise Skipped("while the server is away, requests fail without waiting for it")

    async def restart(self) -> None:
        await start(self.lane)
        self.stopped = False

    async def kill(self) -> None:
        """SIGKILL the process that runs the case's operation. The engine starts it again."""
        if self.case.operation and self.case.operation.source == "reconciler" and self.reconciling:
            await self.books.stop_reconcilers()
        else:
            self.stopped = True
            await self.lane.stop()
        await self.books.read()

    async def shut_down(self, held: Held) -> None:
        """SIGTERM the service and let the step go at once."""
        service, began, self.stopped = self.lane.service, monotonic(), True
        assert service
        in_flight = None if self.flight.done else self.flight
        exited = await service.shut_down(held.release)
        seconds = monotonic() - began
        if in_flight:
            await self.lane.finish(in_flight, self.limits.release)
        self.look(Shutdown(seconds, exited, in_flight.exchange if in_flight else None))
        await self.lane.stop()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        assert self.lane.service
        self.lane.service.process.signal(signal.SIGSTOP)
        self.strike()
        try:
            yield
        finally:
            self.lane.service.process.signal(signal.SIGCONT)

    async def strand(self, how: str) -> None:
        """Run the operation so that it leaves its work to the reconciler."""

        def has_effect(event: Event) -> bool:
            return isinstance(event, Call) and event.source == "service" and bool(event.ledger)

        def break_call(held: HeldCall) -> None:
            if how.endswith("after-effect"):
                held.take_effect()
            if how.startswith("reset"):
                held.reset()

        trap: Trap[Call, HeldCall] = Trap(has_effect, float("inf"), break_call)
        if how != "itself":
            self.lane.stub.traps.append(trap)
        flight = self.send()
        if how.startswith("sigkill"):
            await self.until(lambda: trap.caught or flight.done, self.limits.request)
            await self.lane.stop()
            await start(self.lane)
        await self.replied(flight)
        trap.disarm()

    def is_foreign(self, shape: Hashable) -> bool:
        return shape in self.survey.background
