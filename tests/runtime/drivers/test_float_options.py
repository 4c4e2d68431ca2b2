"""`fast_math=True` and `fma=False`, in NVIDIA's and AMD's machine code."""

import itertools
import math
import re

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401

NVRTC = pytest.mark.needs("nvrtc", "nvdisasm")
HIPRTC = pytest.mark.needs("hiprtc")
FLOATS = np.zeros(4, np.float32)
DTYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def mark_non_finite(x, flags):
    i = pk.global_id()
    if not math.isfinite(x[i]):
        flags[i, 0] = 1
    if x[i] == -math.inf:
        flags[i, 1] = 2
    if math.isnan(x[i] - x[i]):
        flags[i, 2] = 3
    if x[i] != x[i]:
        flags[i, 3] = 4


def product(a, b):
    return a * b


def multiply_add(x):
    i = 4 * pk.global_id()
    x[i] = product(x[i], x[i + 1]) + x[i + 2]
    x[i + 1] -= x[i + 2] * x[i + 3]


def narrowed(x, h):
    i = pk.global_id()
    h[i] = x[i] * x[i + 1]
    h[i + 1] /= h[i + 2]


def power(x, y, out):
    i = pk.global_id()
    out[i] = x[i] ** y[i]


@pytest.mark.parametrize(
    ("target", "arch", "store"),
    [
        pytest.param("cuda", "sm_90", "STG", marks=NVRTC),
        pytest.param("hip", "gfx942", "global_store", marks=HIPRTC),
        pytest.param("hip", "gfx1100", "global_store", marks=HIPRTC),
    ],
)
def test_fast_math_keeps_the_tests_for_infinities_and_nan(target, arch, store):
    kernel, flags = pk.kernel(mark_non_finite, fast_math=True), np.zeros((4, 4), np.int32)
    assert kernel.compile(target, FLOATS, flags, arch=arch).assembly.count(store) == 4


@NVRTC
def test_fast_math_keeps_subnormals_on_cuda():
    ptx = pk.kernel(power, fast_math=True).compile("cuda", *[FLOATS] * 3, arch="sm_90").ptx
    assert "ex2.approx.f32" in ptx and ".ftz" not in ptx


@pytest.mark.needs("clang", "nvrtc")
def test_a_fast_power_takes_any_base_on_cuda():
    bases, exponents = [-2, -1, -0.5, 0, 1, 3, math.inf, math.nan], [-3, 0, 0.5, 4, 7, math.inf]
    x, y = np.array(list(itertools.product(bases, [*exponents, math.nan])), np.float32).T.copy()
    out = np.empty_like(x)
    pk.kernel(power, fast_math=True)(x, y, out, ndrange=len(x), device="cuda-ptx")
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, x**y, rtol=1e-5)


@pytest.mark.needs("clang", "nvrtc")
def test_a_fast_quotient_takes_any_divisor_on_cuda():
    @pk.kernel(fast_math=True)
    def divide(x, y):
        x[pk.global_id()] /= y[pk.global_id()]

    x, y = np.float32([3e38, 1e30, -1e38, 1e-40]), np.float32([1e38, -3e38, 1e38, 2e-40])
    expected = x / y
    divide(x, y, ndrange=len(x), device="cuda-ptx")
    np.testing.assert_allclose(x, expected, rtol=1e-6)


@NVRTC
@pytest.mark.parametrize("function", [np.exp, np.log, np.log2, np.log10, np.sin, np.cos, np.tan])
def test_a_fast_function_is_the_hardwares_on_cuda(function):
    @pk.kernel(fast_math=True)
    def apply(x):
        x[0] = function(x[1])

    ptx = apply.compile("cuda", FLOATS, arch="sm_90").ptx
    assert ".approx.f32" in ptx and "fma" not in ptx and ".ftz" not in ptx


def test_a_power_with_a_plain_constant_stays_one_call():
    @pk.kernel(fast_math=True)
    def plain(x):
        x[0] = 10 ** x[1] + x[2] ** 1.5

    assert plain.source("cuda", FLOATS).count("powf(") == 2


@NVRTC
@pytest.mark.parametrize("dtype", DTYPES)
def test_cuda_keeps_multiplies_and_adds_apart(dtype):
    def arithmetic(fma):
        compiled = pk.kernel(multiply_add, fma=fma).compile(
            "cuda", FLOATS.astype(dtype), arch="sm_90"
        )
        return len(re.findall(r"\b[HFD](?:MUL|ADD|FMA)", compiled.assembly))

    assert (arithmetic(fma=True), arithmetic(fma=False)) == (2, 4)
    assert "--fmad=false" in pk.kernel(multiply_add, fma=False).source("cuda", FLOATS)


@HIPRTC
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_hip_keeps_multiplies_and_adds_apart(arch, dtype):
    def fuses(fma):
        compiled = pk.kernel(multiply_add, fma=fma).compile("hip", FLOATS.astype(dtype), arch=arch)
        return bool(re.search(r"v_\w*(?:fma|ma[cd]_f|mad_mix)", compiled.assembly))

    assert not fuses(fma=False)
    assert fuses(fma=True) or dtype is ml_dtypes.bfloat16  # which is rounded in integers


@HIPRTC
def test_hip_rounds_to_a_half_in_a_step_of_its_own():
    kernel = pk.kernel(narrowed, fma=False)
    assembly = kernel.compile("hip", FLOATS, FLOATS.astype("f2"), arch="gfx942").assembly
    assert "mix" not in assembly and "v_div_fixup_f32" in assembly


@pytest.mark.needs("clang")
@pytest.mark.parametrize("device", [pytest.param("cuda-ptx", marks=NVRTC), "hip-emu"])
def test_unfused_halves_are_numpys(device):
    x = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float16)
    expected = x.copy()
    expected[:, 0] = x[:, 0] * x[:, 1] + x[:, 2]
    expected[:, 1] -= x[:, 2] * x[:, 3]
    pk.kernel(multiply_add, fma=False)(x.ravel(), ndrange=64, device=device)
    assert x.tobytes() == expected.tobytes()


@pytest.mark.needs("hiprtc")
def test_amds_compiler_rounds_to_a_half_apart_by_default():
    """Its merged product adds a zero, which loses a sign, and its quotient is approximate."""

    @pk.kernel
    def narrow(x, halves):
        product = x[0] * x[1]
        halves[0] = product
        halves[1] /= halves[2]

    assembly = narrow.compile("hip", FLOATS, FLOATS.astype(np.float16), arch="gfx942").assembly
    assert "mixlo" not in assembly and "v_div_fixup_f32" in assembly
