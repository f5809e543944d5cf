"""A test run that does not use the plugin pays nothing for it."""

import subprocess
import sys

from support.user_pytest import run_pytest

PLAIN = """
import sys

def test_plain(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("poolproof")
    ours = {name for name in sys.modules if name.startswith("poolproof")}
    assert ours == {"poolproof", "poolproof.pytest_plugin"}
"""
IMPORTS = """
import sys, pytest
before = set(sys.modules)
import poolproof.pytest_plugin
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_a_config_that_nobody_named_is_not_read(tmp_path):
    (tmp_path / "poolproof.toml").write_text("not even TOML")
    (tmp_path / "test_plain.py").write_text(PLAIN)
    ran = run_pytest(tmp_path)
    assert (ran.code, ran.outcomes) == (0, {"test_plain": "passed"}), ran.output


def test_the_plugin_imports_only_pytest_and_the_standard_library():
    assert subprocess.check_output([sys.executable, "-c", IMPORTS], text=True) == "poolproof\n"
