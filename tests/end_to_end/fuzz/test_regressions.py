"""Faults that random kernels have found."""

from pathlib import Path

import numpy as np
import pytest

import polykern as pk
from tests.end_to_end.fuzz.differential import compare
from tests.support.random_kernels.programs import Program

ZERO = 0.0


@pytest.mark.parametrize("grown", ["(z, z)", "(z, z, n)", "(n, (z, z))"])
def test_a_tuple_that_grows_after_an_error_is_refused_at_once(grown):
    text = f"def kernel(x, n):\n    z = min[x]\n    while n:\n        z = {grown}"
    with pytest.raises(pk.CompileError, match=r"z = min\[x\]"):
        pk.kernel_from_source(text, "kernel").source("cuda", np.zeros(3), 3)


def test_a_tuple_may_still_grow_in_an_unrolled_loop():
    lines = ["def kernel(x):", "z = ()", "for k in pk.unroll(range(9)):", "    z = (*z, x[k])"]
    x = np.arange(9)
    pk.kernel_from_source("\n    ".join([*lines, "x[0] = sum(z)"]), "kernel")(
        x, ndrange=1, device="sim"
    )
    assert x[0] == 36


@pytest.mark.needs("opencl")
def test_on_pocl_a_uniform_loop_inside_a_divergent_one():
    program = Program.loads(Path(__file__).with_name("divergent_loop.txt").read_text("utf-8"))
    tally = compare([program], {"opencl:0": 1, "opencl:1": 1})
    assert tally.counts["opencl:1"] == 1 and not tally.failures


def test_on_sim_a_branch_may_change_its_own_condition():
    @pk.kernel
    def once(flags, counts):
        i = pk.global_id()
        flag = flags[i]
        if flag:  # noqa: SIM108
            flag = False
        else:
            flag = True
        pk.atomic_add(counts, i, 1 + flag)

    counts = np.zeros(2, np.int32)
    once(np.array([True, False]), counts, ndrange=2, device="sim")
    assert counts.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [np.float16, pk.bfloat16])
def test_a_negated_test_of_halves(dtype):
    @pk.kernel
    def differ(x, out):
        i = pk.global_id()
        out[i, 0], out[i, 1] = not x[i] == 1.5, not x[i]  # noqa: SIM201

    out = np.zeros((3, 2), bool)
    differ(np.array([1.5, -0.0, np.nan], dtype), out, ndrange=3)
    assert out.tolist() == [[False, False], [True, True], [True, False]]


@pytest.mark.parametrize("dtype", [np.float16, pk.bfloat16, np.float32, np.float64])
def test_zero_minus_zero_is_positive(dtype):
    @pk.kernel
    def differences(n, x, out):
        i = pk.global_id()
        real = x.dtype.type
        zero = real(0)
        remainder = real(0)
        remainder -= n[i]
        out[i, 0] = 0 - real(n[i])
        out[i, 1] = ZERO - abs(x[i])
        out[i, 2] = zero - abs(x[i])
        out[i, 3] = -abs(x[i]) + 0
        out[i, 4] = 0 + -real(n[i])
        out[i, 5] = zero - (1.0 if x[i] > 1 else 0.0)
        out[i, 6] = zero - (x[i] > 1)
        out[i, 7] = abs(x[i]) * -1 + 0
        out[i, 8] = remainder
        out[i, 9] = (i - i) - abs(x[i])

    out = np.ones((2, 10), dtype)
    differences(np.array([0, 1], np.int8), np.array([0, 1], dtype), out, ndrange=2)
    assert out.tolist() == [[0] * 10, [-1, -1, -1, -1, -1, 0, 0, -1, -1, -1]]
    assert not np.signbit(out[0].astype(np.float32)).any()


@pytest.mark.parametrize("width", [2, 4, 8])
@pytest.mark.parametrize(("wide", "narrow"), [(np.float64, np.float32), (np.float32, np.float16)])
def test_a_rounding_stays_when_its_result_is_widened(wide, narrow, width):
    @pk.kernel
    def rounded(x, out, narrow, width: pk.constexpr):
        for k in pk.unroll(range(width)):
            out[k] = narrow(x[k])

    x = np.array([0.1, 1.1, np.nan, -0.0, -2.3, np.inf, 1e-7, 9.9], wide)[:width]
    out = np.zeros_like(x)
    rounded(x, out, narrow, width, ndrange=1)
    assert out.tobytes() == x.astype(narrow).astype(wide).tobytes()


@pytest.mark.parametrize("rounds", [0, 1, 4])
def test_a_while_loop_ends_for_work_items_that_skip_its_gather(rounds):
    @pk.kernel
    def weighted(x, out, rounds):
        i = pk.global_id()
        total, left = 0, rounds
        while left > 0:
            if i < x.shape[0]:
                total += x[i, 1] * left
            left -= 1
        out[i] = total

    x, out = np.arange(60, dtype=np.int32).reshape(20, 3), np.ones(50, np.int32)
    assert "own_x" in weighted.source("cpu", x, out, rounds)
    weighted(x, out, rounds, ndrange=50)
    assert out.tolist() == [*x[:, 1] * sum(range(rounds + 1)), *[0] * 30]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_product_is_not_fused_against_the_option(dtype):
    @pk.kernel(fma=False)
    def multiply(a, b, out):
        i = pk.global_id()
        out[i] = a[i] * b[i]

    a, b, out = (np.random.default_rng(0).normal(size=(3, 500, 2)) @ [1, 1j]).astype(dtype)
    multiply(a, b, out, ndrange=len(out))
    assert out.real.tolist() == (a.real * b.real - a.imag * b.imag).tolist()
    assert out.imag.tolist() == (a.real * b.imag + a.imag * b.real).tolist()
