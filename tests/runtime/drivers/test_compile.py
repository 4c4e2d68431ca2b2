"""`kernel.compile`, but for the vendors' figures."""

import ctypes
import sys

import numpy as np
import pytest

import polykern as pk
from tests.runtime.drivers.compiled_kernels import hoard, saxpy


def untold(compiled):
    figures = ("arch", "ptx", "registers", "spill_bytes", "local_bytes", "simd_width", "occupancy")
    return all(getattr(compiled, name) is None for name in figures)


def test_cpu_gives_a_library_and_its_assembly(tmp_path):
    compiled = hoard.compile("cpu", KEPT=2)
    (tmp_path / "hoard.so").write_bytes(compiled.binary)
    assert ctypes.CDLL(str(tmp_path / "hoard.so")).hoard_entry
    assert "hoard_entry:" in compiled.assembly
    assert compiled.shared_bytes == 400 and untold(compiled)


@pytest.mark.parametrize(
    "target",
    [
        pytest.param("opencl", marks=pytest.mark.needs("opencl")),
        pytest.param("sycl", marks=pytest.mark.needs("icpx")),
    ],
)
def test_other_compilers_give_only_a_binary(target):
    compiled = hoard.compile(target, KEPT=2)
    assert b"hoard" in compiled.binary
    assert compiled.shared_bytes == 400 and compiled.assembly is None and untold(compiled)


@pytest.mark.skipif(sys.platform == "darwin", reason="this machine may have Metal")
def test_metal_needs_macos():
    with pytest.raises(pk.DeviceError, match="Metal needs macOS"):
        saxpy.compile("metal")


def test_a_missing_c_compiler(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(pk.DeviceError, match="install gcc or clang"):
        saxpy.compile("cpu")


def test_a_method_is_compiled_for_its_instance():
    class Solver:
        size = 24

        @pk.kernel(group_size=8)
        def step(self, x):
            tile = pk.shared(self.size, x.dtype)
            tile[pk.local_id()] = x[pk.global_id()]
            pk.barrier()
            x[pk.global_id()] = tile[0]

    assert Solver().step.compile("cpu", np.zeros(8)).shared_bytes == 24 * 8


@pytest.mark.parametrize(
    ("target", "arch", "message"),
    [
        ("python", None, "only for reading"),
        ("fortran", None, "unknown target 'fortran'"),
        ("cpu", "sm_90", "`arch` is for cuda and hip"),
        ("cuda", 90, "`arch` must be a name such as 'sm_90' or 'gfx942', not 90"),
    ],
)
def test_bad_choices(target, arch, message):
    with pytest.raises(pk.Error, match=message):
        saxpy.compile(target, arch=arch)
