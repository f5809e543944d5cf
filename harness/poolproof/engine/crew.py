"""Runs the backlog on several lanes at once, and confirms what they find."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from poolproof.checks.queue import self_deadlock
from poolproof.engine.backlog import Backlog
from poolproof.engine.cases import Case
from poolproof.engine.causes import Cause
from poolproof.engine.describe import describe
from poolproof.engine.planning import blame
from poolproof.engine.site import LANES_PER_CORE, Site
from poolproof.engine.spares import Spares
from poolproof.engine.startup import open_lane
from poolproof.engine.station import RENEW_EVERY, Outcome, Station
from poolproof.engine.survey import Survey
from poolproof.engine.tally import Tally
from poolproof.errors import HarnessError, SetupError

AUDIT_EVERY = 30  # cases that left work for the reconciler
ERRAND_AFTER = 60  # cases: the likeliest faults come first


class Crew:
    def __init__(self, site: Site, survey: Survey, tally: Tally, spares: Spares) -> None:
        self.site, self.survey, self.tally, self.spares = site, survey, tally, spares
        self.backlog = Backlog(tally.drop)
        self.suspects: set[Case] = set()  # to be run again and audited at once
        self.predecessors: dict[Case, Case] = {}
        self.workers: list[Worker] = []

    async def run(self, station: Station, chore: Callable[[Station], Awaitable[None]]) -> None:
        """The first worker gets the station, and does the chore on it once the others are busy."""
        self.workers = [Worker(self, n, None if n else station) for n in range(self.site.lanes)]
        tasks = [asyncio.create_task(worker.work()) for worker in self.workers]
        self.workers[0].errand = chore
        self.backlog.chores += 1
        try:
            await asyncio.gather(*tasks)
        finally:
            self.site.closing = True
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(*(w.vacate() for w in self.workers), return_exceptions=True)

    @contextmanager
    def chore(self) -> Iterator[None]:
        self.backlog.chores += 1
        try:
            yield
        finally:
            self.backlog.chores -= 1
            self.backlog.wake()


class Worker:
    def __init__(self, crew: Crew, number: int, station: Station | None) -> None:
        self._crew, self._number, self._station = crew, number, station
        self._backlog, self._tally = crew.backlog, crew.tally
        self.idle = self._joining = False
        self.errand: Callable[[Station], Awaitable[None]] | None = None
        self._cases_run = 0
        # A lane for each core keeps to the quick cases, so findings come while the others wait.
        self._slow_first = number % LANES_PER_CORE > 0

    async def work(self) -> None:
        backlog, crew = self._backlog, self._crew
        while True:
            backlog.closed |= self._tally.enough
            if not self._station and self._worth_a_lane() and not await self._join():
                return
            if self.errand and (
                self._cases_run >= ERRAND_AFTER or backlog.closed or not backlog.ready
            ):
                await self._run_errand(self.errand)
            if self._station and (case := backlog.take(self._slow_first)):
                await self._run(case)
            elif self._station and self._station.auditor.unaudited and not backlog.exclusive:
                with crew.chore():
                    await self._audit()
                    await self._confirm_all()
            elif backlog.finished:
                backlog.wake()
                return
            else:
                self.idle = bool(self._station)
                await backlog.changed()
                self.idle = False

    async def vacate(self) -> None:
        station, self._station = self._station, None
        if station:
            await station.close()

    async def _run_errand(self, errand: Callable[[Station], Awaitable[None]]) -> None:
        self.errand = None
        if not self._backlog.closed:
            await self._audit()
            await self._confirm_all()
            await errand(await self._station_for(linked=False))
        self._backlog.chores -= 1
        self._backlog.wake()

    def _worth_a_lane(self) -> bool:
        backlog, crew = self._backlog, self._crew
        if backlog.closed or backlog.exclusive:
            return False
        return backlog.expected > sum(worker.idle or worker._joining for worker in crew.workers)

    async def _join(self) -> bool:
        """Open this worker's lane. A service that cannot run twice just gets fewer lanes."""
        self._joining = True
        try:
            with self._crew.chore():
                await self._move()
        except SetupError as error:
            if not any(worker._station for worker in self._crew.workers):
                raise
            reason = str(error).partition("\n")[0]
            self._tally.note(
                f"Another copy of the service would not start; set service.jobs. {reason}"
            )
        finally:
            self._joining = False
        return bool(self._station)

    async def _move(self, pool_size: int | None = None, linked: bool = False) -> Station:
        """To a fresh process, a fresh database and an empty ledger."""
        await self._audit()
        await self.vacate()
        crew = self._crew
        spare = None if pool_size or linked else await crew.spares.take()
        lane = spare or await open_lane(crew.site, pool_size, linked)
        self._station = await Station.on(lane, crew.survey)
        return self._station

    async def _station_for(self, linked: bool) -> Station:
        station = self._station
        if station and station.lane.linked == linked and station.cases_run < RENEW_EVERY:
            return station
        return await self._move(linked=linked)

    async def _run(self, case: Case) -> None:
        if case.reconciles:
            await self._audit()
        crew, station = self._crew, await self._station_for(case.linked)
        if case.pace == "alone":
            await crew.spares.discard()
        self._cases_run += 1
        if station.previous:
            crew.predecessors[case] = station.previous
        outcome = await self._try(station, case, audit_now=case in crew.suspects)
        if outcome.stalls and outcome.trial:
            await self._try_with_one_more(case, outcome)
        self._tally.enter(case, outcome)
        with crew.chore():
            if case.pace == "alone":
                await self._confirm_all()
            self._backlog.done(case, outcome.clues)
            if self._station and len(self._station.auditor.unaudited) >= AUDIT_EVERY:
                await self._audit()
            await self._confirm_all()

    async def _try(self, station: Station, case: Case, audit_now: bool) -> Outcome:
        def doze(asleep: bool) -> None:
            self._backlog.dozing += 1 if asleep else -1
            self._backlog.wake()

        station.on_doze = doze
        try:
            outcome = await station.run(case, audit_now)
        except HarnessError:
            raise
        except Exception as error:  # a restart that failed, or a mistake in a scenario or a check
            script = Path(case.experiment.__code__.co_filename)
            reason = str(error) if isinstance(error, SetupError) else blame(script, error)
            outcome, station.cases_run = Outcome("inconclusive", reason), RENEW_EVERY
        if outcome.verdict == "inconclusive" or not station.fit:
            await self._crew.site.stack.check()  # the service is not to blame for our servers
        station.previous = case if station.fit else None
        return outcome

    async def _try_with_one_more(self, case: Case, outcome: Outcome) -> None:
        """A request that stands still is deadlocked only if a larger pool cures it."""
        assert outcome.trial
        if any(stall.cured_by_one_more is None for stall in outcome.stalls):
            station = await self._move(self._crew.site.pool_size + 1, case.linked)
            station.cases_run = RENEW_EVERY
            control = await self._try(station, case, audit_now=False)
            for stall in outcome.stalls:
                stall.cured_by_one_more = control.verdict == "pass" and not control.stalls
            history = outcome.trial.history
            outcome.findings += [describe(f, case, outcome.trial) for f in self_deadlock(history)]

    async def _audit(self) -> None:
        if not self._station:
            return
        guilty, suspects = await self._station.auditor.audit()
        for case, findings in guilty.items():
            self._tally.sight(case, findings)
        suspects = [case for case in suspects if case not in self._crew.suspects]
        self._crew.suspects.update(suspects)
        self._backlog.add(suspects)

    async def _confirm_all(self) -> None:
        while not self._tally.enough and (pending := self._tally.to_confirm()):
            await self._confirm(*pending)

    async def _confirm(self, case: Case, causes: list[Cause]) -> None:
        """Alone on a fresh lane, and then, as damage can show late, after the case before it."""
        predecessor = self._crew.predecessors.get(case)
        crashed = any(cause.sightings[case].kind == "crash" for cause in causes)
        for cause in causes:
            cause.confirming.add(case)
        for before in [None, predecessor] if case.pace != "alone" else [None]:
            station = await self._move(linked=case.linked)
            earlier = before if before and before.linked == case.linked else None
            if earlier:
                await self._try(station, earlier, audit_now=False)
            station.linger = self._crew.site.config.limits.release * 2 if crashed else 0.0
            outcome = await self._try(station, case, audit_now=True)
            station.linger = 0.0
            if outcome.stalls and outcome.trial:
                await self._try_with_one_more(case, outcome)
            for finding in outcome.findings:
                finding.cases += [earlier.id] if earlier else []
            if not (causes := self._tally.confirm(case, causes, outcome.findings)):
                return
        for cause in causes:
            self._tally.refute(case, cause)
