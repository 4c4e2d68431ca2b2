"""The logic of `make gpu-check`, with no GPU."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import zipfile
from pathlib import Path

import pytest

import polykern as pk
from scripts import wheels
from tests.gpu_check import jobs, worker
from tests.runtime.devices import variants
from tests.support.helpers import ROOT

FOLDERS = "polykern runtime targets templates transpiler tests benchmarks scripts"


@pytest.fixture
def on_cpu(tmp_path):
    return jobs.Jobs("cpu", str(tmp_path), time.monotonic() + jobs.SECONDS)


@pytest.fixture
def sanitizer(tmp_path, monkeypatch):
    """Installs a script under the name."""

    def install(script):
        path = tmp_path / "compute-sanitizer"
        path.write_text(f"#!/bin/sh\nfor last; do :; done\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.fixture
def checkout(tmp_path):
    for folder in FOLDERS.split():
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def test_a_plain_checkout_with_no_gpu(checkout):
    if jobs.gpus():
        pytest.skip("this machine has a GPU")
    command = ["make", "-f", ROOT / "Makefile", "gpu-check", f"PYTHON={sys.executable}", "ARGS="]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert done.returncode
    assert "No GPU was found, so nothing was checked" in done.stderr
    assert "  cuda: " in done.stderr
    assert not (checkout / ".venv").exists()


def run_without(packages, checkout, *arguments):
    """In a Python that has all of this one's packages but these, and no polykern."""
    site = checkout / "site"
    shutil.rmtree(site, ignore_errors=True)
    site.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.lower().startswith((*packages, "polykern")):
            (site / path.name).symlink_to(path)
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(site), "HOME": str(checkout)}
    command = [sys.executable, "-S", *arguments]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("module", ["tests.gpu_check", "benchmarks.gpu"])
def test_a_python_without_the_dependencies(checkout, module):
    done = run_without(("libcst", "platformdirs"), checkout, "-m", module)
    assert done.returncode == 1
    assert "lacks libcst, platformdirs: run `pip install" in done.stderr
    assert f"`make wheels ARGS={wheels.VERSION}`" in done.stderr
    assert "make wheels" not in run_without(("numpy",), checkout, "-m", module).stderr


def test_wheels_give_only_what_is_missing_and_reach_the_workers(checkout):
    folder = checkout / "wheels" / wheels.VERSION
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "platformdirs-4-py3-none-any.whl", "w") as wheel:
        for file in importlib.metadata.files("platformdirs"):
            wheel.write(file.locate(), file)
    with zipfile.ZipFile(folder / "jinja2-9-py3-none-any.whl", "w") as wheel:
        wheel.writestr("jinja2.py", "raise ImportError")
    script = """if True:
        import subprocess, sys
        from scripts import wheels
        wheels.provide()
        import platformdirs
        print(platformdirs.__path__[0])
        subprocess.run([sys.executable, "-S", "-c", "import jinja2, platformdirs"], check=True)
        assert not wheels.Path(sys.path[-1], "jinja2.py").exists()"""
    done = run_without(("platformdirs",), checkout, "-c", script)
    assert done.returncode == 0, done.stderr
    assert "polykern-wheels-" in done.stdout and not Path(done.stdout.strip()).exists()


def test_gathering_replaces_a_versions_wheels_and_leaves_numpy_out(tmp_path, monkeypatch, capsys):
    """pip is given a folder of empty packages in place of an index."""
    for name in ("numpy", "needs_numpy"):
        with zipfile.ZipFile(tmp_path / f"{name}-1-cp313-none-any.whl", "w") as wheel:
            described = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\nRequires-Dist: numpy\n"
            wheel.writestr(f"{name}-1.dist-info/METADATA", described)
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(wheels, "_requirements", lambda: ["needs_numpy"])
    monkeypatch.setattr(wheels, "FOLDER", tmp_path / "wheels")
    (tmp_path / "wheels/3.13").mkdir(parents=True)
    (tmp_path / "wheels/3.13/stale.whl").touch()
    with pytest.raises(SystemExit, match=r"could not gather the wheels for Python 3\.12"):
        wheels.main(["3.13", "3.12"])
    assert [path.name for path in tmp_path.glob("wheels/*/*")] == [
        "needs_numpy-1-cp313-none-any.whl"
    ]
    with pytest.raises(SystemExit):
        wheels.main(["../3.12"])
    assert "not a version from 3.11 on" in capsys.readouterr().err


