"""Tests marked `poolproof`. tests/docs runs the manual's, which are async under pytest-asyncio."""

from support.runs import flawed_config
from support.user_pytest import run_pytest

TESTS = """
import urllib.request
import pytest
from poolproof.api import errors, expect_served, queue_bystander

runs = []

@pytest.mark.poolproof("write", "insert-children")
async def test_leak(trial):
    runs.append(trial.lane.database)
    (await trial.hold_statement()).fail(errors.LOCK_TIMEOUT)

def test_the_leak_was_confirmed_on_another_database():
    assert len(set(runs)) == 2

class TestSync:
    @pytest.mark.poolproof("write", "commit")
    @pytest.mark.parametrize("status", [201, 418])
    def test_status(self, trial, status):
        held = trial.hold_statement()
        waiter = trial.run(queue_bystander)
        # The taps go on while the test blocks in a call of its own.
        assert urllib.request.urlopen(trial.lane.driver.url + "/health").status == 200
        assert held.waiting and not waiter.done
        with trial.dozing():
            held.release()
        trial.run(expect_served, waiter)
        assert trial.until(lambda: trial.flight.done, 10)
        assert trial.flight.exchange.status == status

@pytest.mark.poolproof("write")
def test_breaks_nothing(trial):
    assert trial.replied(trial.send())

@pytest.mark.poolproof("write", "insert-child")
def test_misspelt(trial): ...

@pytest.mark.poolproof(config="absent.toml")
def test_no_config(trial): ...

@pytest.mark.poolproof(stop="commit")
def test_bad_marker(trial): ...

@pytest.mark.poolproof()
def test_no_fixture(): ...

def test_no_marker(trial): ...
"""
FAILURES = {
    "test_leak": "replay: pytest test_own.py::test_leak",
    "test_status[418]": "assert 201 == 418",
    "test_breaks_nothing": "inconclusive: the fault never fired",
    "test_misspelt": 'did you mean "write/insert-children"?',
    "test_no_config": "absent.toml: no such file",
    "test_bad_marker": "unexpected keyword argument 'stop'",
    "test_no_fixture": "must take the `trial` fixture",
    "test_no_marker": "needs @pytest.mark.poolproof",
}


def test_experiments_sync_and_async_without_an_asyncio_plugin(tmp_path):
    flawed_config(tmp_path, flaw="no-rollback")
    (tmp_path / "test_own.py").write_text(TESTS)
    ran = run_pytest(tmp_path, "-p", "no:asyncio", "-p", "no:anyio", "--strict-markers")
    passed = {name for name, outcome in ran.outcomes.items() if outcome == "passed"}
    assert passed == {"test_status[201]", "test_the_leak_was_confirmed_on_another_database"}, (
        ran.output
    )
    for name, text in FAILURES.items():
        assert text in ran.texts[name], ran.output
    assert "leaked-transaction in write" in ran.texts["test_leak"]
