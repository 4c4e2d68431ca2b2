"""Halves convert and round as NumPy's do, in software and with the processor's instructions."""

import subprocess

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import COMMANDS, emit, run

COMPILERS = [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("gcc", "clang")]


def convert(halves, floats, widened, narrowed, computed):
    i = pk.global_id()
    a, b = halves[i % len(halves)], halves[i * 77 % len(halves)]
    widened[i], narrowed[i], computed[i] = a, floats[i], a * b + a


def assert_same(actual, expected):
    nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), nan)
    assert actual[~nan].tobytes() == expected[~nan].tobytes()


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_value_and_every_tie(dtype, compiler):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        ties = np.append(exact[:-1] / 2 + exact[1:] / 2, np.float32(65520))
        floats = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
        floats = np.concatenate([floats, np.arange(0, 1 << 32, 65521).astype("u4").view("f4")])
        i = np.arange(len(floats))
        a, b = halves[i % len(halves)], halves[i * 77 % len(halves)]
        expected = a.astype(np.float32), floats.astype(dtype), a * b + a
        results = [np.zeros_like(each) for each in expected]
        run(convert, halves, floats, *results, extent=floats.shape, compiler=compiler)
        for result, wanted in zip(results, expected, strict=True):
            assert_same(result, wanted)


def multiply_add(x, y):
    i = pk.global_id()
    y[i] = x[i] * x[i] + y[i]


@pytest.mark.needs("clang")
@pytest.mark.parametrize(
    ("processor", "conversion", "fused"),
    [
        (["--target=aarch64-linux-gnu", "-mcpu=apple-m1"], "fcvtn", ("fmla", "fmadd")),
        (["--target=x86_64-linux-gnu", "-march=haswell"], "vcvtps2ph", ("vfmadd",)),
    ],
)
def test_processors_convert_and_fuse_nothing(processor, conversion, fused):
    x = np.zeros(1, np.float16)
    command = [*COMMANDS["clang"], *processor, "-O3", "-ffp-contract=fast"]
    command += ["-ffreestanding", "-S", "-xc", "-", "-o", "-"]
    text = emit(multiply_add, x, x).text
    assembly = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert conversion in assembly.stdout
    assert not any(instruction in assembly.stdout for instruction in fused)
