"""The tutorial, the scenario and the pytest examples, run as they are printed."""

import re
import shutil
import subprocess
import tomllib

import pytest

from support.manual import DOCS, blocks
from support.runs import ROOT, environment
from support.user_pytest import run_pytest


def follow(command, folder):
    """Run a line of the manual, whose comment gives the exit code. Return the output."""
    command, _, comment = command.strip().partition("#")
    done = subprocess.run(
        command + " --jobs 2" * (" run " in command),
        shell=True,
        cwd=folder,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == int(comment.removeprefix(" exits") or 0), done.stdout + done.stderr
    return done.stdout


def write_named_files(page, folder):
    for name, text in re.findall(r"(?ms)^`([\w./]+)`\n\n```\w+\n(.*?)^```", page.read_text()):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def checkout(tmp_path):
    return shutil.copytree(ROOT / "examples" / "checkout", tmp_path / "checkout")


def test_the_tutorial(tmp_path):
    page = DOCS / "tutorial.md"
    init, find, again = blocks(page, "sh")
    write_named_files(page, tmp_path)
    follow(init, tmp_path)
    drafted = (tmp_path / "poolproof.toml").read_text()
    assert tomllib.loads(drafted) == tomllib.loads(blocks(page, "toml")[0])

    output = follow(find, tmp_path)
    assert set(blocks(page, "text")[-1].splitlines()) <= set(output.splitlines()), output

    app, fix = blocks(page, "python")
    (tmp_path / "app.py").write_text(app.partition(fix.splitlines()[0])[0] + fix)
    assert "PASS" in follow(again, tmp_path)


def test_the_scenario(checkout):
    page, config = DOCS / "scenarios.md", checkout / "poolproof.toml"
    write_named_files(page, checkout)
    config.write_text(blocks(page, "toml")[0] + config.read_text())
    assert re.search(r"\(\d+ passed\)", follow(blocks(page, "sh")[0], checkout))


def test_the_experiments_under_pytest_asyncio(checkout):
    for number, text in enumerate(blocks(DOCS / "pytest.md", "python")):
        (checkout / f"test_{number}.py").write_text(text)
    ran = run_pytest(checkout, "--asyncio-mode=auto")
    assert list(ran.outcomes.values()) == ["passed", "passed"], ran.output
