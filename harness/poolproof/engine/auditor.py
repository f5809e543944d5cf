"""Is a lane's data still right after each case: the invariants, and the books?"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import monotonic

from poolproof.checks.books import audit, duplicated, unbalanced
from poolproof.engine import aftermath
from poolproof.engine.books import POLL_SECONDS, Bookkeeper
from poolproof.engine.cases import Case
from poolproof.engine.describe import describe
from poolproof.engine.lane import Lane
from poolproof.engine.trial import Trial
from poolproof.history.findings import Finding
from poolproof.history.looks import Books, Exit, Violations

RULE_OFF_EVERY = 50  # references


@dataclass
class Unaudited:
    """A case that left work for the reconciler, which runs once for many such."""

    case: Case
    references: set[str]


class Auditor:
    def __init__(self, lane: Lane, revive: Callable[[], Awaitable[None]]) -> None:
        self.books = Bookkeeper(lane)
        self.unaudited: list[Unaudited] = []
        self._lane, self._revive = lane, revive
        self._known: set[str] = set()  # references that earlier cases account for
        self._violations: dict[str, set[tuple[str, ...]]] = {}

    async def rule_off(self) -> list[Violations]:
        """What is in the database now is no later case's fault. Return the new violations."""
        await self.books.rule_off()
        self._known.clear()
        return await self._new_violations()

    async def audit(self) -> tuple[dict[Case, list[Finding]], list[Case]]:
        """Reconcile the waiting work. Return findings by case, and cases that are only suspects."""
        waiting, self.unaudited = self.unaudited, []
        if not waiting:
            return {}, []
        await self._revive()
        self._lane.journal.turn_page()
        books = await self.books.reconcile(while_progressing=True)
        await self.books.stop_reconcilers()
        violations = await self.rule_off()
        wrong = unbalanced(books) | duplicated(books)
        guilty = {
            entry.case: [describe(found, entry.case) for found in audit(_only(books, mine))]
            for entry in waiting
            if (mine := entry.references & wrong)
        }
        unexplained = violations or wrong.difference(*(entry.references for entry in waiting))
        return guilty, [entry.case for entry in waiting if unexplained and entry.case not in guilty]

    async def look_at_data(self, trial: Trial, audit_now: bool) -> None:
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
            elif not self.unaudited and (books.final or len(self._known) > RULE_OFF_EVERY):
                await keeper.rule_off()
                self._known.clear()
        deadline = monotonic() + trial.limits.release  # work after the reply may still mend it
        while violated and monotonic() < deadline and await self._new_violations(remember=False):
            await trial.until(bool, POLL_SECONDS)
        if violated or trial.reconciling or audit_now:
            history.looks += await self._new_violations()

    async def _reconcile(self, trial: Trial) -> Books:
        keeper = self.books
        if not keeper.recovery.command:
            self._lane.journal.turn_page()  # a restart is no part of the case
            await self._revive()
        books = await keeper.reconcile(while_progressing=bool(self.unaudited))
        if crashed := keeper.crashed:
            trial.look(Exit(crashed.returncode, "reconciler"))
            trial.reconciler_log, books.final = crashed.log(), False
        elif keeper.reconcilers:
            await aftermath.transactions_end(trial, self._lane.taps["reconciler"])
            trial.reconciler_log = keeper.reconcilers[0].log()
        await keeper.stop_reconcilers()
        return books

    async def _new_violations(self, remember: bool = True) -> list[Violations]:
        found = []
        for number, invariant in enumerate(self._lane.config.invariants, 1):
            rows = set(await self._lane.observer.rows(f"invariant[{number}].sql", invariant.sql))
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
