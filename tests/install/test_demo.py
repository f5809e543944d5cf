"""The demo passes only if both halves of each mistake do. test_install.py really runs it."""

import pytest

from poolproof.cli import main
from poolproof.cli.demo import Mistake, judge
from poolproof.history.findings import Finding
from poolproof.history.result import CaseResult, Result

MISTAKE = Mistake("leak", "leaked-transaction", "It leaks.", "a/b/c/d")


def result(verdict, kind=None):
    findings = [Finding(kind, "seen", cases=[MISTAKE.only])] if kind else []
    return Result(cases=[CaseResult(MISTAKE.only, verdict)], findings=findings)


CAUGHT = result("fail", MISTAKE.kind)


@pytest.mark.parametrize(
    ("broken", "fixed", "verdict"),
    [
        (CAUGHT, result("pass"), "pass"),
        (CAUGHT, CAUGHT, "fail"),
        (CAUGHT, result("skipped"), "inconclusive"),
        (CAUGHT, Result(cases=[CaseResult("another", "pass")]), "inconclusive"),
        (result("pass"), result("pass"), "fail"),
        (result("fail", "crash"), result("pass"), "fail"),
        (result("inconclusive"), result("pass"), "inconclusive"),
    ],
)
def test_the_verdict(broken, fixed, verdict):
    assert judge(MISTAKE, broken, fixed) == verdict


def test_an_unknown_name_gets_the_list(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "nothing"])
    assert "skipped-rollback" in capsys.readouterr().err
