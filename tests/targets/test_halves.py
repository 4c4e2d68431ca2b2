"""Halves convert exactly, whether the language has them or only holds their bits."""

import subprocess
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16

import polykern as pk
from tests.support.toolchains import TOOLCHAINS
from tests.targets.support import RUNNERS

HALVES = pytest.mark.parametrize("half", [np.float16, bfloat16])


def every(half):
    return np.arange(1 << 16, dtype=np.uint16).view(half)


def assert_same(actual, expected):
    nan = np.isnan(expected.astype(np.float32))
    assert np.array_equal(np.isnan(actual.astype(np.float32)), nan)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(bits)[~nan], expected.view(bits)[~nan])


@pk.kernel
def compute(halves, floats, widened, narrowed, results):
    i = pk.global_id()
    a, b = halves[i], halves[i * 251 % len(halves)]
    widened[i] = a
    for k in range(4):
        narrowed[k, i] = floats[k, i]
    results[0, i] = a + b
    results[1, i] = -a / b
    results[2, i] = a if a < b else 1.5
    results[3, i] = a
    results[3, i] *= 0.1


@HALVES
@pytest.mark.parametrize("device", RUNNERS)
@np.errstate(all="ignore")
def test_every_value_and_every_tie(half, device):
    a = every(half)
    b, wide = a[np.arange(len(a)) * 251 % len(a)], a.astype(np.float32)
    ties = wide + (np.roll(wide, -1) - wide) / 2
    strays = (np.arange(len(a), dtype=np.uint32) * np.uint32(65537)).view(np.float32)
    floats = np.stack([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), strays])
    floats[3, :2] = 65520, np.uint32(0x7F800001).view(np.float32)
    widened, (narrowed, results) = np.empty_like(wide), np.empty((2, *floats.shape), half)
    compute(a, floats, widened, narrowed, results, ndrange=len(a), device=device)
    assert_same(widened, wide)
    assert_same(narrowed, floats.astype(half))
    assert_same(results, np.stack([a + b, -a / b, np.where(a < b, a, half(1.5)), a * half(0.1)]))


@pk.kernel
def narrow(sources, out):
    i = pk.global_id()
    for k in pk.unroll(range(len(sources))):
        out[k, i] = sources[k][i]


def nearest(value, half):
    """By exact arithmetic, for a value that is no tie."""
    guess = np.array(float(value)).astype(half).view(np.uint16)
    around = (guess + np.array([-1, 0, 1])).astype(np.uint16).view(half)
    return min(around, key=lambda each: abs(Fraction(float(each)) - Fraction(value)))


@HALVES
@pytest.mark.parametrize("device", RUNNERS[:2])
def test_wide_numbers_round_once(half, device):
    """Each lies so near a tie that it would become that tie in a float32."""
    step = 2.0 ** -(11 if half is np.float16 else 8)
    near = [(tie, off) for tie in (1 + step, 1 + 3 * step) for off in (1, -1)]
    sources = [np.array([s * (tie + off * 2.0**-40) for tie, off in near]) for s in (1, -1)]
    for dtype, scale in [("i4", -(2**30)), ("u4", 2**31), ("i8", -(2**62)), ("u8", 2**63)]:
        scale = scale if half is bfloat16 else scale // abs(scale) * 2**14
        sources.append(np.array([int(tie * scale) + off for tie, off in near], dtype))
    out = np.empty((len(sources), len(near)), half)
    narrow(tuple(sources), out, ndrange=len(near), device=device)
    assert_same(out, np.array([[nearest(v, half) for v in s.tolist()] for s in sources], half))


@pk.kernel
def store_bytes(x, packed, low):
    """No value becomes an integer here."""
    i = pk.global_id()
    for k in pk.unroll(range(len(x))):
        loaded = x[k][i]
        if packed is None:
            low[2 * k, i] = pk.bitcast(loaded * loaded, np.uint16)
            low[2 * k + 1, i] = pk.bitcast(loaded, np.uint16)
        else:
            packed[k][i].value += loaded
            packed[k][i + 64].value = loaded
            packed[k][i + 128].value = 1.5
            packed[k][i + 192] = packed[k][i + 192]._replace(value=i)


@pytest.mark.needs("clang", "nvcc", "nvdisasm")
@pytest.mark.parametrize("is_packed", [False, True])
def test_cuda_13_0_stores_the_bytes_of_a_half_unconverted(is_packed, tmp_path):
    """The toolchains' nvcc has the faulty assembler, which PTX does not show."""
    x = tuple(np.linspace(1, 9, 64).astype(half) for half in (np.float16, bfloat16))
    packed = tuple(np.zeros(256, [("tag", "u1"), ("value", each.dtype)]) for each in x)
    low = np.zeros((4, 64), np.uint8)
    arguments = x, packed if is_packed else None, low
    source, cubin = tmp_path / "kernel.cu", tmp_path / "kernel.cubin"
    source.write_text(store_bytes.source("cuda", *arguments))
    subprocess.check_call([TOOLCHAINS["nvcc"], "-arch=sm_90", "-cubin", source, "-o", cubin])
    machine_code = subprocess.check_output([TOOLCHAINS["nvdisasm"], cubin], text=True)
    assert "STG.E.U8" in machine_code and "F2I" not in machine_code

    store_bytes(*arguments, ndrange=64, device="cuda-emu")
    for k, each in enumerate(x):
        if is_packed:
            assert packed[k]["value"].tolist() == [*each, *each, *[1.5] * 64, *range(64)]
        else:
            bits = np.stack([each * each, each]).view(np.uint16)
            np.testing.assert_array_equal(low[2 * k : 2 * k + 2], bits & 255)
