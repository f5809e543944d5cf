"""Traffic on one lane, phase after phase with no gap between them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from poolproof.config.request import Request
from poolproof.engine.lane import NO_SUCH_ROUTE
from poolproof.engine.steps import Recording
from poolproof.engine.trial import Inconclusive, Skipped, Trial
from poolproof.load import mix, profiles
from poolproof.load.generator import Generator, GeneratorLost
from poolproof.load.phases import Phase
from poolproof.load.protocol import BYSTANDER, HEALTH, Order, Script
from poolproof.load.scrape import follow_metrics
from poolproof.load.timeline import Timeline
from poolproof.load.watch import Watch
from poolproof.taps.journal import Condition

MOST_HEALTH_CHECKS = 20.0  # a second


class ServiceDown(Exception):
    """The service exited under load. The engine reports that."""


class Traffic:
    mix: mix.Mix
    bystander: profiles.Profile
    operations: list[profiles.Profile]

    def __init__(self, trial: Trial, recordings: list[Recording], short: bool) -> None:
        self.trial, self.lane, self.load, self.short = trial, trial.lane, trial.config.load, short
        self.watch, self._recordings = Watch(trial), recordings
        self.phases = self.watch.phases
        self.generator = Generator(self._script(), self.watch.take)
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def providers(self) -> set[str]:
        """Those whose trouble is no excuse for the bystander."""
        called = {name for operation in self.operations for name in operation.providers}
        called |= set(self.trial.config.providers if self.load.locustfile else ())
        return called - self.bystander.providers

    def begin(
        self, name: str, scale: float = 1, bystanders: float = 1, at_once: bool = False
    ) -> Phase:
        """`scale` and `bystanders` multiply the rates. `at_once` sends each operation early."""
        if self.phases:
            self.phases[-1].end()
        self.phases.append(phase := Phase(len(self.phases), name))
        rates = {operation: rate * scale for operation, rate in self.mix.operations.items()}
        rates[BYSTANDER] = self.mix.bystander * bystanders
        rates[HEALTH] = min(rates[BYSTANDER], MOST_HEALTH_CHECKS)
        callers = [p.name for p in self.operations if p.providers] or [self.operations[0].name]
        users = max(round(self.load.users * scale), 1) if self.load.locustfile and scale else 0
        self.generator.order(self._order(rates, [*callers, HEALTH] * at_once, users))
        return phase

    async def run(self, seconds: float) -> None:
        await self.until(bool, seconds)

    async def land(self, phase: Phase) -> None:
        """Wait until every request that was due in an ended phase has been counted."""
        steps = 1 + max(len(recording.request.before) for recording in self._recordings)
        limit = (steps + 1) * self.trial.limits.request + 5
        if not await self.until(lambda: self.generator.landed(phase.number), limit):
            raise GeneratorLost("the load generator stopped reporting")

    async def rest(self) -> None:
        """Send nothing more, and wait for what is in flight."""
        self.begin("rest", 0, 0)
        await self.land(self.phases[-2])

    async def settle(self) -> None:
        """After an overload, the service may still be at work for clients that have left."""
        trial = self.trial
        trial.connections_dropped = True  # its timeouts may have discarded some
        await self.lane.finish(trial.bystander())
        await trial.until(lambda: not trial.busy, trial.limits.release)
        trial.history.exchanges.clear()

    async def start(self) -> None:
        trial, watch = self.trial, self.watch
        await self.generator.launch(self.lane.site.stack.keeper, trial.config.cwd)
        self.bystander, watch.waits = await profiles.profile_bystander(trial)
        self.operations = [await profiles.profile_operation(trial, r) for r in self._recordings]
        self.mix = mix.plan_mix(trial.config, self.bystander, self.operations)
        watch.expect([self.bystander, *self.operations])
        marker = trial.survey.parks_at
        others = any(marker in operation.shapes for operation in self.operations)
        watch.waits.shared = others or bool(self.load.locustfile) or not trial.survey.health
        await self.generator.ready(self.load.workers, trial.limits.startup)
        del trial.history.statements[:], trial.history.calls[:]
        watch.timeline = Timeline()
        self.begin("rest", 0, 0)
        metrics = follow_metrics(trial, watch.timeline, guess=not self.short)
        self._tasks = list(
            map(asyncio.create_task, [watch.keep_time(), watch.sample_server(), metrics])
        )

    async def finish(self) -> None:
        """End at once. Requests still in flight are counted as failures, at their age."""
        self.phases[-1].end()
        self.generator.order(self._order({}, [], 0) | {"last": True})
        await self.land(self.phases[-1])

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.generator.close()
        self.watch.close()

    async def until(self, condition: Condition, timeout: float) -> bool:
        def crashed() -> bool:
            return self.lane.down and not self.trial.stopped

        await self.generator.until(lambda: crashed() or condition(), timeout)
        if crashed():
            raise ServiceDown
        for task in self._tasks:
            if task.done():
                task.result()
        return bool(condition())

    def _order(self, rates: dict[str, float], at_once: list[str], users: int) -> Order:
        return Order(
            phase=len(self.phases) - 1,
            rates=rates,
            at_once=at_once,
            users=users,
            values=self.lane.values,
            cookies={cookie.key: cookie.coded_value for cookie in self.lane.driver.cookies},
            last=False,
        )

    def _script(self) -> Script:
        config, load = self.trial.config, self.load
        any_answer = NO_SUCH_ROUTE.model_copy(update={"status": list(range(100, 600))})
        streams = {r.name: [*r.request.before, r.request] for r in self._recordings}
        streams |= {BYSTANDER: [config.bystander], HEALTH: [self.trial.survey.health or any_answer]}
        return Script(
            url=self.lane.driver.url,
            headers=config.headers,
            timeout=config.limits.request,
            streams={name: list(map(_plain, requests)) for name, requests in streams.items()},
            poisson=load.arrivals == "poisson",
            locustfile=load.locustfile and str(config.folder / load.locustfile),
            workers=load.workers + load.remote_workers,
            bind=load.bind,
        )


def _plain(request: Request) -> dict[str, Any]:
    return request.model_dump(by_alias=True, exclude_defaults=True, exclude={"name", "before"})


@asynccontextmanager
async def open_traffic(trial: Trial, short: bool = False) -> AsyncIterator[Traffic]:
    """If the service exits meanwhile, the block ends early and without an error."""
    load, lane = trial.config.load, trial.lane
    if not (recordings := mix.choose(trial.config, trial.survey.operations, short)):
        raise Skipped("every operation deadlocks by itself")
    async with AsyncExitStack() as held:
        lane.stub.delay = load.provider_latency or 0
        if load.database_latency:
            assert lane.database_link
            latency = max(round(1000 * load.database_latency), 1)
            await held.enter_async_context(lane.database_link.toxic("latency", latency=latency))
        traffic = Traffic(trial, recordings, short)
        held.push_async_callback(traffic.close)
        try:
            await traffic.start()
            yield traffic
        except ServiceDown:
            trial.strike()
        except GeneratorLost as lost:
            raise Inconclusive(str(lost)) from None
