"""A lane at work: runs one case after another, and keeps the lane fit for the next."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from poolproof.checks import judge
from poolproof.checks.books import audit, duplicated, unbalanced
from poolproof.checks.leaks import unexplained_failure
from poolproof.engine import aftermath
from poolproof.engine.books import Bookkeeper
from poolproof.engine.cases import NO_FAULT, Case, Clue
from poolproof.engine.describe import clues, describe, struck_a_stranger
from poolproof.engine.lane import Lane
from poolproof.engine.site import Site
from poolproof.engine.startup import Unwell, open_lane, start
from poolproof.engine.steps import Recording
from poolproof.engine.survey import Survey
from poolproof.engine.trial import Inconclusive, Irregular, Missed, Skipped, Trial
from poolproof.history.findings import Finding
from poolproof.history.guardrails import Log
from poolproof.history.history import History
from poolproof.history.looks import Books, Exit, Stall, Violations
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


@dataclass
class Unaudited:
    """A case that left work for the reconciler, which runs once for many such."""

    case: Case
    references: set[str]


class Station:
    def __init__(self, lane: Lane, survey: Survey) -> None:
        self.lane, self.survey = lane, survey
        self.books = Bookkeeper(lane)
        self.fit = True  # whether the process can take another case
        self.cases_run = 0
        self.linger = 0.0  # how long to wait after a case for a crash that comes late
        self.previous: Case | None = None
        self.unaudited: list[Unaudited] = []
        self.on_doze: Callable[[bool], None] = lambda _: None
        self._known: set[str] = set()  # references that earlier cases account for
        self._violations: dict[str, set[tuple[str, ...]]] = {}

    @classmethod
    async def open(
        cls, site: Site, survey: Survey, pool_size: int | None = None, linked: bool = False
    ) -> "Station":
        station = cls(await open_lane(site, pool_size, linked), survey)
        try:
            await station.rule_off()
        except BaseException:
            await station.close()
            raise
        return station

    async def close(self) -> None:
        await self.books.stop_reconcilers()
        await self.lane.close()

    async def rule_off(self) -> None:
        """What is in the database now is nobody's fault."""
        await self.books.rule_off()
        await self._new_violations()
        self._known.clear()

    async def revive(self) -> None:
        if self.lane.down or not self.fit:
            await start(self.lane)
            self.fit = True

    def trial(self, case: Case) -> Trial:
        trial = Trial(self.lane, self.survey, self.books, case)
        trial.on_doze = self.on_doze
        return trial

    async def run(self, case: Case, audit_now: bool = False) -> Outcome:
        began, outcome = monotonic(), Outcome()
        for _ in range(ATTEMPTS_BESIDE_POLLERS if self.survey.background else ATTEMPTS):
            try:
                outcome = await self._attempt(case, audit_now)
                break
            except (Missed, Unwell, Blocked) as error:
                self.fit &= isinstance(error, Missed)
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

    async def audit(self) -> tuple[dict[Case, list[Finding]], list[Case]]:
        """Reconcile the waiting work. Return findings by case, and cases that are only suspects."""
        waiting, self.unaudited = self.unaudited, []
        if not waiting:
            return {}, []
        await self.revive()
        self.lane.journal.turn_page()
        books = await self.books.reconcile(while_progressing=True)
        await self.books.stop_reconcilers()
        violations = await self._new_violations()
        await self.rule_off()
        wrong = unbalanced(books) | duplicated(books)
        guilty = {
            entry.case: [describe(found, entry.case) for found in audit(_only(books, mine))]
            for entry in waiting
            if (mine := entry.references & wrong)
        }
        unexplained = violations or wrong.difference(*(entry.references for entry in waiting))
        return guilty, [entry.case for entry in waiting if unexplained and entry.case not in guilty]

    async def _attempt(self, case: Case, audit_now: bool) -> Outcome:
        if self.fit and self.lane.down and self.lane.service:  # it died after its last case
            process, self.fit = self.lane.service.process, False
            found = judge(History(looks=[Exit(process.returncode)]))
            return Outcome(findings=[describe(finding, case) for finding in found])
        await self.revive()
        if case.operation and case.fault != NO_FAULT:
            await self._warm_up(case.operation)
        trial, outcome = self.trial(case), Outcome()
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
        await self._look_at_data(trial, audit_now)
        trial.look(Log([*log, *trial.reconciler_log], self.lane.site.stack.postgres.password))
        if struck_a_stranger(trial):
            raise Missed("the fault kept hitting background work instead of the request")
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

    async def _look_at_data(self, trial: Trial, audit_now: bool) -> None:
        history, keeper = trial.history, self.books
        wrote = history.calls or trial.reconciling or any(s.fate for s in history.statements)
        if not (wrote or audit_now or trial.stopped):
            return
        violated = await self._new_violations(remember=False)
        if keeper.needed:
            if audit_now or not keeper.recovery.command:
                await keeper.advance()  # `stuck` may see only work whose lease is over
            books = await keeper.read()
            # Recovery inside the service would meet the next case's faults, so it cannot wait.
            urgent = audit_now or violated or trial.reconciling or not keeper.recovery.command
            if urgent and (unbalanced(books) or trial.reconciling):
                if books.stuck - self._known:
                    trial.look(books)
                books = await self._reconcile(trial)
            books = _only(books, _references(books) - self._known)
            trial.look(books)
            self._known |= _references(books)
            if unbalanced(books) and not books.final:
                self.unaudited.append(Unaudited(trial.case, _references(books)))
            elif not self.unaudited and (books.final or len(self._known) > 50):
                await keeper.rule_off()
                self._known.clear()
        if violated or trial.reconciling or audit_now:
            history.looks += await self._new_violations()

    async def _reconcile(self, trial: Trial) -> Books:
        keeper = self.books
        if not self.fit and not keeper.recovery.command:
            self.lane.journal.turn_page()  # the restart is no part of the case
            await self.revive()
        books = await keeper.reconcile(while_progressing=bool(self.unaudited))
        if crashed := keeper.crashed:
            trial.look(Exit(crashed.returncode, "reconciler"))
            trial.reconciler_log, books.final = crashed.log(), False
        elif keeper.reconcilers:
            await aftermath.transactions_end(trial, self.lane.taps["reconciler"])
            trial.reconciler_log = keeper.reconcilers[0].log()
        await keeper.stop_reconcilers()
        return books

    async def _new_violations(self, remember: bool = True) -> list[Violations]:
        found = []
        for number, invariant in enumerate(self.lane.config.invariants, 1):
            rows = set(await self.lane.observer.rows(f"invariant[{number}].sql", invariant.sql))
            if new := rows - self._violations.get(invariant.sql, set()):
                found.append(Violations(invariant.name, len(new)))
            if remember:
                self._violations[invariant.sql] = rows
        return found


def _references(books: Books) -> set[str]:
    return books.stuck.union(*books.effects.values(), *books.settled.values())


def _only(books: Books, references: set[str]) -> Books:
    return Books(
        books.stuck & references,
        {
            name: {reference: n for reference, n in counts.items() if reference in references}
            for name, counts in books.effects.items()
        },
        {name: settled & references for name, settled in books.settled.items()},
        books.at_least_once,
        books.waited,
        books.final,
    )
