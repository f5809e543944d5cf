"""Fixtures for every area: one local stack per test process, and a fresh database per test."""

import os

import pytest
import pytest_asyncio

from poolproof.stack.stack import open_stack


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def stack():
    async with open_stack(backend="local") as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="session")
async def database(stack):
    name = await stack.postgres.create_database()
    yield name
    await stack.postgres.drop_database(name)


def _forbid_skip(report):
    if os.environ.get("POOLPROOF_NO_SKIPS") == "1" and report.skipped:
        if not hasattr(report, "wasxfail"):
            report.outcome = "failed"
            report.longrepr = f"POOLPROOF_NO_SKIPS=1 allows no skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
