"""The package as users get it: outside the checkout, from a wheel and from a git URL.

Nothing is downloaded: each new environment borrows this one's dependencies.
"""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from support.needs import needs
from support.runs import ROOT

CASE = "exceptions/create-order/insert-items/deadlock"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


@pytest.fixture
def place():
    """Not tmp_path, which only its owner can enter."""
    with tempfile.TemporaryDirectory(prefix="poolproof install ") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def copy_what_the_dockerfile_copies(place):
    source = place / "source"
    source.mkdir()
    for line in (ROOT / "deploy" / "Dockerfile").read_text().splitlines():
        for name in line.split()[1:-1] if line.startswith("COPY") and "--from" not in line else ():
            if (ROOT / name).is_dir():
                built = shutil.ignore_patterns("node_modules", "target")
                shutil.copytree(ROOT / name, source / name, ignore=built)
            else:
                shutil.copy(ROOT / name, source)
    return source


def install(place, python, requirement):
    venv = place / "venv"
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    pip = [*PIP, "--python", venv / "bin" / "python"]
    packages = next(venv.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([*pip, "install", *OFFLINE, "--ignore-installed", requirement], check=True)
    return venv / "bin", packages / "poolproof"


def try_it(place, programs, package, **account):
    home, read_only = place / "home", place / "read only"
    home.mkdir()
    home.chmod(0o777)
    read_only.mkdir(0o555)
    installed = set(package.rglob("*"))

    def poolproof(*arguments, path="/usr/bin:/bin", **env):
        done = subprocess.run(
            [programs / "poolproof", *arguments, "--backend", "local"],
            cwd=read_only,
            env={"PATH": path, "HOME": str(home), **env},
            capture_output=True,
            text=True,
            timeout=400,
            **account,
        )
        return done.returncode, done.stdout + done.stderr

    # The environment is not on PATH, and the user's own BUG must not reach the fixed code.
    code, output = poolproof("demo", "skipped-rollback", BUG="skipped-rollback")
    assert code == 0, output
    assert "ERROR leaked-transaction" in output and f"PASS the fixed code, on {CASE}" in output
    assert str(package) in output
    assert not [*read_only.iterdir()] and set(package.rglob("*")) == installed

    example, out = package / "examples" / "checkout", home / "reports"
    code, output = poolproof(
        "run", example, "--only", CASE, "--out", out, path=f"{programs}:/usr/bin:/bin"
    )
    assert code == 0, output
    assert "create-order" in (out / "report.html").read_text()


def test_from_a_wheel(place):
    source = copy_what_the_dockerfile_copies(place)
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", place, source], check=True)
    shutil.rmtree(source)
    programs, package = install(place, sys.executable, next(place.glob("*.whl")))
    for ours, theirs in (ROOT / "scenarios", "scenarios"), (ROOT / "harness" / "poolproof", ""):
        files = [f for f in ours.rglob("*") if f.is_file() and "__pycache__" not in f.parts]
        assert all((package / theirs / file.relative_to(ours)).exists() for file in files)
    try_it(place, programs, package)


def ordinary_user():
    """An account that is not root, and an interpreter that it can run."""
    if os.geteuid():
        return {}, sys.executable
    nobody = pwd.getpwnam("nobody")
    account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    check = ["-c", f"import os; os.listdir({sysconfig.get_path('purelib')!r})"]
    for python in os.path.realpath(sys.executable), f"/usr/bin/python3.{sys.version_info.minor}":
        if not subprocess.run(["env", python, *check], capture_output=True, **account).returncode:
            return account, python
    pytest.skip("needs a Python of this version, and packages, that `nobody` can read")


@needs("git")
def test_from_a_git_url_as_an_ordinary_user(place):
    account, python = ordinary_user()
    source = copy_what_the_dockerfile_copies(place)
    shutil.copy(ROOT / ".gitignore", source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in ["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]:
        subprocess.run([*git, *words], check=True)
    programs, package = install(place, python, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    try_it(place, programs, package, **account)
