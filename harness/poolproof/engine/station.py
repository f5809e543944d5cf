"""A lane at work: runs one case after another, and keeps the lane fit for the next."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from poolproof.checks import judge
from poolproof.checks.leaks import unexplained_failure
from poolproof.engine import aftermath
from poolproof.engine.auditor import Auditor
from poolproof.engine.cases import NO_FAULT, Case, Clue
from poolproof.engine.describe import clues, describe, struck_a_stranger
from poolproof.engine.lane import Lane
from poolproof.engine.startup import Unwell, start
from poolproof.engine.steps import Recording
from poolproof.engine.survey import Survey
from poolproof.engine.trial import Inconclusive, Irregular, Missed, Skipped, Stranger, Trial
from poolproof.history.findings import Finding
from poolproof.history.guardrails import Log
from poolproof.history.history import History
from poolproof.history.looks import Exit, Stall
from poolproof.history.result import CaseVerdict, Result
from poolproof.taps.observer import Blocked

RENEW_EVERY = 500  # cases, so that the user's queries never run over a large database
LOG_LINES = 500
IRREGULAR = "the fault never fired: the step does not come every time"
ATTEMPTS = 4
ATTEMPTS_BESIDE_POLLERS = 8


@dataclass
class Outcome:
    verdict: CaseVerdict = "pass"  # before findings are weighed
    reason: str | None = None
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    clues: set[Clue] = field(default_factory=set)
    extras: Result | None = None
    stalls: list[Stall] = field(default_factory=list)
    trial: Trial | None = None


class Station:
    def __init__(self, lane: Lane, survey: Survey) -> None:
        self.lane, self.survey = lane, survey
        self.auditor = Auditor(lane, self.revive)
        self.books = self.auditor.books
        self.fit = True  # whether the process can take another case
        self.cases_run = 0
        self.linger = 0.0  # how long to wait after a case for a crash that comes late
        self.previous: Case | None = None
        self.on_doze: Callable[[bool], None] = lambda _: None

    @classmethod
    async def on(cls, lane: Lane, survey: Survey) -> Station:
        """Take over a lane that has just been opened."""
        station = cls(lane, survey)
        try:
            await station.auditor.rule_off()
        except BaseException:
            await station.close()
            raise
        return station

    async def close(self) -> None:
        await self.books.stop_reconcilers()
        await self.lane.close()

    async def revive(self) -> None:
        if self.lane.down or not self.fit:
            await start(self.lane)
            self.fit = True

    def trial(self, case: Case) -> Trial:
        trial = Trial(self.lane, self.survey, self.books, case)
        trial.on_doze = self.on_doze
        return trial

    async def run(self, case: Case, audit_now: bool = False) -> Outcome:
        began, outcome, behind_poller = monotonic(), Outcome(), False
        for _ in range(ATTEMPTS_BESIDE_POLLERS if self.survey.background else ATTEMPTS):
            try:
                outcome = await self._attempt(case, audit_now, behind_poller)
                break
            except (Missed, Unwell, Blocked) as error:
                self.fit &= isinstance(error, Missed)
                behind_poller |= isinstance(error, Stranger)
                outcome = Outcome("inconclusive", str(error).partition("\n")[0])
                if isinstance(error, Irregular):
                    outcome = Outcome("skipped", IRREGULAR)
                    if case.step in self.survey.irregular:
                        break
        if case.step and outcome.reason == IRREGULAR:
            self.survey.irregular.add(case.step)
        self.cases_run += 1
        outcome.seconds = monotonic() - began
        return outcome

    async def _attempt(self, case: Case, audit_now: bool, behind_poller: bool) -> Outcome:
        if self.fit and self.lane.down and self.lane.service:  # it died after its last case
            process, self.fit = self.lane.service.process, False
            found = judge(History(looks=[Exit(process.returncode)]))
            return Outcome(findings=[describe(finding, case) for finding in found])
        await self.revive()
        if case.operation and case.fault != NO_FAULT:
            await self._warm_up(case.operation)
        trial, outcome = self.trial(case), Outcome()
        trial.behind_poller = behind_poller
        await trial.prepare()
        trial.history = self.lane.journal.turn_page()
        service = self.lane.service
        assert service
        missed: Exception | None = None
        try:
            await case.experiment(trial, *case.arguments)
            if not trial.history.strikes and case.fault != NO_FAULT:
                missed = Missed("the fault never fired")
        except (Missed, Unwell) as error:
            missed = error
        except (Skipped, Inconclusive) as error:
            verdict: CaseVerdict = "skipped" if isinstance(error, Skipped) else "inconclusive"
            outcome = Outcome(verdict, str(error))
        self.fit = False  # until shown otherwise, whatever interrupts us
        self.fit = await aftermath.settle(trial, self.linger)
        log = service.process.log(trial.history.started, LOG_LINES)
        await self.auditor.look_at_data(trial, audit_now)
        trial.look(Log([*log, *trial.reconciler_log], self.lane.site.stack.postgres.password))
        if struck_a_stranger(trial):
            raise Stranger("the fault kept hitting background work instead of the request")
        outcome.findings = [describe(found, case, trial, log) for found in judge(trial.history)]
        outcome.findings += [describe(found, case, trial, log) for found in trial.findings]
        if any(found.severity == "error" for found in outcome.findings):
            self.fit = False
        elif missed:
            raise missed
        elif failure := unexplained_failure(trial.history):
            self.cases_run = RENEW_EVERY  # the cause may be in the database
            reason = f"{failure.request} {failure.outcome}, and not for want of a connection"
            outcome.verdict, outcome.reason = "inconclusive", reason
        outcome.clues = clues(trial, outcome.findings)
        outcome.extras, outcome.stalls = trial.extras, trial.history.seen(Stall)
        outcome.trial = trial if outcome.stalls else None
        return outcome

    async def _warm_up(self, operation: Recording) -> None:
        """A new process fills caches on first use, and so makes other steps than were recorded."""
        if operation.request.name not in self.lane.warm:
            trial = self.trial(Case(operation, NO_FAULT, Trial.prepare))
            await trial.prepare()
            await trial.replied(trial.send())
            await aftermath.finish_requests(trial)
            await trial.until(lambda: not trial.busy, trial.limits.release)
            self.lane.warm.add(operation.request.name)
