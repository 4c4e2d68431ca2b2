"""`cuda-ptx` runs what NVRTC makes of the language beyond the corpus, on both of its GPUs."""

import math

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)
from benchmarks.accuracy import FUNCTIONS
from tests.transpiler.frontend import test_complex

pytestmark = pytest.mark.needs("clang", "nvrtc")

REAL = [function.compiled for function in FUNCTIONS.values() if function.arity == 1]
REAL += [math.floor, math.ceil, round, np.rint, np.trunc, np.sign, np.signbit, np.isfinite, abs]
COMPLEX = [getattr(np, name) for name in test_complex.FUNCTIONS]
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.power, np.equal]
REAL_BINARY = [*BINARY, np.hypot, np.arctan2, np.fmod, np.mod, np.floor_divide, math.remainder]
REAL_BINARY += [np.minimum, np.fmax, np.copysign, np.less]


def apply(unary: pk.constexpr, binary: pk.constexpr, x, y, out):
    i = pk.global_id()
    for k in pk.unroll(range(len(unary))):
        out[k, i] = unary[k](x[i])
    for k in pk.unroll(range(len(binary))):
        out[len(unary) + k, i] = binary[k](x[i], y[i])


def case(device, dtype, fast_math, is_quick):
    name = f"{device}-{np.dtype(dtype)}{'-fast' * fast_math}"
    return pytest.param(
        device, dtype, fast_math, id=name, marks=[pytest.mark.slow] * (not is_quick)
    )


TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64, np.complex128]
QUICK = [(0, np.float16, True), (1, ml_dtypes.bfloat16, False), (1, np.float32, True)]
QUICK += [(1, np.float64, False), (0, np.complex64, False)]


@pytest.mark.parametrize(
    ("device", "dtype", "fast_math"),
    [
        case(f"cuda-ptx:{index}", dtype, fast_math, (index, dtype, fast_math) in QUICK)
        for index in (0, 1)
        for dtype in TYPES
        for fast_math in (False, True)
    ],
)
def test_all_mathematics_agrees_with_the_simulator(device, dtype, fast_math):
    is_complex = np.dtype(dtype).kind == "c"
    unary, binary = map(tuple, (COMPLEX, BINARY) if is_complex else (REAL, REAL_BINARY))
    x, y = np.random.default_rng(0).uniform(-3, 3, (2, 16, 2)) @ [1, 1j * is_complex]
    x, y = (values.astype(dtype) if is_complex else values.real.astype(dtype) for values in (x, y))
    got, expected = np.zeros((2, len(unary) + len(binary), len(x)), dtype)
    kernel = pk.kernel(apply, fast_math=fast_math)
    kernel(unary, binary, x, y, got, ndrange=len(x), device=device)
    kernel(unary, binary, x, y, expected, ndrange=len(x), device="sim")
    tolerance = float(ml_dtypes.finfo(dtype).eps) * (2 if got.itemsize == 2 else 64)
    for function, *rows in zip(unary + binary, got, expected, strict=True):
        wide = (row.astype(complex) for row in rows)
        np.testing.assert_allclose(*wide, tolerance, tolerance, err_msg=function.__name__)
