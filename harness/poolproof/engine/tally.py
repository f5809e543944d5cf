"""The result of a run, as it builds up."""

from dataclasses import replace
from time import monotonic

from poolproof.engine.cases import Case
from poolproof.engine.causes import Cause, Causes
from poolproof.engine.station import Outcome
from poolproof.engine.survey import Survey
from poolproof.history.findings import Finding
from poolproof.history.result import CaseResult, Coverage, Progress, Result, StepCoverage

MOST_REFUTATIONS = 3  # of one cause; its other cases are then in doubt too


class Tally:
    def __init__(
        self,
        result: Result,
        causes: Causes,
        progress: Progress,
        fail_fast: bool = False,
        deadline: float = float("inf"),
    ) -> None:
        self.result, self.causes, self.progress = result, causes, progress
        self.total = 0
        self._fail_fast, self._deadline = fail_fast, deadline
        self._cases: dict[Case, CaseResult] = {}

    @property
    def failed_fast(self) -> bool:
        causes = self.causes.all.values()
        return self._fail_fast and any(cause.confirmed and cause.is_error for cause in causes)

    @property
    def out_of_time(self) -> bool:
        return monotonic() > self._deadline

    @property
    def enough(self) -> bool:
        return self.failed_fast or self.out_of_time

    def note(self, text: str) -> None:
        if text not in self.result.notes:
            self.result.notes.append(text)

    def expect(self, more: int) -> None:
        self.total += more
        self.progress.planned(self.total)

    def drop(self, case: Case, reason: str | None) -> None:
        self.enter(case, Outcome("skipped", reason))

    def enter(self, case: Case, outcome: Outcome) -> None:
        again = case in self._cases
        if outcome.verdict == "skipped" and not outcome.reason:  # it turned out not to apply
            if not (outcome.findings or again):
                self.expect(-1)
                return
            outcome = replace(outcome, verdict="pass")
        self._cases[case] = CaseResult(case.id, outcome.verdict, outcome.seconds, outcome.reason)
        self.sight(case, outcome.findings)
        if extras := outcome.extras:
            self.result.tables += extras.tables
            self.result.charts += extras.charts
            self.result.measures |= extras.measures
            for text in extras.notes:
                self.note(text)
        if not again:
            self.progress.finished(self._cases[case])

    def sight(self, case: Case, findings: list[Finding]) -> None:
        if findings and case not in self._cases:  # it seemed moot, until its work was audited
            self.expect(1)
            self.enter(case, Outcome())
        for finding in findings:
            cause, new = self.causes.add(case, finding) or (None, False)
            if cause and cause.is_error:
                self._cases[case].verdict = "fail"
                if new:
                    self.progress.found(cause.sightings[case])

    def to_confirm(self) -> tuple[Case, list[Cause]] | None:
        causes = [cause for cause in self.causes.all.values() if cause.to_confirm]
        if not causes:
            return None
        return causes[0].first, [cause for cause in causes if cause.first is causes[0].first]

    def confirm(self, case: Case, causes: list[Cause], findings: list[Finding]) -> list[Cause]:
        """Take in a second run of a case. Return the causes that it did not show again."""
        for finding in findings:
            key, weighed = self.causes.weigh(finding) or (None, finding)
            if (cause := self.causes.all.get(key)) and cause in causes:
                cause.confirmed.add(case)
                if len(weighed.cases) > 1 or not cause.sightings[case].timeline:
                    cause.sightings[case] = weighed
        return [cause for cause in causes if case not in cause.confirmed]

    def refute(self, case: Case, cause: Cause) -> None:
        cause.refuted += 1
        hopeless = cause.refuted >= MOST_REFUTATIONS and not cause.confirmed
        for doubted in list(cause.sightings) if hopeless else [case]:
            found = cause.sightings.pop(doubted)
            if found.severity == "error":
                self._doubt(doubted, f"{found.kind} did not come again on a fresh process", found)

    def close(self, survey: Survey, left: list[Case]) -> None:
        """Fill in the result. `left` are the cases that never ran."""
        reason = "--fail-fast" if self.failed_fast else "the run ended first"
        reason = "the time budget ran out" if self.out_of_time and not self.failed_fast else reason
        for case in left:
            self._cases.setdefault(case, CaseResult(case.id, "skipped", reason=reason))
        if left and not self.failed_fast:
            self.result.problems.append(f"{reason}, leaving out {len(left)} of the cases")
        for cause in self.causes.all.values():
            if cause.is_error and not cause.confirmed.intersection(cause.sightings):
                for case, found in list(cause.sightings.items()):
                    del cause.sightings[case]
                    self._doubt(case, f"{found.kind} was not confirmed: {reason}", found)
        result, cases = self.result, sorted(self._cases, key=lambda case: case.order)
        result.cases = [self._cases[case] for case in cases]
        result.findings += self.causes.findings()
        ran = [case for case in cases if self._cases[case].verdict != "skipped"]
        result.notes += self.causes.notices([case.id for case in ran])
        faulted = {
            (case.operation.name, case.step.name) for case in ran if case.operation and case.step
        }
        operations = [*survey.operations, *survey.recoveries]
        result.coverage = [
            Coverage(
                op.name,
                [StepCoverage(s.name, s.text, (op.name, s.name) in faulted) for s in op.steps],
            )
            for op in operations
        ]
        for operation in operations:
            tested = any(name == operation.name for name, _ in faulted)
            if not tested and survey.irregular.intersection(operation.steps):
                result.problems.append(f"no fault ever fired in {operation.name}")
        shapes = (getattr(shape, "text", shape) for shape in survey.background)
        result.background = sorted(str(text) for text in shapes if text)

    def _doubt(self, case: Case, reason: str, found: Finding) -> None:
        failing = any(case in c.sightings and c.is_error for c in self.causes.all.values())
        if not failing:
            self._cases[case].verdict = "inconclusive"
            self._cases[case].reason = "; ".join([reason, *found.evidence[:1]])
