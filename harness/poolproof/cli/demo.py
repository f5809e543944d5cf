"""poolproof demo: each classic mistake of the checkout example is caught, and its fix passes."""

import argparse
import asyncio
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from poolproof.cli import options
from poolproof.config.reading import read_config, read_toml
from poolproof.config.settings import Config
from poolproof.durations import format_duration
from poolproof.engine.planning import BUILT_IN_FOLDER, Selection, matches
from poolproof.engine.run import Options, Run
from poolproof.engine.site import CORES
from poolproof.history.result import EXIT_CODES, Result, Verdict
from poolproof.report.files import check_writable, write_reports
from poolproof.report.progress import Silent
from poolproof.report.redact import redact
from poolproof.report.terminal import print_result, print_verdict
from poolproof.report.text import console_lines, plural

EXAMPLE = BUILT_IN_FOLDER.parent / "examples" / "checkout"
FIXED = "fixed"
# These wait out a limit, twice, so they start first.
SLOW_KINDS = ("unbounded-wait", "orphaned-effect")


@dataclass
class Mistake:
    name: str
    kind: str
    about: str
    only: str


def mistakes() -> list[Mistake]:
    return [
        Mistake(name, table["kind"], table["about"], table["only"])
        for name, table in read_toml(EXAMPLE / "bugs.toml").items()
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = [mistake.name for mistake in mistakes()]
    parser.add_argument(
        "name", nargs="?", choices=names, metavar="NAME", help=f"only one of: {', '.join(names)}"
    )
    parser.add_argument("--backend", choices=["auto", "docker", "local"], default="auto")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep each run's reports there")


def main(args: argparse.Namespace) -> int:
    chosen = [mistake for mistake in mistakes() if args.name in (None, mistake.name)]
    if args.out:
        check_writable(args.out)
    _say(
        f"A checkout service on a pool of one connection, with {plural(len(chosen), 'mistake')} "
        f"swapped in, one at a time.\nThe code is in {EXAMPLE / 'shop'}; see mistakes.py."
    )
    began, demo = monotonic(), Demo(args)
    verdicts = options.run_until_signalled(demo.show(chosen), demo.secrets)
    verdict: Verdict = min(verdicts, key=["fail", "inconclusive", "pass"].index)
    _say(f"\nThe reports are in {args.out}." if args.out else "")
    print_verdict(
        verdict,
        f"{verdicts.count('pass')} of {plural(len(chosen), 'mistake')} caught, with the fix "
        f"passing, in {format_duration(monotonic() - began)}. For your own service: poolproof init",
    )
    return EXIT_CODES[verdict]


class Demo:
    """The runs mostly wait, so several go at once. They are shown in order."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.secrets: set[str] = set()
        self._backend, self._out = args.backend, args.out
        self._room = asyncio.Semaphore(2 * CORES)

    async def show(self, chosen: list[Mistake]) -> list[Verdict]:
        slow = [mistake for mistake in chosen[1:] if mistake.kind in SLOW_KINDS]
        wanted = {FIXED: [mistake.only for mistake in chosen]}
        wanted |= {mistake.name: [mistake.only] for mistake in [chosen[0], *slow, *chosen]}
        runs = {name: asyncio.create_task(self._run(name, only)) for name, only in wanted.items()}
        try:
            verdicts = []
            for number, mistake in enumerate(chosen, 1):
                _say(f"\n== {number}/{len(chosen)} {mistake.name}: {mistake.about}")
                broken = await runs[mistake.name]
                print_result(replace(broken, coverage=[], background=[], stack=""))
                verdicts.append(judge(mistake, broken, await runs[FIXED]))
            return verdicts
        finally:
            for task in runs.values():
                task.cancel()
            await asyncio.gather(*runs.values(), return_exceptions=True)

    async def _run(self, name: str, only: list[str]) -> Result:
        config = variant("" if name == FIXED else name)
        chosen = Options(Selection(only), self._backend, jobs=min(len(only), 2))
        run = Run(config, chosen, Silent(), self.secrets)
        async with self._room:
            await run.execute()
        result = redact(run.result, self.secrets)
        for finding in result.findings:
            finding.replay = "poolproof demo" + f" {name}" * (name != FIXED)
        if self._out:
            await asyncio.to_thread(write_reports, result, self._out / name)
        return result


def variant(bug: str) -> Config:
    """The example's config, on this interpreter whatever PATH says, and writing no bytecode."""
    config = read_config(EXAMPLE / "poolproof.toml")
    assert config.recovery and config.recovery.command
    python = [sys.executable, "-B"]
    service = {
        "command": [*python, *config.service.command[1:]],
        "env": config.service.env | {"BUG": bug},
    }
    recovery = {"command": [*python, *config.recovery.command[1:]]}
    return config.model_copy(
        update={
            "service": config.service.model_copy(update=service),
            "recovery": config.recovery.model_copy(update=recovery),
        }
    )


def judge(mistake: Mistake, broken: Result, fixed: Result) -> Verdict:
    """Show how the fixed code did on the mistake's cases. A pass needs both halves."""
    cases = [case for case in fixed.cases if matches(case.id, [mistake.only])]
    findings = [f for f in fixed.findings if any(matches(c, [mistake.only]) for c in f.cases)]
    same = Result(cases=cases, findings=findings, problems=fixed.problems, seconds=fixed.seconds)
    if same.verdict == "pass":
        print_verdict("pass", f"the fixed code, on {', '.join(case.id for case in cases)}")
    else:
        _say("\nThe fixed code should have passed:")
        print_result(same)
    if any(f.kind == mistake.kind and f.severity == "error" for f in broken.findings):
        return same.verdict
    _say(f"The mistake was not caught: it should have been found as {mistake.kind}.")
    return "inconclusive" if broken.verdict == "inconclusive" else "fail"


def _say(text: str) -> None:
    print(*console_lines(text), sep="\n", flush=True)
