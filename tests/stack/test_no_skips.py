import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = {
    "test_mark.py": "import pytest\n@pytest.mark.skip(reason='no tool')\ndef test(): pass",
    "test_module.py": "import pytest\npytest.importorskip('no_such_module')",
}


@pytest.mark.parametrize(("switch", "summary"), [("", "2 skipped"), ("1", "2 errors")])
def test_a_skip_fails_only_where_none_is_allowed(tmp_path, switch, summary):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    for name, text in SKIPS.items():
        (tmp_path / name).write_text(text)
    argv = [sys.executable, "-m", "pytest", "-p", "no:locust", "--continue-on-collection-errors"]
    env = {**os.environ, "POOLPROOF_NO_SKIPS": switch}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert summary in done.stdout
    assert bool(done.returncode) == bool(switch)