@pytest.mark.needs("clang")
def test_a_sanitizer_gets_the_librarys_kernels_on_exact_allocations(monkeypatch):
    backend = variants.install(monkeypatch)
    monkeypatch.setattr(worker._suite, "run", lambda device, topics: topics)
    assert "algorithms" in worker.results(pk.device("gpu"), "kernels")
    arrays = [pk.zeros(n, "int16", device="gpu") for n in (3, 1000)]
    assert backend.gpus[0].memory_used == 8 + 2000 and not arrays[0].numpy().any()


def test_a_device_that_is_missing(capsys):
    assert jobs.main(["abacus"]) == 1
    assert "unknown device 'abacus'" in capsys.readouterr().err


def test_a_worker_reports_through_to_the_table(monkeypatch, capsys):
    monkeypatch.setattr(jobs.Jobs, "run", lambda self: self.results("cupy"))
    assert jobs.main(["cpu"]) == 0
    assert "cupy  1 skipped" in capsys.readouterr().out


def test_a_crash_is_a_failure(monkeypatch, capsys):
    monkeypatch.setattr(jobs.Jobs, "run", lambda self: self.results("no such job"))
    assert jobs.main(["cpu"]) == 1
    assert "FAILED on cpu: no such job: at the start\n    it ended with status 1" in (
        capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("cuda:1", ["suite", "cupy", "torch", "jax", "numba", *jobs.SANITIZERS]),
        ("hip:0", ["suite", "cupy", "torch", "jax"]),
        ("metal:0", ["suite"]),
    ],
)
def test_the_jobs_of_each_vendor(device, expected, monkeypatch):
    monkeypatch.setattr(jobs.Jobs, "results", lambda self, job: [job])
    monkeypatch.setattr(jobs.Jobs, "sanitized", lambda self, tool: tool)
    assert jobs.Jobs(device, "", 0).run() == expected


@pytest.mark.parametrize(
    ("script", "status", "detail"),
    [
        ("""echo '["corpus", "a", "passed", ""]' > "$last" """, "passed", ""),
        ("""echo '["corpus", "a", "FAILED", "wrong"]' > "$last" """, "FAILED", "a: wrong"),
        ("echo Invalid __global__ write; exit 1", "FAILED", "Invalid __global__ write"),
        ("echo Error: Device not supported; exit 1", "skipped", "does not support this device"),
        ("kill -SEGV $$", "FAILED", "killed by SIGSEGV"),
        ("true", "FAILED", "it ran no kernel"),
    ],
)
def test_the_sanitizers_verdict(on_cpu, sanitizer, script, status, detail):
    sanitizer(script)
    result = on_cpu.sanitized("memcheck")
    assert result.status == status
    assert detail in result.detail


def test_no_sanitizer(on_cpu, monkeypatch):
    monkeypatch.setattr(jobs, "sanitizer", lambda: None)
    assert on_cpu.sanitized("memcheck")[2:] == ("skipped", "compute-sanitizer is not installed")


def test_a_hang_ends_at_the_deadline(tmp_path, sanitizer):
    sanitizer("exec sleep 600")
    result = jobs.Jobs("cpu", str(tmp_path), time.monotonic()).sanitized("memcheck")
    assert (result.status, result.detail.strip()) == ("FAILED", "it ran out of time")


@pytest.mark.needs("opencl", "icpx")
def test_runtimes_for_cpus_are_not_gpus():
    described = {device: device._context.properties.description for device in pk.devices()}
    on_cpus = [d for d, text in described.items() if text.endswith("(Intel(R) OpenCL)")]
    assert {device.name.partition(":")[0] for device in on_cpus} == {"sycl", "opencl"}
    assert not set(on_cpus) & set(jobs.gpus())
