"""Installed, zipped or frozen, polykern works far from its checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.helpers import ROOT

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

# It needs the source of its own kernels, the prelude's and the library's, and every template.
APPLICATION = """
import sys
import numpy as np
import polykern as pk
from parts.kernels import smooth

@pk.kernel
def halve(x):
    x[pk.global_id()] //= 2

x, y = np.int32([-7, 7]), np.float32([0, 9])
halve(x, ndrange=2)
smooth(y, ndrange=2)
print(x, y, np.asarray(pk.sort(np.int32([3, 1, 2]))))
if sys.argv[1:]:
    for target in ("cuda", "hip", "sycl", "metal", "opencl", "cpu", "python"):
        assert "halve" in halve.source(target, x)
    assert "<iframe" in halve._repr_html_()
    from polykern.conformance._kernels import CASES
    CASES["best_in_group"].check(sys.argv[1])
    try:
        pk.map(str.upper, x)
    except pk.CompileError as error:
        assert "_arrays" not in str(error), error
    else:
        sys.exit("a method of strings was compiled")
"""
KERNELS = """
import math
import polykern as pk

@pk.kernel
def smooth(x):
    x[pk.global_id()] = math.erf(x[pk.global_id()])
"""
PRINTED = "[-4  3] [0. 1.] [1 2 3]\n"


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


def zipped(archive, edit=bytes):
    """An application with polykern in it. As in a wheel, folders have no entries or real times."""
    contents = {"__main__.py": APPLICATION, "parts/__init__.py": "", "parts/kernels.py": KERNELS}
    for path in sorted(files(ROOT / "polykern")):
        contents[f"polykern/{path}"] = edit((ROOT / "polykern" / path).read_bytes())
    with zipfile.ZipFile(archive, "w") as file:
        for name, data in contents.items():
            file.writestr(zipfile.ZipInfo(name), data)
    return archive


def entries(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


def test_works_from_a_zip_file(tmp_path):
    archive, cache = zipped(tmp_path / "application.pyz"), tmp_path / "cache"
    outside = {"cwd": tmp_path, "POLYKERN_CACHE_DIR": str(cache)}
    assert run(sys.executable, archive, "cpu", **outside) == PRINTED
    stored = entries(cache)
    assert run(sys.executable, archive, **outside) == PRINTED and entries(cache) == stored

    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "polykern", "export", "program.py", "-t", "cpu", "-o", "out"]
    assert "out/halve.h" in run(*command, **outside, PYTHONPATH=str(archive))


def test_the_cache_tells_zipped_versions_apart(tmp_path):
    """Though their files have the same sizes and times."""
    script = "from polykern.runtime.compile.fingerprints import own_digest; print(own_digest())"
    digests = []
    for edit in (bytes, lambda data: data.replace(b"{% if ", b"{%-if "), bytes):
        archive = str(zipped(tmp_path / "polykern.zip", edit))
        digests.append(run(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=archive))
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.slow
@pytest.mark.needs("icpx")
def test_sycl_works_from_a_zip_file(tmp_path):
    archive = zipped(tmp_path / "application.pyz")
    cache = str(tmp_path / "cache")
    assert run(sys.executable, archive, "sycl", cwd=tmp_path, POLYKERN_CACHE_DIR=cache) == PRINTED


@pytest.mark.slow
def test_works_frozen_by_pyinstaller(checkout, tmp_path):
    """In an environment of its own, since PyInstaller takes in all that it can import."""
    outside = {"cwd": tmp_path, "PYTHONPATH": "", "POLYKERN_CACHE_DIR": str(tmp_path / "cache")}
    run(sys.executable, "-m", "venv", "venv", **outside)
    run("venv/bin/pip", "install", "--editable", checkout, "pyinstaller>=6", **outside)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "__init__.py").touch()
    (tmp_path / "parts" / "kernels.py").write_text(KERNELS)
    (tmp_path / "parts" / "absent.py").write_text(KERNELS + "smooth(pk.zeros(2), ndrange=2)")
    (tmp_path / "main.py").write_text(
        f"import sys\nif 'absent' in sys.argv:\n    import parts.absent\n{APPLICATION}"
    )
    sources = ["--add-data", "main.py:.", "--add-data", "parts/kernels.py:parts"]
    run("venv/bin/pyinstaller", "--onefile", "main.py", *sources, **outside)
    for folder in (checkout, tmp_path / "venv", tmp_path / "parts"):
        shutil.rmtree(folder)
    (tmp_path / "main.py").write_text("raise 'another file of that name'")

    lacking = subprocess.run(["dist/main", "absent"], cwd=tmp_path, capture_output=True, text=True)
    assert "no source for `smooth`" in lacking.stderr
    assert "--add-data parts/absent.py:parts`" in lacking.stderr
    assert run("dist/main", "cpu", **outside) == PRINTED
    stored = entries(tmp_path / "cache")
    assert run("dist/main", **outside) == PRINTED and entries(tmp_path / "cache") == stored
