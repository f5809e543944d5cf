"""The checkout example gets the same verdicts on the oldest and the newest PostgreSQL."""

import shutil

import pytest

from support.runs import ROOT, run

CORRECT = [
    "baseline/*", "exceptions/pay/*", "connections/create-order/*/reset",
    "connections/create-order/*/terminated", "connections/pay/commit*/lost-reply",
    "providers/pay/*/slow", "kills/pay/post-charges/sigkill-after-effect",
    "saturation/pay/*/waiter",
]  # fmt: skip
LEAKS = "exceptions/create-order/insert-items/deadlock"


@pytest.fixture(params=["14", "17", "18"])
def version(request):
    return request.param


@pytest.fixture
def config(tmp_path, version):
    copy = shutil.copytree(ROOT / "examples" / "checkout", tmp_path / "checkout")
    path = copy / "poolproof.toml"
    path.write_text(path.read_text().replace("[database]", f'[database]\nversion = "{version}"'))
    return path


def test_verdicts(config, version, tmp_path):
    correct = run(config, tmp_path / "correct", "--jobs", "2", only=CORRECT, BUG="")
    correct.assert_passed()
    assert f"PostgreSQL {version}." in correct.report["stack"]
    assert correct.report["findings"] == []
    assert len(correct.cases("pass")) > 50

    broken = run(
        config, tmp_path / "broken", only=[LEAKS, "baseline/pay/*"], BUG="skipped-rollback"
    )
    assert (broken.code, broken.kinds()) == (1, {"leaked-transaction"}), broken.output
    assert (broken.cases("fail"), broken.cases("pass")) == ([LEAKS], ["baseline/pay/-/no-fault"])
