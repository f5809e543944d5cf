"""The pytest plugin. Every pytest run loads this module, so it imports the rest only on use."""

import inspect
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pytest

SHARED_FOLDER = pytest.StashKey[str]()


class PoolproofWarning(UserWarning):
    """A finding that does not fail the run."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "poolproof_config", "the config that experiments run on", default="poolproof.toml"
    )
    group = parser.getgroup("poolproof")
    group.addoption(
        "--poolproof-backend",
        choices=["auto", "docker", "local"],
        default="auto",
        help="where PostgreSQL runs",
    )
    group.addoption("--poolproof-jobs", metavar="N", help="copies of the service to run at once")
    group.addoption(
        "--poolproof-thorough", action="store_true", help="every repeat, and more second faults"
    )
    group.addoption("--poolproof-out", metavar="DIR", help="also write a config's reports there")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "poolproof(operation=None, step=None, config=None): run the test as an experiment, "
        "with the `trial` fixture",
    )


def default_config(config: pytest.Config) -> Path:
    folder = config.inipath.parent if config.inipath else config.invocation_params.dir
    return Path(os.path.abspath(folder / config.getini("poolproof_config")))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Only a config that was named, on the command line or in `testpaths`."""
    if file_path.suffix != ".toml" or not parent.session.isinitpath(file_path):
        return None
    if "poolproof" not in file_path.name and file_path != default_config(parent.config):
        return None
    from poolproof.pytest_plugin.cases import ConfigFile

    return ConfigFile.from_parent(parent, path=file_path)


@pytest.fixture
def trial(request: pytest.FixtureRequest) -> None:
    """The running service and what can be done to it, in a test marked `poolproof`."""
    # The value is put in by pytest_pyfunc_call, anew for each time that the test's body runs.
    if not request.node.get_closest_marker("poolproof"):
        pytest.fail("`trial` needs @pytest.mark.poolproof(OPERATION, STEP)", pytrace=False)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    if not (marker := pyfuncitem.get_closest_marker("poolproof")):
        return None
    from poolproof.pytest_plugin.experiments import run_experiment

    __tracebackhide__ = True
    try:
        inspect.signature(run_experiment).bind(pyfuncitem, *marker.args, **marker.kwargs)
    except TypeError as error:
        raise pytest.fail.Exception(f"@pytest.mark.poolproof: {error}", pytrace=False) from None
    run_experiment(pyfuncitem, *marker.args, **marker.kwargs)
    return True


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Name the folder where pytest-xdist's workers meet. The first one that needs it makes it."""
    name = os.path.join(tempfile.gettempdir(), f"poolproof-pytest-{os.urandom(8).hex()}")
    node.workerinput["poolproof"] = node.config.stash.setdefault(SHARED_FOLDER, name)


def pytest_unconfigure(config: pytest.Config) -> None:
    if folder := config.stash.get(SHARED_FOLDER, None):
        shutil.rmtree(folder, ignore_errors=True)
