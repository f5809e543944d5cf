"""Running pytest as a user of the plugin does, in a process and a folder of its own."""

import subprocess
import sys
from dataclasses import dataclass
from xml.etree import ElementTree

from support.runs import environment

OUTCOMES = {"failure": "failed", "error": "error", "skipped": "skipped"}


@dataclass
class Tested:
    __test__ = False
    code: int
    output: str
    outcomes: dict[str, str]
    texts: dict[str, str]
    seconds: dict[str, float]


def run_pytest(folder, *arguments, **env):
    junit = folder / "junit.xml"
    junit.unlink(missing_ok=True)
    env = {k: v for k, v in environment(**env).items() if not k.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", f"--junitxml={junit}", *arguments],
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=400,
    )
    tested = Tested(done.returncode, done.stdout, {}, {}, {})
    for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
        name, told = case.get("name"), [child for child in case if child.tag in OUTCOMES]
        tested.outcomes[name] = OUTCOMES[told[0].tag] if told else "passed"
        tested.texts[name] = "\n".join(child.text or "" for child in told)
        tested.seconds[name] = float(case.get("time"))
    return tested
