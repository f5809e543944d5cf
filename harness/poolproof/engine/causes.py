"""Each cause once: grouping the cases that share it, and applying the user's policy to it."""

import shlex
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from poolproof.config.settings import Accept, Config
from poolproof.engine.cases import Case
from poolproof.engine.planning import matches
from poolproof.history.findings import KINDS, Finding

# These belong to the pool or the process, whichever operation happened to show them.
SERVICE_WIDE = {
    "unbounded-wait",
    "unclean-shutdown",
    "blocked-worker",
    "guardrail",
    "error-contract",
}
BY_SUMMARY = {"guardrail", "error-contract", "broken-invariant"}
# Like errors, these must come again on a fresh process: a slow machine can cause them.
FICKLE_WARNINGS = {"unclean-shutdown"}


@dataclass
class Cause:
    sightings: dict[Case, Finding] = field(default_factory=dict)
    confirmed: set[Case] = field(default_factory=set)
    confirming: set[Case] = field(default_factory=set)
    refuted: int = 0

    @property
    def first(self) -> Case:
        return min(self.sightings, key=lambda case: case.order)

    @property
    def _sample(self) -> Finding | None:
        """Any sighting, since all have the same kind and severity."""
        return next(iter(self.sightings.values()), None)

    @property
    def is_error(self) -> bool:
        return bool(self._sample and self._sample.severity == "error")

    @property
    def needs_proof(self) -> bool:
        return self.is_error or bool(self._sample and self._sample.kind in FICKLE_WARNINGS)

    @property
    def to_confirm(self) -> Case | None:
        """Always the first in the plan's order, so that every run names the same case."""
        if self.needs_proof and self.first not in self.confirmed | self.confirming:
            return self.first
        return None


class Causes:
    def __init__(self, config: Config, fail_on_warning: bool, replay: list[str]) -> None:
        self.all: dict[Hashable, Cause] = {}
        self._config, self._fail_on_warning, self._replay = config, fail_on_warning, replay
        self._used: set[int] = set()

    def weigh(self, finding: Finding) -> tuple[Hashable, Finding] | None:
        """The finding's cause, and the finding at the user's severity. None if it is turned off."""
        kind, case_id = finding.kind, finding.cases[0]
        severity = self._config.severity.get(kind, finding.severity)
        if severity == "off":
            return None
        weighed = replace(finding, severity="error" if self._fail_on_warning else severity)
        for number, entry in enumerate(self._config.accept):
            if entry.kind == kind and matches(case_id, entry.cases) and not _expired(entry):
                weighed.severity, weighed.accepted = "warning", entry.reason
                self._used.add(number)
                break
        key = (
            kind,
            finding.severity,
            weighed.accepted,
            None if kind in SERVICE_WIDE else finding.operation,
            finding.summary if kind in BY_SUMMARY else None,
        )
        return key, weighed

    def add(self, case: Case, finding: Finding) -> tuple[Cause, bool] | None:
        """The cause, and whether it is new."""
        if not (weighed := self.weigh(finding)):
            return None
        key, new = weighed[0], weighed[0] not in self.all
        cause = self.all.setdefault(key, Cause())
        cause.sightings[case] = weighed[1]
        return cause, new

    def findings(self) -> list[Finding]:
        found = []
        for cause in self.all.values():
            proven = cause.confirmed.intersection(cause.sightings)
            if cause.sightings and (proven or not cause.needs_proof):
                first = min(proven or cause.sightings, key=lambda case: case.order)
                others = sorted(cause.sightings.keys() - {first}, key=lambda case: case.order)
                finding = cause.sightings[first]
                only = [word for case_id in finding.cases[::-1] for word in ("--only", case_id)]
                cases = list(dict.fromkeys([first.id, *(case.id for case in others)]))
                replay = shlex.join([*self._replay, *only])
                found.append((first.order, replace(finding, cases=cases, replay=replay)))
        kinds = list(KINDS)
        found.sort(key=lambda f: (f[1].severity, f[0], kinds.index(f[1].kind), f[1].summary))
        return [finding for _, finding in found]

    def notices(self, ran: list[str]) -> Iterator[str]:
        for number, entry in enumerate(self._config.accept):
            name = f"[[accept]] for {entry.kind} in {', '.join(entry.cases)}"
            if _expired(entry):
                yield f"{name} expired on {entry.until}"
            elif number not in self._used and any(matches(case, entry.cases) for case in ran):
                yield f"{name} no longer matches a finding, and can be removed"


def _expired(entry: Accept) -> bool:
    return bool(entry.until and entry.until < date.today())
