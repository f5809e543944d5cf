"""A whole run: stack, survey, plan, cases, result."""

import asyncio
import difflib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from time import monotonic

from poolproof.config.settings import Config
from poolproof.engine import planning
from poolproof.engine.cases import NO_FAULT, Case, Plan
from poolproof.engine.causes import Causes
from poolproof.engine.crew import Crew
from poolproof.engine.planning import Script, Selection
from poolproof.engine.record import record_recoveries
from poolproof.engine.site import Site, open_site
from poolproof.engine.spares import Spares
from poolproof.engine.startup import BrokenByPooling
from poolproof.engine.station import Station
from poolproof.engine.surveying import remarks, survey_service
from poolproof.engine.tally import Tally
from poolproof.errors import HarnessError, SetupError
from poolproof.history.result import CaseResult, Progress, Result
from poolproof.stack.stack import BackendName

Chooser = Callable[[list[Case]], Awaitable[Selection]]


@dataclass(frozen=True)
class Options:
    selection: Selection = field(default_factory=Selection)
    backend: BackendName = "auto"
    jobs: int | None = None
    thorough: bool = False
    fail_fast: bool = False
    fail_on_warning: bool = False
    budget: float = float("inf")

    def replay(self, config: Config) -> list[str]:
        words = ["poolproof", "run", str(config.path)]
        words += ["--backend", self.backend] * (self.backend != "auto")
        words += ["--thorough"] * self.thorough
        return words + ["--fail-on", "warning"] * self.fail_on_warning


class Run:
    """`result` holds what is known so far, however `execute` ends. Redact it with `secrets`."""

    def __init__(
        self,
        config: Config,
        options: Options,
        progress: Progress,
        secrets: set[str],
        scripts: Sequence[Script] | None = None,
    ) -> None:
        self.config, self.options, self.progress, self.secrets = config, options, progress, secrets
        self.scripts = planning.load_scripts(config) if scripts is None else scripts
        self.selection = options.selection
        if not self.selection.only:
            self.selection = replace(self.selection, skip=[*self.selection.skip, *config.skip])
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.result = Result(subject=str(config.path), started=started)
        if shard := self.selection.shard:
            self.result.shard = f"{shard[0]}/{shard[1]}"
        self._began = monotonic()
        causes = Causes(config, options.fail_on_warning, options.replay(config))
        self._tally = Tally(
            self.result, causes, progress, options.fail_fast, self._began + options.budget
        )
        self._planned: dict[str, Case] = {}

    async def plan(self) -> list[Case]:
        async with self._site() as site:
            site.jobs = 1
            station = await survey_service(site, Spares(site))
            try:
                await record_recoveries(station)
                cases = self._new_cases(site, station)
            finally:
                site.closing = True
                await station.close()
        self._refuse_empty_selection()
        return cases

    async def execute(self, choose: Chooser | None = None) -> None:
        """`choose` is shown the whole plan while the service waits, and says what to run."""
        try:
            async with self._site() as site:
                self.result.stack = site.stack.description
                self.progress.note(f"stack: {site.stack.description}")
                site.jobs, spares = self.options.jobs or site.jobs, Spares(site)
                try:
                    await self._execute(site, spares, choose)
                except SetupError:
                    await site.stack.check()
                    raise
                finally:
                    site.closing = True
                    await spares.discard()
        except BrokenByPooling as broken:
            case_id = f"baseline/-/-/{NO_FAULT}"
            self.result.cases.append(CaseResult(case_id, "fail"))
            replay = " ".join(self.options.replay(self.config))
            self.result.findings += [
                replace(f, cases=[case_id], replay=replay) for f in broken.findings
            ]
        except HarnessError as error:
            self.result.problems.append(str(error))
        except asyncio.CancelledError:
            self.result.problems.append("the run was interrupted")
            raise
        finally:
            self.result.seconds = monotonic() - self._began

    def _site(self) -> AbstractAsyncContextManager[Site]:
        return open_site(self.config, self.options.backend, self.progress, self.secrets)

    async def _execute(self, site: Site, spares: Spares, choose: Chooser | None) -> None:
        station = await survey_service(site, spares)
        survey, tally = station.survey, self._tally
        crew = Crew(site, survey, tally, spares)

        def schedule() -> None:
            if cases := self._new_cases(site, station):
                tally.expect(len(cases))
                crew.backlog.add(cases)

        async def add_the_reconciler(station: Station) -> None:
            exact = self.selection.only and self._planned.keys() >= set(self.selection.only)
            if not (exact or choose):
                await record_recoveries(station)
                await station.auditor.rule_off()
                schedule()
            self._refuse_empty_selection()

        try:
            self.result.notes += remarks(site, survey)
            if choose:
                await record_recoveries(station)
                await station.auditor.rule_off()
                self.selection = await choose(self._new_cases(site, station))
                self._planned.clear()
            schedule()
        except BaseException:
            await station.close()
            raise
        self.result.measures["seconds_to_first_case"] = round(monotonic() - self._began, 3)
        self.result.measures["service_start_seconds"] = round(site.start_seconds, 3)
        try:
            await crew.run(station, add_the_reconciler)
        finally:
            tally.close(survey, [*crew.backlog.left(), *crew.backlog.running])
        self._require_something_stuck(site)

    def _new_cases(self, site: Site, station: Station) -> list[Case]:
        plan = Plan(station.survey, self.options.thorough, site.slow_start)
        new = []
        for case in planning.make_cases(self.scripts, plan, site.stack.links_missing):
            if case.id not in self._planned:
                case.order, self._planned[case.id] = len(self._planned), case
                new.append(case)
        return [c for c in new if self.selection.wants(c.id) and self.selection.in_shard(c)]

    def _refuse_empty_selection(self) -> None:
        for glob in self.selection.only:
            if not any(planning.matches(case_id, [glob]) for case_id in self._planned):
                near = difflib.get_close_matches(glob, list(self._planned), n=1, cutoff=0.3)
                hint = f"The nearest is {near[0]}. " if near else ""
                raise SetupError(
                    f"--only {glob} matches no case. {hint}`poolproof plan` lists them."
                )
        if not any(map(self.selection.wants, self._planned)):
            raise SetupError("Every case is skipped, so there is nothing to run.")

    def _require_something_stuck(self, site: Site) -> None:
        """A `stuck` query that never returns a row would let any reconciler pass."""
        ran = {case.id for case in self.result.cases if case.verdict == "pass"}
        cases = [self._planned[case_id] for case_id in ran]
        killed = any(c.fault == "sigkill-after-effect" and c.step and c.step.effect for c in cases)
        if killed and self.config.recovery and self.config.recovery.stuck and not site.seen_stuck:
            self.result.problems.append(
                "recovery.stuck never returned a row, even with the service killed during a "
                "provider call, so recovery was not tested"
            )
