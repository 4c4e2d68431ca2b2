"""What NVRTC and hiprtc make of the text: the instructions that an expert would expect."""

import operator
import re

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
from polykern.runtime.devices.cuda import compiler as cuda_compiler
from polykern.runtime.devices.cuda.compiler import Nvrtc

on_cuda = pytest.mark.needs("nvrtc", "nvdisasm")
on_hip = pytest.mark.needs("hiprtc")
WIDE = [(np.float32, 4), (np.float64, 2), (np.float16, 8), (np.uint8, 16), (ml_dtypes.bfloat16, 8)]


@pk.kernel(group_size=64)
def reverse_vectors(x, out, N: pk.constexpr):
    staged = pk.shared(64 * N, x.dtype)
    i = pk.local_id()
    pk.store_vec(staged, i * N, pk.load_vec(x, pk.global_id() * N, N))
    pk.barrier()
    pk.store_vec(out, pk.global_id() * N, pk.load_vec(staged, (63 - i) * N, N))


def assembly(target, arch, dtype, count):
    x, out = np.zeros((2, 64 * count), dtype)
    return reverse_vectors.compile(target, x, out, count, groups=1, arch=arch).assembly


@on_cuda
@pytest.mark.parametrize(("dtype", "count"), WIDE)
def test_wide_accesses_on_cuda(dtype, count):
    sass = assembly("cuda", "sm_90", dtype, count)
    assert set(re.findall(r"\b(LDG|STG)\.E\.128", sass)) == {"LDG", "STG"}
    # A shared array is known to be aligned, and nothing goes through local memory.
    assert re.findall(r"\b(?:LD|ST)[SL]\b\S*", sass) == ["STS.128", "LDS.128"]


@on_hip
@pytest.mark.parametrize("arch", ["gfx90a", "gfx1100"])
@pytest.mark.parametrize(("dtype", "count"), WIDE)
def test_wide_accesses_on_hip(arch, dtype, count):
    text = assembly("hip", arch, dtype, count)
    assert set(re.findall(r"global_(load|store)_(?:dwordx4|b128)", text)) == {"load", "store"}
    shared = re.findall(r"\bds_(?:read|write|load|store)\d?_(\w+)", text)
    assert len(shared) >= 2
    assert set(shared) == {"b128"}
    assert not re.search(r"\b(scratch|buffer)_(load|store)", text)


@pk.kernel(group_size=256)
def sum_warps(x):
    i = pk.global_id()
    x[i] = pk.subgroup_reduce(operator.add, x[i])


@on_cuda
@pytest.mark.parametrize(
    ("dtype", "arch", "expected"),
    [
        (np.int32, "sm_80", ["REDUX"]),
        (np.int32, "sm_75", ["SHFL"] * 5),
        (np.float32, "sm_90", ["SHFL"] * 5),
    ],
)
def test_a_warp_reduces_in_straight_code(dtype, arch, expected):
    sass = sum_warps.compile("cuda", np.zeros(256, dtype), groups=1, arch=arch).assembly
    assert re.findall(r"\b(SHFL|REDUX|SEL|FSEL|BSSY)\b", sass) == expected


@pk.kernel
def bump_halves(records):
    records[pk.global_id()].h += 1


@on_cuda
def test_a_packed_half_is_read_and_written_by_bytes():
    records = np.zeros(3, [("tag", "u1"), ("h", "f2")])
    ptx = bump_halves.compile("cuda", records, ndrange=3, arch="sm_90").ptx
    assert re.findall(r"(?:ld|st)\.global\S*?(\d+)\s", ptx) == ["8"] * 4


@pytest.mark.needs("nvrtc")
def test_the_headers_of_the_tensor_cores_are_found():
    text = "#include <mma.h>\n__global__ void k() { (void)sizeof(nvcuda::wmma::layout_t); }"
    assert Nvrtc("sm_80").build(text).cubin


@pytest.mark.needs("nvrtc")
def test_a_missing_header_says_what_to_install(monkeypatch):
    monkeypatch.setattr(cuda_compiler, "_header_folders", lambda major: [])
    with pytest.raises(pk.DeviceError, match=r"header cuda_fp16.h: run `pip install 'polykern\["):
        Nvrtc("sm_80").build("#include <cuda_fp16.h>")
