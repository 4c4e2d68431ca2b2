"""ocloc, and its figures against its own disassembler."""

import re
import subprocess
import tempfile

import numpy as np
import pytest

import polykern as pk
from tests.runtime.drivers.compiled_kernels import Vector, exact, fast, hoard, saxpy, tally
from tests.support.toolchains import TOOLCHAINS

needs = pytest.mark.needs
pytestmark = needs("ocloc")
TARGETS = ["opencl", pytest.param("sycl", marks=needs("icpx"))]


def told(compiled, folder):
    """The first number under each key of what ocloc says of the binary."""
    (folder / "code.bin").write_bytes(compiled.binary)
    command = [TOOLCHAINS["ocloc"], "disasm", "-file", "code.bin", "-dump", "."]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    pairs = re.findall(r"(\w+): +(\d+)\n", (folder / ".ze_info").read_text())
    return {key: int(number) for key, number in reversed(pairs)}


@pytest.mark.parametrize("target", TARGETS)
def test_a_small_kernel(target, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("polykern.runtime.devices.device", None)  # it needs none
    compiled = saxpy.compile(target, arch="dg2")
    assert (compiled.target, compiled.arch, compiled.occupancy) == (target, "dg2", None)
    assert (compiled.shared_bytes, compiled.spill_bytes, compiled.local_bytes) == (0, 0, 0)
    assert re.search(r"\bmad \(16\|M0\) .*:f", compiled.assembly)
    assert "send.ugm" in compiled.assembly  # as production chips reach memory
    assert "illegal" not in compiled.assembly
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    figures = told(compiled, tmp_path)
    assert (compiled.simd_width, compiled.registers) == (figures["simd_size"], figures["grf_count"])


@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_that_spills(target):
    compiled = hoard.compile(target, arch="dg2", group_size=256)
    assert compiled.simd_width == 8 and 400 <= compiled.shared_bytes <= 416
    # It keeps 160 numbers, and each of 8 work-items has 128 registers.
    assert 4 * (160 - 128) <= compiled.spill_bytes <= compiled.local_bytes <= 4 * 160


def test_a_private_array_is_local_memory_and_no_spill():
    compiled = tally.compile("opencl", arch="dg2")
    assert (compiled.spill_bytes, compiled.local_bytes) == (0, 512)


def test_subgroups_are_the_gpus_own_at_the_width_of_a_launch():
    @pk.kernel(group_size=64)
    def total(x: Vector):
        x[pk.global_id()] = pk.subgroup_reduce(max, x[pk.global_id()])

    compiled = total.compile("opencl", arch="dg2")
    assert (compiled.simd_width, compiled.shared_bytes) == (16, 0)


def test_only_fast_math_takes_the_hardwares_quotient_and_root():
    careful, quick = (k.compile("opencl", arch="dg2").assembly for k in (exact, fast))
    assert careful.count("\n") > 2 * quick.count("\n")


def test_a_fused_function():
    @pk.fuse
    def energy(m, v):
        return pk.sum(m * v * v)

    assert energy.compile("opencl", float, Vector, arch="dg2").simd_width == 16


def test_a_64_bit_integer_is_divided_in_float32_where_there_are_no_doubles():
    @pk.kernel
    def halve(t, x):
        x[pk.global_id()] = t[pk.global_id()] / 2

    t = np.zeros(3, np.int64)
    assert halve.compile("opencl", t, Vector, arch="dg2").binary
    assert pk.fuse(lambda t: t / 2).compile("opencl", t, arch="dg2").binary


def test_doubles_are_refused_at_their_line():
    @pk.kernel
    def halve(x):
        x[pk.global_id()] /= 2

    with pytest.raises(pk.UnsupportedError, match=r"(?s)dg2 has no float64.*/= 2.*pass float32"):
        halve.compile("sycl", np.zeros(3), arch="dg2")


@pytest.mark.parametrize("arch", ["sm_90", "xe-hpg", "dg1,dg2", "-q", ""])
def test_an_architecture_is_one_gpu_that_ocloc_knows(arch):
    with pytest.raises(pk.DeviceError, match=f"cannot compile for '{arch}': .*acm-g10"):
        saxpy.compile("opencl", arch=arch)


def test_a_missing_or_broken_ocloc(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pk.DeviceError, match="needs ocloc on the PATH: install intel-ocloc"):
        saxpy.compile("opencl", arch="dg2")
    (tmp_path / "ocloc").write_text("#!/bin/sh\necho no libocloc.so\nexit 127\n")
    (tmp_path / "ocloc").chmod(0o755)
    with pytest.raises(pk.DeviceError, match=r"(?s)ocloc does not work.*no libocloc\.so"):
        saxpy.compile("opencl", arch="dg2")


def test_the_users_own_code_is_blamed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    @pk.native(opencl="no_such_function({v})")
    def odd(v: pk.float32) -> pk.float32:
        return v

    @pk.kernel
    def use(x: Vector):
        x[0] = odd(x[0])

    with pytest.raises(pk.CompileError, match=r"(?s)ocloc rejected .*`odd`.*no_such_function"):
        use.compile("opencl", arch="dg2")
