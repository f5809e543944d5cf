"""A test function as the experiment of one case."""

import asyncio
import inspect
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from poolproof.api import Case, Inconclusive, Missed, Plan, Recording, Skipped, Step, Trial
from poolproof.config.base import suggest
from poolproof.engine.planning import Script, Selection
from poolproof.engine.run import Run
from poolproof.engine.startup import Unwell
from poolproof.errors import HarnessError, SetupError
from poolproof.history.result import CaseResult, Result
from poolproof.pytest_plugin import default_config, running, verdicts
from poolproof.pytest_plugin.blocking import run_blocking
from poolproof.report.progress import Silent

SCENARIO = "pytest"
_FOR_THE_ENGINE = (Missed, Skipped, Inconclusive, Unwell, HarnessError, asyncio.CancelledError)


class Experiment:
    def __init__(self, test: pytest.Function, operation: str | None, step: str | None) -> None:
        self.error: BaseException | None = None  # what the test's own code raised
        self._test, self._target = test, f"{operation or '-'}/{step or '-'}"
        self._fault = re.sub(r"\W+", "-", test.name).strip("-")
        self.id = f"{SCENARIO}/{self._target}/{self._fault}"
        self._targets: dict[str, Step | Recording | None] = {}
        # Not test.obj, which an asyncio plugin may have wrapped for a loop of its own.
        self._function = getattr(test.instance or test.module, test.originalname)

    def run(self, path: Path) -> Result:
        config, pytest_config = running.read(path), self._test.config
        options = running.options(pytest_config, Selection(only=[self.id]))
        run = Run(config, options, Silent(), set(), [Script(self._test.path, self._cases)])
        try:
            # A service that limits its copies must not be started by several workers at once.
            with running.turn(pytest_config, path) if config.service.jobs else nullcontext():
                return running.Execution(run).result()
        except SetupError:
            if self._targets and self._target not in self._targets:
                hint = suggest(self._target, self._targets)
                raise SetupError(f"there is no operation/step {self._target}; {hint}") from None
            raise

    def _cases(self, plan: Plan) -> Iterator[Case]:
        self._targets["-/-"] = None
        for operation in [*plan.operations, *plan.recoveries]:
            self._targets[f"{operation.name}/-"] = operation
            self._targets |= {f"{operation.name}/{step.name}": step for step in operation.steps}
        if self._target in self._targets:
            yield Case(self._targets[self._target], self._fault, self._call, scenario=SCENARIO)

    async def _call(self, trial: Trial) -> None:
        __tracebackhide__ = True
        test = self._test
        fixtures = {name: test.funcargs[name] for name in test._fixtureinfo.argnames}
        try:
            if inspect.iscoroutinefunction(self._function):
                await self._function(**fixtures | {"trial": trial})
            else:
                await run_blocking(self._function, fixtures, trial)
        except _FOR_THE_ENGINE:
            raise
        except BaseException as error:  # pytest.fail and pytest.skip raise no Exception
            self.error = self.error or error
            raise Inconclusive("the test raised an exception") from None


def run_experiment(
    test: pytest.Function,
    /,
    operation: str | None = None,
    step: str | None = None,
    config: str | Path | None = None,
) -> None:
    __tracebackhide__ = True
    if "trial" not in test._fixtureinfo.argnames:
        pytest.fail("a test marked `poolproof` must take the `trial` fixture", pytrace=False)
    experiment = Experiment(test, operation, step)
    path = Path(os.path.abspath(test.path.parent / config)) if config else None
    try:
        result = experiment.run(path or default_config(test.config))
    except (SetupError, HarnessError) as error:
        raise pytest.fail.Exception(f"poolproof: {error}", pytrace=False) from None
    file = os.path.relpath(test.path, test.config.invocation_params.dir)
    replay = shlex.join(["pytest", f"{file}::{test.nodeid.partition('::')[2]}"])
    findings = [replace(finding, replay=replay) for finding in result.findings]
    case = result.cases[0] if result.cases else CaseResult(experiment.id, "skipped")
    if error_of_the_test := experiment.error:
        if not (seen := verdicts.complaints(replace(case, verdict="pass"), findings, [])):
            raise error_of_the_test
        if isinstance(error_of_the_test, Exception | pytest.fail.Exception):
            test.add_report_section("call", "poolproof", seen)
            raise error_of_the_test
    verdicts.conclude(case, findings, result.problems)
