"""A config as a test file, with a test for each case.

The selected cases are one run of the engine, made when the first of them is due. So they share a
stack, run on several lanes, and are confirmed and grouped just as by `poolproof run`.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pytest

from poolproof.engine.cases import NO_FAULT
from poolproof.engine.planning import Selection
from poolproof.engine.run import Run
from poolproof.engine.startup import BrokenByPooling
from poolproof.history.findings import Finding
from poolproof.history.result import CaseResult, Result
from poolproof.pytest_plugin import running, verdicts
from poolproof.report import digest
from poolproof.report.files import check_writable, write_reports
from poolproof.report.progress import Silent

FEW = 50


@dataclass(frozen=True)
class Picked(Selection):
    """The cases that pytest kept, looked up rather than matched. It notes all that are offered."""

    ids: frozenset[str] = frozenset()
    offered: set[str] = field(default_factory=set)

    def wants(self, case_id: str) -> bool:
        self.offered.add(case_id)
        return case_id in self.ids


class Judged:
    """A result, by case."""

    def __init__(self, result: Result, selected: list[str], planned: set[str]) -> None:
        self.last, self.problems = selected[-1], digest.problems(result)
        self.cases = {case.id: case for case in result.cases}
        for name in set(selected) - self.cases.keys():
            moot = name in planned and not result.problems
            reason = "; ".join(result.problems) or "the service no longer makes this step"
            self.cases[name] = (
                CaseResult(name, "skipped")
                if moot
                else CaseResult(name, "inconclusive", reason=reason)
            )
        # What belongs to no test is put on the last, so that pytest is red whenever the run is.
        self.findings: dict[str, list[Finding]] = defaultdict(list)
        for finding in digest.ranked(result):
            for name in set(selected).intersection(finding.cases) or [self.last]:
                self.findings[name].append(finding)

    def conclude(self, name: str) -> None:
        problems = self.problems if name == self.last else []
        verdicts.conclude(self.cases[name], self.findings[name], problems)


class ConfigFile(pytest.File):
    def collect(self) -> Iterator["CaseTest"]:
        ids = running.once(self.config, self.path, "plan", self._plan)
        if isinstance(ids, str):
            raise self.CollectError(ids)
        if not self.config.pluginmanager.is_registered(HOOKS):
            self.config.pluginmanager.register(HOOKS)
        return (CaseTest.from_parent(self, name=name) for name in ids)

    @cached_property
    def judged(self) -> Judged | str:
        return running.once(self.config, self.path, "result", self._execute)

    @property
    def _out(self) -> Path | None:
        """With several configs, each has a folder of its own in it."""
        if not (given := self.config.option.poolproof_out):
            return None
        out: Path = self.config.invocation_params.dir / given
        files = {item.parent for item in self.session.items if isinstance(item, CaseTest)}
        if len(files) == 1:
            return out
        return out / "-".join([*self.path.parent.parts[-1:], self.path.stem])

    def _run(self, selection: Selection) -> Run:
        options = running.options(self.config, selection)
        return Run(running.read(self.path), options, Silent(), set())

    def _plan(self) -> list[str]:
        run = self._run(Selection())
        try:
            return [case.id for case in running.wait_for(run.plan(), run.secrets)]
        except BrokenByPooling:
            return [f"baseline/-/-/{NO_FAULT}"]

    def _execute(self) -> Judged:
        ids = [item.name for item in self.session.items if item.parent is self]
        if out := self._out:
            check_writable(out)
        # Told the names of a few, the engine records the reconciler only if one of them needs it.
        picked = Picked(only=ids if len(ids) <= FEW else (), ids=frozenset(ids))
        result = running.execute(self._run(picked))
        if out:
            write_reports(result, out)
        return Judged(result, ids, picked.offered)


class CaseTest(pytest.Item):
    parent: ConfigFile

    def setup(self) -> None:
        if isinstance(self.parent.judged, str):
            pytest.fail(self.parent.judged, pytrace=False)

    def runtest(self) -> None:
        assert isinstance(self.parent.judged, Judged)
        self.parent.judged.conclude(self.name)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class Hooks:
    """Registered once a config is collected, so that other runs pay for no hook per test."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Outermost, so that the run is not charged to one test, or cut by one test's timeout."""
        if isinstance(item, CaseTest) and not item.config.getoption("setuponly", False):
            _ = item.parent.judged
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseTest) and report.when == "call":
            assert isinstance(item.parent.judged, Judged)
            report.duration = item.parent.judged.cases[item.name].seconds
            if report.skipped and isinstance(report.longrepr, tuple):
                report.longrepr = (str(item.path), 1, report.longrepr[2])
        return report


HOOKS = Hooks()
