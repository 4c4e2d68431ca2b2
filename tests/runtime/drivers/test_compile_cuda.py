"""NVRTC, and its figures against NVIDIA's other tools."""

import itertools
import re
import subprocess
import sys
import tempfile

import pytest

import polykern as pk
from polykern.runtime.devices.cuda import occupancy as cuda_occupancy
from polykern.runtime.devices.cuda import report as cuda_report
from polykern.runtime.devices.cuda.compiler import Nvrtc
from polykern.transpiler.errors import InternalError
from tests.runtime.drivers.compiled_kernels import exact, fast, hoard, saxpy, tally
from tests.support.toolchains import TOOLCHAINS

pytestmark = pytest.mark.needs("nvrtc")

CALCULATOR = """
#include <cstdio>
int main() {
    cudaOccDeviceProp gpu;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    cudaOccResult result;
    gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.warpSize = 32;
    gpu.sharedMemPerBlock = 48 * 1024;
    gpu.numSms = 1;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    int items;
    size_t shared;
    while (scanf("%d %d %d %zu %d %d %zu", &gpu.computeMajor, &gpu.computeMinor,
                 &gpu.maxThreadsPerMultiprocessor, &gpu.sharedMemPerMultiprocessor,
                 &items, &kernel.numRegs, &shared) == 7) {
        gpu.reservedSharedMemPerBlock = gpu.computeMajor >= 8 ? 1024 : 0;
        gpu.sharedMemPerBlockOptin = gpu.sharedMemPerMultiprocessor - gpu.reservedSharedMemPerBlock;
        kernel.maxDynamicSharedSizeBytes = gpu.sharedMemPerBlockOptin;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, items, shared))
            return 1;
        printf("%d\\n", result.activeBlocksPerMultiprocessor);
    }
}
"""


def output(*command, text=""):
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def usage(compiled, tmp_path):
    (tmp_path / "kernel.cubin").write_bytes(compiled.binary)
    listing = output(TOOLCHAINS["cuobjdump"], "--dump-resource-usage", tmp_path / "kernel.cubin")
    return {name: int(number) for name, number in re.findall(r"([A-Z]+):(\d+)", listing)}


@pytest.mark.needs("cuobjdump", "nvdisasm")
def test_a_small_kernel(tmp_path):
    compiled = saxpy.compile("cuda", arch="sm_90")
    assert compiled.registers == usage(compiled, tmp_path)["REG"]
    assert (compiled.shared_bytes, compiled.spill_bytes, compiled.occupancy) == (0, 0, 1)
    assert ".target sm_90" in compiled.ptx and "fma.rn.f32" in compiled.ptx
    assert "saxpy:" in compiled.assembly and "FFMA" in compiled.assembly


