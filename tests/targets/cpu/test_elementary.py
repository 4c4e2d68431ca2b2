"""The cpu target's own mathematical functions, in vectors and alone."""

import itertools
import math
import platform
import subprocess

import numpy as np
import pytest

import polykern as pk
from polykern.targets.cpu.flags import flags
from tests.targets.cpu.harness import COMMANDS, build, call, emit

# Each with its reference in a wider type, and the most ulps that it may be wrong by.
FOR_BOTH = [
    (lambda x, y: math.exp(x), lambda x, y: np.exp(x), 1.1),
    (lambda x, y: np.exp2(x), lambda x, y: np.exp2(x), 1.1),
    (lambda x, y: math.log(x), lambda x, y: np.log(x), 1.1),
    (lambda x, y: math.log2(x), lambda x, y: np.log2(x), 1.3),
    (lambda x, y: math.tanh(x), lambda x, y: np.tanh(x), 2.7),
    (lambda x, y: math.hypot(x, y), np.hypot, 1.3),
    (lambda x, y: math.pow(x, -1.5), lambda x, y: np.power(x, np.full_like(x, -1.5)), 2.5),
    (lambda x, y: math.pow(x, 1.5), lambda x, y: np.power(x, np.full_like(x, 1.5)), 1.5),
]
FOR_FLOAT32 = [
    (lambda x, y: math.sin(x), lambda x, y: np.sin(x), 1.3),
    (lambda x, y: math.cos(x), lambda x, y: np.cos(x), 1.3),
    (lambda x, y: math.erf(x), lambda x, y: np.vectorize(math.erf)(x), 1.5),
    (lambda x, y: math.erfc(x), lambda x, y: np.vectorize(math.erfc)(x), 4.5),
]
ROWS = {np.float32: FOR_BOTH + FOR_FLOAT32, np.float64: FOR_BOTH}


def operands(dtype, count=20_000):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    special = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 2**24 + 2, info.max, np.inf]
    special += [np.pi, np.pi / 2, np.log(info.max), -np.log(info.smallest_subnormal), np.nan]
    pairs = np.array([*itertools.product([*special, *(-x for x in special)], repeat=2)], dtype).T
    bits = np.frombuffer(random.bytes(2 * count * info.bits // 8), dtype).reshape(2, -1)
    usual = [random.uniform(-size, size, (2, count)) for size in (2, 12, info.maxexp * 1.2)]
    usual[1][1] = usual[1][1].round()
    with np.errstate(invalid="ignore"):
        return np.concatenate([pairs, bits * 1, *usual], axis=1).astype(dtype)


def ulps(got, exact):
    """Infinite for a wrong NaN or sign."""
    info = np.finfo(got.dtype)
    top = np.ldexp(exact.dtype.type(1), info.maxexp)
    size = np.clip(abs(exact), info.tiny, info.max)
    unit = np.ldexp(np.ones_like(exact), np.frexp(size)[1] - info.nmant - 1)
    error = abs(np.clip(got.astype(exact.dtype), -top, top) - np.clip(exact, -top, top)) / unit
    is_wrong = np.isnan(got) | (np.signbit(got) != np.signbit(exact))
    return np.where(
        np.isnan(exact), np.where(np.isnan(got), 0, np.inf), np.where(is_wrong, np.inf, error)
    )


def each_of(rows):
    functions = tuple(row[0] for row in rows)

    def evaluate(x, y, out):
        i = pk.global_id()
        for k, function in enumerate(functions):
            out[k, i] = function(x[i], y[i])

    return evaluate


@pytest.mark.parametrize(
    "compiler", ["cc", pytest.param("clang", marks=pytest.mark.needs("clang"))]
)
@pytest.mark.parametrize(
    ("dtype", "wider"), [(np.float32, np.float64), (np.float64, np.longdouble)]
)
def test_accuracy_in_vectors_and_alone(dtype, wider, compiler):
    if np.finfo(wider).eps == np.finfo(dtype).eps:
        pytest.skip("there is no wider type to compare with")
    kernel, (x, y) = each_of(ROWS[dtype]), operands(dtype)
    out = np.zeros((len(ROWS[dtype]), len(x)), dtype)
    emitted = emit(kernel, x, y, out, rank=1)
    entry = build(emitted, compiler)
    call(entry, emitted.plan, kernel, (x, y, out), x.shape)
    with np.errstate(all="ignore"):
        for k, (_, exact, bound) in enumerate(ROWS[dtype]):
            errors = ulps(out[k], exact(x.astype(wider), y.astype(wider)))
            assert errors.max() <= bound, (k, x[errors.argmax()], y[errors.argmax()])
    alone = np.zeros((len(out), 1), dtype)
    for i in range(0, len(x), 61):
        call(entry, emitted.plan, kernel, (x[i : i + 1], y[i : i + 1], alone), (1,))
        np.testing.assert_array_equal(alone[:, 0], out[:, i])


@pytest.mark.needs("gcc")
@pytest.mark.needs("clang")
@pytest.mark.parametrize(
    ("compiler", "options", "report"),
    [
        ("gcc", ["-march=haswell", "-fopt-info-vec"], "loop vectorized"),
        (
            "clang",
            ["--target=x86_64-linux-gnu", "-march=haswell", "-Rpass=loop-vec"],
            "vectorized loop",
        ),
        ("clang", ["--target=aarch64-linux-gnu", "-Rpass=loop-vec"], "vectorized loop"),
    ],
)
def test_the_loop_is_vectorised(compiler, options, report):
    if compiler == "gcc" and platform.machine() != "x86_64":
        pytest.skip("these options are for x86")
    x = np.zeros(4, np.float32)
    text = emit(each_of(ROWS[np.float32]), x, x, x.reshape(1, 4), rank=1).text
    portable = [flag for flag in flags(False) if "native" not in flag]
    command = [*COMMANDS[compiler], *portable, *options, "-S", "-xc", "-", "-o", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert report in done.stderr
