"""`sycl` beside another SYCL runtime, for which an empty library stands in."""

import subprocess

import pytest

from tests.runtime.drivers.handwritten import output_of

pytestmark = pytest.mark.needs("icpx", "gcc")

ATTEMPTS = """
import importlib.util, sys
import polykern as pk
sys.path.insert(0, {folder!r})
for step in {steps!r}:
    try:
        exec(step)
        print("fine")
    except pk.DeviceError as error:
        print(error)
"""
SYCL, TORCH = "pk.device('sycl')", "import torch"


@pytest.fixture
def attempts(tmp_path):
    """With a `torch` whose one library needs a runtime of another release, if it is for XPUs."""

    def run(library, *steps):
        (folder := tmp_path / "torch/lib").mkdir(parents=True)
        build = ["gcc", "-shared", "-x", "c", "/dev/null", "-x", "none", "-o"]
        runtime = ["libsycl.so.99", "-Wl,-soname,libsycl.so.99"]
        needs = ["-Wl,--no-as-needed", "libsycl.so.99", f"-Wl,-rpath,{folder}"]
        for arguments in runtime, [library, *needs * ("xpu" in library)]:
            subprocess.run([*build, *arguments], cwd=folder, check=True)
        loading = f"import ctypes\nctypes.CDLL({str(folder / library)!r})\n"
        (tmp_path / "torch/__init__.py").write_text(loading)
        return output_of(ATTEMPTS.format(folder=str(tmp_path), steps=steps)).splitlines()

    return run


def test_sycl_is_refused_after_pytorch_for_xpus(attempts):
    listing = "assert 'sycl:0' not in map(str, pk.devices())"
    torch, sycl, listed = attempts("libc10_xpu.so", TORCH, SYCL, listing)
    assert torch == listed == "fine"
    assert "another SYCL runtime" in sycl and "libsycl.so.99, as PyTorch's XPU build" in sycl


def test_pytorch_for_xpus_is_refused_after_sycl(attempts):
    finding = "assert importlib.util.find_spec('torch').origin"
    sycl, found, torch = attempts("libc10_xpu.so", SYCL, finding, TORCH)
    assert sycl == found == "fine"
    assert "PyTorch's XPU build brings a SYCL runtime of its own" in torch


@pytest.mark.parametrize("steps", [(SYCL, TORCH), (TORCH, SYCL)])
def test_other_builds_of_pytorch_are_welcome(attempts, steps):
    assert attempts("libc10_cuda.so", *steps) == ["fine", "fine"]
