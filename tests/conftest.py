"""Fixtures for every area: one local stack per test process, and a fresh database per test."""

import os

import pytest
import pytest_asyncio

from poolproof.stack.stack import open_stack


def pytest_configure():
    # So that the backend "auto" is local, and no test reaches the developer's own engine.
    if "POOLPROOF_TEST_BACKEND" not in os.environ:
        os.environ["DOCKER_HOST"] = f"unix://{os.path.dirname(__file__)}/no-engine.sock"


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def stack():
    async with open_stack(backend=os.environ.get("POOLPROOF_TEST_BACKEND", "local")) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="session")
async def database(stack):
    name = await stack.postgres.create_database()
    yield name
    await stack.postgres.drop_database(name)


def _forbid_skip(report):
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("POOLPROOF_NO_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"POOLPROOF_NO_SKIPS=1 allows no skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
