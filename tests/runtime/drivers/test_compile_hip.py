"""hiprtc, and its figures against the code object's note and the compiler's remarks."""

import re
import struct
import sys
import tempfile

import pytest

import polykern as pk
from polykern.runtime.devices.hip import occupancy as hip_occupancy
from polykern.runtime.devices.hip.compiler import Hiprtc
from polykern.transpiler.errors import InternalError
from tests.runtime.drivers.compiled_kernels import exact, fast, hoard, saxpy, tally

pytestmark = pytest.mark.needs("hiprtc")


def note(compiled):
    import msgpack

    start = compiled.binary.index(struct.pack("<I", 32) + b"AMDGPU\0\0")  # NT_AMDGPU_METADATA
    (size,) = struct.unpack_from("<I", compiled.binary, start - 4)
    (kernel,) = msgpack.unpackb(compiled.binary[start + 12 :][:size])["amdhsa.kernels"]
    return kernel


@pytest.mark.needs("msgpack")
@pytest.mark.parametrize("arch", ["gfx90a:sramecc+:xnack-", "gfx1100"])
def test_a_small_kernel(arch, capfd):
    compiled = saxpy.compile("hip", arch=arch)
    assert compiled.registers == note(compiled)[".vgpr_count"]
    assert (compiled.shared_bytes, compiled.spill_bytes, compiled.occupancy) == (0, 0, 1)
    assert compiled.ptx is None
    assert "v_fmac_f32" in compiled.assembly
    assert compiled.assembly.splitlines()[-1].startswith("s_endpgm")
    (target,) = re.findall(r"s_cbranch.* -> (0x\w+)", compiled.assembly)
    assert f"// {target}\n" in compiled.assembly
    assert capfd.readouterr() == ("", "")


@pytest.mark.needs("msgpack")
def test_a_kernel_that_spills(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    compiled = hoard.compile("hip")
    assert compiled.arch == "gfx942"
    assert compiled.registers == note(compiled)[".vgpr_count"] == 128
    assert compiled.shared_bytes == note(compiled)[".group_segment_fixed_size"] == 400
    assert compiled.spill_bytes == 4 * note(compiled)[".vgpr_spill_count"] > 0
    assert compiled.local_bytes == note(compiled)[".private_segment_fixed_size"] > 0
    assert "scratch_store" in compiled.assembly
    assert compiled.occupancy == 0.5


def test_a_private_array_is_local_memory_and_no_spill():
    compiled = tally.compile("hip", arch="gfx90a")
    remarks = ["-Rpass-analysis=kernel-resource-usage"]
    log = Hiprtc("gfx90a").build(tally.source("hip"), remarks).log
    assert f"ScratchSize [bytes/lane]: {compiled.local_bytes}" in log
    assert compiled.local_bytes >= 512
    assert compiled.spill_bytes == saxpy.compile("hip", arch="gfx90a").local_bytes == 0


@pytest.mark.parametrize(
    ("arch", "lanes", "most"),
    [
        ("gfx908", 64, 10),
        ("gfx942", 64, 8),
        ("gfx1010", 32, 20),
        ("gfx1030", 32, 16),
        ("gfx1102", 32, 16),
        ("gfx1201", 32, 16),
    ],
)
def test_occupancy_is_that_of_amds_compiler(arch, lanes, most):
    """Its figure is for one SIMD, so each group here has the same number of waves on all four."""
    cases = [
        (items, vector, scalar, shared)
        for items, vectors in ((4 * lanes, (3, 24, 49, 64, 97, 130, 250)), (1024, (3, 50)))
        for vector in vectors
        for scalar, shared in ((9, 1024), (80, 1024), (99, 1024), (9, 9216), (9, 40_960))
    ]
    text = "".join(f"""
        extern "C" __global__ __attribute__((amdgpu_flat_work_group_size({items}, {items})))
        void kernel{number}() {{
            __shared__ char tile[{shared}];
            asm volatile("" : : "v"(tile) : "v{vector}", "s{scalar}");
        }}""" for number, (items, vector, scalar, shared) in enumerate(cases))
    log = Hiprtc(arch).build(text, ["-Rpass-analysis=kernel-resource-usage"]).log
    labels = ("VGPRs", "(?:Total)?SGPRs", r"LDS Size \S+", r"Occupancy \S+")
    columns = [map(int, re.findall(rf"remark: +{label}: (\d+)", log)) for label in labels]
    for (items, *_), *used, waves in zip(cases, *columns, strict=True):
        whole_groups = waves - waves % (items // lanes // 4)
        assert hip_occupancy.occupancy(arch, items, *used) == whole_groups / most, (items, used)


def test_occupancy_at_the_edges():
    assert hip_occupancy.occupancy("gfx908", 64, 8, 8, 0) == 1
    assert hip_occupancy.occupancy("gfx908", 128, 8, 8, 0) == 16 * 2 / 40  # for want of barriers
    assert hip_occupancy.occupancy("gfx1300", 256, 8, 8, 0) is None


def test_floats_are_ieee_unless_fast_math_is_chosen():
    assembly = exact.compile("hip", arch="gfx90a").assembly
    assert "v_div_fixup_f32" in assembly  # the last step of a correctly rounded division
    assert "v_cmp_class_f32" in assembly  # and of such a root
    assert "v_div_fixup_f32" not in fast.compile("hip", arch="gfx90a").assembly


@pytest.mark.parametrize(
    "arch", ["sm_90", "gfx9999", "gfx600", "gfx9-generic", "gfx90a:big+", "gfx90a -g", ""]
)
def test_a_bad_architecture_is_an_error_and_not_a_crash(arch):
    with pytest.raises(pk.DeviceError, match=r"cannot compile for .* are .*gfx90a, "):
        saxpy.compile("hip", arch=arch)


def test_a_feature_that_the_architecture_lacks():
    with pytest.raises(pk.DeviceError, match="gfx1100 lacks such a feature"):
        saxpy.compile("hip", arch="gfx1100:xnack+")


def test_architectures_do_not_share_binaries():
    assert Hiprtc("gfx90a").identity == Hiprtc("gfx90a").identity != Hiprtc("gfx942").identity


def test_rejected_source_is_our_bug(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(InternalError, match=r"(?s)bug in polykern.*nonsense"):
        Hiprtc("gfx90a").build("nonsense x;")
    assert [path.read_text() for path in tmp_path.glob("*/kernel.hip")] == ["nonsense x;"]


def test_a_compiler_that_accepts_nothing_is_not_our_bug():
    with pytest.raises(pk.DeviceError, match=r"(?s)cannot compile for 'gfx90a'.*--no-such"):
        Hiprtc("gfx90a").build("__global__ void k() {}", ["--no-such-option"])


def test_a_missing_or_broken_installation(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(pk.DeviceError, match=r"there is no hiprtc in .*install ROCm"):
        saxpy.compile("hip", arch="gfx90a")
    (tmp_path / "lib").mkdir()
    for name in ("libhiprtc.so.7", "libamd_comgr.so.3"):
        (tmp_path / "lib" / name).touch()
    with pytest.raises(pk.DeviceError, match=r"hiprtc does not load .*install ROCm"):
        saxpy.compile("hip", arch="gfx90a")
