"""A config as a test file, with a test for each case.

The selected cases are one run of the engine, made when the first of them is due. So they share a
stack, run on several lanes, and are confirmed and grouped just as by `poolproof run`.
"""

import asyncio
from collections import defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pytest

from poolproof.engine.cases import Case
from poolproof.engine.planning import Selection
from poolproof.engine.run import Run
from poolproof.errors import HarnessError, SetupError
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
    _waiting: running.Execution | None = None  # it has planned, and waits for pytest's selection

    def collect(self) -> Iterator[CaseTest]:
        plugins = self.config.pluginmanager
        if not plugins.has_plugin(Hooks.NAME):
            plugins.register(Hooks(), Hooks.NAME)
        cast(Hooks, plugins.get_plugin(Hooks.NAME)).turn_to(self)
        ids = running.once(self.config, self.path, "plan", self._plan)
        if isinstance(ids, str):
            raise self.CollectError(ids)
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

    def let_go(self) -> None:
        """Stop the service that was started for collecting. The cases will start another."""
        if self._waiting:
            self._waiting.stop()
            self._waiting = None

    def _plan(self) -> list[str]:
        plan: Future[list[str]] = Future()
        self._choice: Future[Selection] = Future()

        async def choose(cases: list[Case]) -> Selection:
            plan.set_result([case.id for case in cases])
            return await asyncio.wrap_future(self._choice)

        self._waiting = execution = running.Execution(self._run(Selection()), choose)
        self.config.add_cleanup(self.let_go)
        either: list[Future[Any]] = [plan, execution.ended]
        wait(either, return_when=FIRST_COMPLETED)
        if not plan.done():
            self._waiting, result = None, execution.result()
            if not result.findings:
                raise HarnessError("; ".join(result.problems))
            return [case.id for case in result.cases]  # a finding that keeps it from starting
        if hasattr(self.config, "workerinput"):  # any worker may be the one to run them
            self.let_go()
        if not plan.result():
            raise SetupError("Every case is skipped, so there is nothing to run.")
        return plan.result()

    def _execute(self) -> Judged:
        ids = [item.name for item in self.session.items if item.parent is self]
        if out := self._out:
            check_writable(out)
        # Told the names of a few, the engine records the reconciler only if one of them needs it.
        picked = Picked(only=ids if len(ids) <= FEW else (), ids=frozenset(ids))
        if self._waiting:
            self._choice.set_result(picked)
        result = (self._waiting or running.Execution(self._run(picked))).result()
        self._waiting = None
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

    NAME = "poolproof-cases"
    _latest: ConfigFile | None = None

    def turn_to(self, node: object) -> None:
        """A service waits only if its cases come next: it may share a port, or age while idle."""
        if self._latest and node is not self._latest:
            self._latest.let_go()
        self._latest = node if isinstance(node, ConfigFile) else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Outermost, so that the run is not charged to one test, or cut by one test's timeout."""
        self.turn_to(item.parent)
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
