import subprocess

import pytest
from filelock import FileLock

from support.runs import ROOT


@pytest.fixture
def build(tmp_path_factory):
    """Gives an example's config, once the example is built."""

    def built(name):
        folder = ROOT / "examples" / name
        if (folder / "Makefile").exists():
            # The workers' folders share this parent. make does nothing for all but the first.
            with FileLock(tmp_path_factory.getbasetemp().parent / f"{name}.lock"):
                done = subprocess.run(["make", "-C", folder], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        return folder / "poolproof.toml"

    return built
