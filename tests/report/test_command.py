import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from poolproof.cli import main
from poolproof.history.findings import finding
from poolproof.report.compare import compare
from poolproof.report.files import read_result, write_reports
from report.results import HOLDING, LEAKING, failing, measured, passing
from support.needs import needs

WORKFLOWS = Path(__file__).parents[2] / "docs" / "workflows"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


def saved(name, result):
    write_reports(result, Path(name))
    return name


def shard(result, number, total):
    cases = result.cases[number - 1 :: total]
    ids = {case.id for case in cases}
    findings = [
        replace(
            found,
            cases=[id for id in found.cases if id in ids],
            summary=found.summary.replace("1.0 s", f"{number}00 ms"),
        )
        for found in result.findings
        if not found.cases or ids & set(found.cases)
    ]
    part = replace(result, shard=f"{number}/{total}", cases=cases, findings=findings)
    return saved(f"{number}-of-{total}", part)


def changes(result, earlier):
    return [(row["change"], row["what"]) for row in compare(result, earlier).measures["changes"]]


def test_a_saved_run_is_shown_again_with_its_exit_code(capsys):
    saved("reports", failing())
    assert main(["report"]) == 1
    assert "leaked-transaction in pay" in capsys.readouterr().out
    assert main(["report", saved("ok", measured()), "--out", "again"]) == 0
    assert Path("again/report.html").read_bytes() == Path("ok/report.html").read_bytes()


def test_shards_merge_into_the_whole():
    whole = failing()
    assert main(["report", *(shard(whole, n, 3) for n in (3, 1, 2)), "--out", "all"]) == 1
    merged = read_result(Path("all"))
    assert sorted(map(repr, merged.cases)) == sorted(map(repr, whole.cases))
    assert sorted((found.kind, sorted(found.cases)) for found in merged.findings) == [
        ("guardrail", []),
        ("held-across-call", [HOLDING]),
        ("leaked-transaction", LEAKING),
    ]
    assert (merged.coverage, merged.problems, merged.shard) == (whole.coverage, [], None)


def test_a_missing_shard_is_no_pass(capsys):
    one, two, three = (shard(passing(), n, 3) for n in (1, 2, 3))
    assert main(["report", one, two, three]) == 0
    assert main(["report", one, three]) == 3
    assert "no report was given for shard 2/3" in capsys.readouterr().out
    assert main(["report", one]) == 3


def test_what_does_not_belong_together_is_refused(capsys):
    one, two = shard(passing(), 1, 2), shard(passing(), 2, 2)
    whole = saved("whole", passing())
    for arguments, cause in [
        ([one, two, one], "shard 1/2 is given twice"),
        ([one, shard(passing(), 2, 3)], "not parts of one run"),
        ([one, whole], "whole is not a shard"),
        ([one, two, "--out", two], "would overwrite"),
        ([one, two, "--against", whole, "--out", whole], "would overwrite"),
        ([whole, "--against", saved("load", measured())], "cannot be compared"),
        (["nowhere"], "cannot read nowhere"),
    ]:
        assert main(["report", *arguments]) == 2
        assert cause in capsys.readouterr().err


def test_new_fixed_and_remaining_findings():
    earlier, later = failing(), failing()
    del earlier.findings[2], later.findings[0]
    later.findings[0].summary = "worded otherwise"
    later.findings.append(finding("guardrail", "lock_timeout is not set"))
    assert changes(later, earlier) == [
        ("new", "held-across-call in pay"),
        ("new", "guardrail"),
        ("fixed", "guardrail"),
        ("remains", "leaked-transaction in pay"),
    ]


@pytest.mark.parametrize("verdict", ["pass", "skipped", "inconclusive", None])
def test_a_finding_is_fixed_only_if_all_its_cases_pass(verdict):
    later = passing()
    others = [case for case in later.cases if case.id != LEAKING[1]]
    later.cases = others + ([replace(others[0], id=LEAKING[1], verdict=verdict)] if verdict else [])
    change, code = ("fixed", 0) if verdict == "pass" else ("not checked", 3)
    assert (change, "leaked-transaction in pay") in changes(later, failing())
    assert main(["report", saved("new", later), "--against", saved("old", failing())]) == code


def test_slower_ignores_jitter():
    earlier, later = passing(), passing()
    later.cases[0].seconds, later.cases[1].seconds = 1.5, 0.3
    earlier.measures = {"phase": {"wait_seconds": 0.01, "p95_seconds": 0.001}, "samples": 1}
    later.measures = {"phase": {"wait_seconds": 0.2, "p95_seconds": 0.004}, "samples": 99}
    assert changes(later, earlier) == [
        ("slower", "baseline/pay/-/-"),
        ("slower", "phase.wait_seconds"),
    ]
    assert changes(earlier, later) == []


@needs("actionlint")
def test_the_github_workflow_is_valid():
    subprocess.run(["actionlint", WORKFLOWS / "github.yml"], check=True)


def test_the_workflows_merge_commands_work():
    github = yaml.safe_load((WORKFLOWS / "github.yml").read_text())
    gitlab = yaml.safe_load((WORKFLOWS / "gitlab.yml").read_text())
    lines = [step.get("run", "") for step in github["jobs"]["report"]["steps"]]
    commands = [line for line in lines + gitlab["report"]["script"] if "poolproof report" in line]
    parts = [shard(passing(), n, 2) for n in (1, 2)]
    assert len(commands) == 2
    for command in commands:
        arguments = command.replace("shards/*", " ".join(parts)).split()[1:]
        assert main(arguments) == 0
