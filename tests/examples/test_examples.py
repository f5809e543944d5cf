"""Every example is correct by default, and every mistake in its bugs.toml is caught."""

import shlex
import tomllib

import pytest

from support.needs import needs, needs_toxiproxy
from support.runs import ROOT, run

TOOLCHAINS = {
    "checkout": [],
    "fastapi": [],
    "go": ["make", "go"],
    "node": ["make", "node", "npm"],
    "spring": ["make", "java", "mvn"],
}
SCENARIOS = {
    "baseline", "exceptions", "connections", "cancellation", "providers", "kills", "saturation",
    "guardrails", "load",
}  # fmt: skip
FEW_RESTARTS = [
    "baseline/*", "exceptions/*", "connections/*/reset", "connections/*/terminated",
    "connections/*/lost-reply", "*/hang-up", "providers/*/slow", "providers/*/500-before-effect",
    "*/waiter", "*/burst", "saturation/-/-/exhausted", "kills/order/commit/sigkill",
]  # fmt: skip


def example(name, *more):
    return pytest.param(name, *more, marks=needs(*TOOLCHAINS[name]), id="-".join([name, *more[:1]]))


def bugs():
    for file in sorted(ROOT.glob("examples/*/bugs.toml")):
        for bug, entry in tomllib.loads(file.read_text()).items():
            yield example(file.parent.name, bug, entry["kind"], entry["only"])


@needs_toxiproxy
def test_checkout_passes_every_scenario(build, tmp_path):
    ran = run(build("checkout"), tmp_path, BUG="")
    ran.assert_passed()
    assert {case.partition("/")[0] for case in ran.cases("pass")} >= SCENARIOS
    assert len(ran.cases("pass")) >= 150
    assert ran.report["findings"] == [], ran.output


@pytest.mark.parametrize("name", [example("node"), example("go")])
def test_a_whole_run_passes(build, tmp_path, name):
    ran = run(build(name), tmp_path, BUG="")
    ran.assert_passed()
    assert len(ran.cases("pass")) > 100


@pytest.mark.parametrize("name", [example("fastapi"), example("spring")])
def test_a_slow_starter_passes(build, tmp_path, name):
    ran = run(build(name), tmp_path, "--jobs", "2", only=FEW_RESTARTS, BUG="")
    ran.assert_passed()
    assert len(ran.cases("pass")) > 50


@pytest.mark.parametrize(("name", "bug", "kind", "only"), list(bugs()))
def test_the_mistake_is_found(build, tmp_path, name, bug, kind, only):
    config = build(name)
    ran = run(config, tmp_path / "first", only=[only], BUG=bug)
    assert ran.code == 1, ran.output
    assert kind in ran.kinds(), ran.output
    found = ran.finding(kind)
    assert found["cases"] == [only]
    _, operation, step, _ = only.split("/")
    assert (found["operation"] or "-", found["step"] or "-") == (operation, step)
    if step != "-":  # it is named after its statement or call
        assert all(word in found["statement"].lower() for word in step.split("-"))
    if name == "checkout":
        assert found["replay"] in ran.output
        program, verb, path, *arguments = shlex.split(found["replay"])
        assert (program, verb) == ("poolproof", "run")
        again = run(path, tmp_path / "again", *arguments, BUG=bug)
        assert (again.code, again.finding(kind)["cases"]) == (1, found["cases"]), again.output