@pytest.mark.needs("cuobjdump", "nvdisasm")
def test_a_kernel_that_spills(tmp_path):
    compiled = hoard.compile("cuda", arch="sm_80")
    used = usage(compiled, tmp_path)
    assert (compiled.registers, compiled.shared_bytes) == (used["REG"], used["SHARED"]) == (64, 400)
    stores = re.findall(r"\bSTL(?:\.(64|128))?\b", compiled.assembly)
    assert compiled.spill_bytes == sum(int(bits or 32) // 8 for bits in stores) > 0
    assert compiled.local_bytes == used["STACK"] > 0
    assert compiled.occupancy == 0.5


@pytest.mark.needs("cuobjdump")
def test_a_private_array_is_local_memory_and_no_spill(tmp_path):
    compiled = tally.compile("cuda", arch="sm_90")
    assert compiled.local_bytes == usage(compiled, tmp_path)["STACK"] == 512
    assert compiled.spill_bytes == saxpy.compile("cuda", arch="sm_90").local_bytes == 0


def test_shared_memory_past_48_kilobytes_is_counted():
    compiled = hoard.compile("cuda", KEPT=2, SHARED=25_000, group_size=128, arch="sm_90")
    assert compiled.shared_bytes == 100_000
    assert compiled.occupancy == 2 * 4 / 64
    assert hoard.compile("cuda", KEPT=2, SHARED=25_000, arch="sm_75").occupancy == 0


def test_a_multiprocessor_holds_only_so_many_small_groups():
    assert hoard.compile("cuda", KEPT=2, group_size=32, arch="sm_90a").occupancy == 0.5


@pytest.mark.needs("cuda-occupancy", "gcc")
def test_occupancy_is_that_of_nvidias_calculator(tmp_path):
    program, header = tmp_path / "calculator", TOOLCHAINS["cuda-occupancy"]
    output(TOOLCHAINS["gcc"], "-include", header, "-o", program, "-x", "c++", "-", text=CALCULATOR)
    cases = list(
        itertools.product(
            cuda_occupancy.MULTIPROCESSORS.items(),
            (1, 32, 65, 96, 256, 700, 1024),
            (8, 33, 41, 64, 73, 168, 255),
            (0, 1, 4000, 7297, 20_000, 49_152, 101_376, 101_377, 232_448),
        )
    )
    lines = [
        f"{arch[3:-1]} {arch[-1]} {most.warps * 32} {most.shared_kilobytes * 1024} "
        + " ".join(map(str, kernel))
        for (arch, most), *kernel in cases
    ]
    counts = output(program, text="\n".join(lines)).split()
    for ((arch, most), items, *rest), blocks in zip(cases, counts, strict=True):
        expected = int(blocks) * pk.cdiv(items, 32) / most.warps
        assert cuda_occupancy.occupancy(arch, items, *rest) == expected, (arch, items, rest)
    assert cuda_occupancy.occupancy("sm_990", 256, 32, 0) is None


def test_floats_are_ieee_unless_fast_math_is_chosen():
    ptx = exact.compile("cuda", arch="sm_80").ptx
    assert "div.rn.f32" in ptx and "sqrt.rn.f32" in ptx and ".ftz" not in ptx
    assert "div.full.f32" in fast.compile("cuda", arch="sm_80").ptx


def test_the_default_architecture_is_the_gpus_or_else_a_fixed_one(monkeypatch):
    monkeypatch.setattr(cuda_report.BACKEND, "count", lambda: 1)
    monkeypatch.setattr(cuda_report.BACKEND, "architecture", ["sm_86"].__getitem__)
    assert saxpy.compile("cuda").arch == "sm_86"
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert saxpy.compile("cuda").arch == "sm_90"


@pytest.mark.parametrize(
    ("arch", "ending"),
    [
        ("gfx942", r"its architectures are .*sm_90, .*\d$"),
        ("compute_90", "its architectures are"),
        ("sm_90 -G", "its architectures are"),
        ("", "its architectures are"),
        ("sm_70", r".*for older GPUs, .*polykern\[cuda12\]"),
        ("sm_990", ".*newer GPUs need a newer NVRTC"),
        ("sm_80a", ".*invalid"),
    ],
)
def test_a_bad_architecture(arch, ending):
    with pytest.raises(pk.DeviceError, match=f"cannot compile for '{arch}': {ending}"):
        saxpy.compile("cuda", arch=arch)


def test_architectures_do_not_share_binaries():
    assert Nvrtc("sm_80").identity == Nvrtc("sm_80").identity != Nvrtc("sm_90").identity


def test_rejected_source_is_our_bug(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(InternalError, match=r"(?s)bug in polykern.*nonsense"):
        Nvrtc("sm_90").build("nonsense x;")
    assert [path.read_text() for path in tmp_path.glob("*/kernel.cu")] == ["nonsense x;"]


def test_missing_bindings(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    with pytest.raises(pk.DeviceError, match=r"NVRTC does not load .*'polykern\[cuda\]'"):
        saxpy.compile("cuda", arch="sm_90")


def test_only_the_assembly_needs_nvdisasm(monkeypatch, tmp_path):
    compiled = saxpy.compile("cuda", arch="sm_90")
    monkeypatch.setattr(sys, "path", [])
    for variable in ("PATH", "CUDA_PATH"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert "registers=" in repr(compiled)
    with pytest.raises(pk.DeviceError, match="pip install nvidia-cuda-nvdisasm"):
        _ = compiled.assembly
    (tmp_path / "nvdisasm").write_text("#!/bin/sh\necho too new >&2; exit 1\n")
    (tmp_path / "nvdisasm").chmod(0o700)
    with pytest.raises(pk.DeviceError, match="cannot read this cubin: too new"):
        _ = compiled.assembly
