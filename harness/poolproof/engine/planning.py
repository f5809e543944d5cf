"""From scenario scripts to the cases of this run."""

import importlib.util
import sys
import traceback
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from poolproof.config.settings import Config
from poolproof.engine.cases import NO_FAULT, WAITING, Case, Need, Plan
from poolproof.errors import SetupError

# The likeliest faults come first.
BUILT_IN = [
    "baseline",
    "providers",
    "exceptions",
    "connections",
    "cancellation",
    "saturation",
    "kills",
    "recovery",
    "guardrails",
    "load",
]
_PACKAGE = Path(__file__).parent.parent
# In a wheel the scripts are inside the package; in a checkout they are at its top.
BUILT_IN_FOLDER = next(
    (folder for folder in [_PACKAGE / "scenarios"] if folder.is_dir()),
    _PACKAGE.parents[1] / "scenarios",
)
COSTLY = ("kills", "load")  # each case pays for a start
MAX_CASES = 200_000


@dataclass
class Script:
    path: Path
    cases: Callable[[Plan], Iterable[Case]]


@dataclass(frozen=True)
class Selection:
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    shard: tuple[int, int] | None = None  # counted from 1

    def wants(self, case_id: str) -> bool:
        return (not self.only or matches(case_id, self.only)) and not matches(case_id, self.skip)

    def in_shard(self, case: Case) -> bool:
        """Cases that depend on one another stay together."""
        while parents := [need.case for need in case.needs if need.clue != "whole"]:
            case = parents[0]
        return not self.shard or zlib.crc32(case.id.encode()) % self.shard[1] == self.shard[0] - 1


def matches(case_id: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(case_id, glob) for glob in globs)


def blame(script: Path, error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(script)]
    line = f":{frames[-1].lineno}" if frames else ""
    return f"{script}{line}: {type(error).__name__}: {error}"


def load_scripts(config: Config) -> list[Script]:
    paths = [BUILT_IN_FOLDER / f"{name}.py" for name in BUILT_IN]
    paths += [path for pattern in config.scenarios for path in config.scripts(pattern)]
    return [_load(path) for path in dict.fromkeys(paths) if not path.name.startswith("_")]


def _load(path: Path) -> Script:
    spec = importlib.util.spec_from_file_location(f"poolproof_scenario_{path.stem}", path)
    if not (spec and spec.loader):
        raise SetupError(f"{path}: a scenario must be a .py file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise SetupError(blame(path, error)) from None
    if not callable(getattr(module, "cases", None)):
        raise SetupError(f"{path}: a scenario needs a function `cases(plan)`")
    return Script(path, module.cases)


def make_cases(scripts: Sequence[Script], plan: Plan, links_missing: str | None) -> list[Case]:
    cases: dict[str, Case] = {}
    plan.links_missing = links_missing
    for script in scripts:
        try:
            made = list(script.cases(plan))
            for case in made:
                case.scenario = case.scenario or script.path.stem
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(blame(script.path, error)) from None
        for case in made:
            if cases.setdefault(case.id, case) is not case:
                raise SetupError(f"{script.path}: there are two cases called {case.id}")
    if len(cases) > MAX_CASES:
        raise SetupError(f"{len(cases)} cases. The limit is {MAX_CASES}: split the config.")
    turns: Counter[str] = Counter()
    for order, case in enumerate(cases.values()):
        case.order = order
        # Scenarios take turns, so that each one's likeliest faults come early.
        turns[case.scenario] += 1
        case.turn = order + MAX_CASES if case.scenario in COSTLY else turns[case.scenario]
        case.turn += 2 * MAX_CASES * case.reconciles  # together, so that one audit serves them all
        case.skip = case.skip or (links_missing if case.linked else None)
        if case.pace in WAITING and not (case.operation and case.operation.does_damage):
            continue  # the run is as long as these, so they wait for nothing
        # An operation that damages the pool by itself would fail every case, and tell us nothing.
        for name in dict.fromkeys(["-", case.operation.request.name if case.operation else "-"]):
            baseline = cases.get(f"baseline/{name}/-/{NO_FAULT}")
            if baseline and case.scenario != "baseline":
                who = "the bystander" if name == "-" else name
                case.needs = [
                    *case.needs,
                    Need(baseline, "whole", f"{who} does damage with no fault"),
                ]
    return list(cases.values())
