"""Installed from a wheel or a git URL, polykern works far from its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

PROGRAM = """
import numpy as np
import polykern as pk

@pk.kernel
def halve(x: pk.Array1D[pk.int32]):
    x[pk.global_id()] //= 2

if __name__ == "__main__":
    x = np.int32([-7, 7])
    halve(x, ndrange=2)
    print(pk.__file__, x)
"""


def run(*command, cwd, **environment):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy of the project as it is now, committed or not."""
    copy = tmp_path / "checkout"
    ignore = shutil.ignore_patterns(".*", "__pycache__", "out", "snapshots")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignore)
    return copy


def wheel(checkout: Path) -> str:
    run(sys.executable, "-m", "build", "--no-isolation", cwd=checkout)  # by way of the sdist
    return str(shutil.move(next(checkout.glob("dist/*.whl")), checkout.parent))


def git_url(checkout: Path) -> str:
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], ["commit", "--message=All"]:
        run(*git, *arguments, cwd=checkout, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{checkout.as_uri()}"


def files(package: Path) -> set[Path]:
    return {
        Path(folder, name).relative_to(package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if "__pycache__" not in folder and not name.startswith(".")
    }


@pytest.mark.parametrize("package", [wheel, git_url])
def test_works_outside_the_checkout(package, checkout, tmp_path):
    site = tmp_path / "site"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, package(checkout), cwd=tmp_path)
    assert files(site / "polykern") == files(checkout / "polykern")
    shutil.rmtree(checkout)

    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "runtime.py").write_text("raise ImportError('a user module hid one of ours')")
    outside = {"cwd": tmp_path, "PYTHONPATH": str(site), "POLYKERN_CACHE_DIR": str(site / "cache")}
    output = run(sys.executable, "program.py", **outside)
    assert output == f"{site / 'polykern' / '__init__.py'} [-4  3]\n"
    run(site / "bin" / "polykern", "emit", "program.py", "-t", "all", "-o", "out", **outside)
    suffixes = {path.suffix for path in (tmp_path / "out").iterdir()}
    assert suffixes >= {".cu", ".hip", ".cpp", ".metal", ".cl", ".c"}
