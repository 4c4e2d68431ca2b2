"""The logic of `make gpu-check`, with no GPU."""

import os
import shutil
import subprocess
import sys
import time

import pytest

import polykern as pk
from tests.gpu_check import jobs
from tests.helpers import ROOT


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


def test_a_plain_checkout_with_no_gpu(tmp_path):
    if jobs.gpus():
        pytest.skip("this machine has a GPU")
    for folder in ("polykern", "runtime", "targets", "templates", "transpiler", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    command = ["make", "-f", ROOT / "Makefile", "gpu-check", f"PYTHON={sys.executable}", "ARGS="]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert "No GPU was found, so nothing was checked" in done.stderr
    assert "  cuda: " in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_a_python_without_the_dependencies():
    command = [sys.executable, "-S", "-E", "-m", "tests.gpu_check"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "lacks numpy: run `pip install" in done.stderr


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
        ("cuda:1", ["suite", "cupy", "torch", "jax", "memcheck", "racecheck"]),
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
