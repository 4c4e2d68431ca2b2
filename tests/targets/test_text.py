"""What the text looks like, where no compiler or result would show a fault."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import polykern as pk
from polykern import targets
from polykern.conformance._kernels import CASES
from polykern.targets.c.dialect import Dialect
from polykern.targets.c.expressions import Printer
from polykern.targets.names import Names
from polykern.targets.wrapping import WIDTH, wrap
from polykern.transpiler import limits
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from tests.support.helpers import ROOT, load_module
from tests.targets import kernels
from tests.targets.support import (
    GPUS,
    SPAN,
    array,
    function,
    kernel,
    op,
    store,
)

INT, FLOAT, LONG, BOOL = Scalar.INT32, Scalar.FLOAT32, Scalar.INT64, Scalar.BOOL
a, b, c = (ir.Var(name, INT) for name in "abc")
x, y, z = (ir.Var(name, FLOAT) for name in "xyz")
p, q, r = (ir.Var(name, BOOL) for name in "pqr")
u = ir.Var("u", Scalar.UINT16)
VECTOR = pk.Array1D[pk.float32]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (op("add", op("add", x, y), z), "x + y + z"),
        (op("add", x, op("add", y, z)), "x + (y + z)"),
        (op("mul", op("sub", a, b), c), "(a - b) * c"),
        (op("neg", op("neg", x)), "-(-x)"),
        (op("neg", ir.Literal(-1, INT)), "-(-1)"),
        (op("sub", a, ir.Literal(-1, INT)), "a - -1"),
        (op("logical_or", p, op("logical_and", q, r)), "p || (q && r)"),
        (op("bit_and", a, op("add", b, c)), "a & (b + c)"),
        (op("shl", a, op("add", b, c)), "a << (b + c)"),
        (op("eq", op("lt", a, b), p), "(a < b) == p"),
        (op("eq", op("logical_not", p), q), "(!p) == q"),
        (op("logical_not", ir.Cast(a, BOOL)), "a == 0"),
        (op("logical_not", op("lt", x, y)), "!(x < y)"),
        (op("mul", u, u), "(unsigned short)((unsigned)u * u)"),
        (op("div", ir.Cast(a, FLOAT), ir.Cast(b, FLOAT)), "(float)a / b"),
        (op("mul", ir.Cast(a, LONG), ir.Literal(2, LONG)), "(long long)a * 2"),
        (op("shl", ir.Literal(1, LONG), a), "1LL << a"),
        (
            ir.Select(p, ir.Select(q, a, b, INT), ir.Select(r, b, c, INT), INT),
            "p ? (q ? a : b) : r ? b : c",
        ),
        (ir.Literal(-(2**31), INT), "(-2147483647 - 1)"),
        (ir.Literal(2**64 - 1, Scalar.UINT64), "18446744073709551615ULL"),
        (ir.Literal(float(np.float32(0.1)), FLOAT), "0.1f"),
        (ir.Literal(float(np.float32(1e20)), FLOAT), "1e+20f"),
        (ir.Literal(2.0**40, FLOAT), "1.0995116e+12f"),
        (ir.Literal(-0.0, FLOAT), "-0.0f"),
        (ir.Literal(2, Scalar.FLOAT64), "2.0"),
    ],
)
def test_expression(expression, expected):
    names = Names(function("example", [a, b, c, x, y, z, p, q, r, u], []))
    assert Printer(Dialect(), names).code(expression).text == expected


def test_a_long_line_breaks_where_it_binds_least():
    term = "first_operand[i + 1] * second_operand[j - 1]"
    assert wrap(f"    total = {term} + {term} - {term};  // a // comment, with + in it") == [
        "    // a // comment, with + in it",
        f"    total = {term}",
        f"        + {term}",
        f"        - {term};",
    ]


def test_saxpy():
    assert CASES["saxpy"].source("cuda").partition("\n\n")[2] == (
        'extern "C" __global__ void saxpy(\n'
        "    float a, const float* __restrict__ x, float* __restrict__ y, int ndrange)\n"
        "{\n"
        "    const int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
        "    if (i >= ndrange) return;\n"
        "    y[i] = a * x[i] + y[i];\n"
        "}\n"
    )


@pytest.mark.parametrize("target", ["cuda", "hip", "sycl", "opencl"])
def test_restrict_is_only_where_it_is_true(target):
    memory = np.zeros(8, np.float32)
    saxpy = CASES["saxpy"].kernel
    assert "restrict" in saxpy.source(target, 2.0, memory[:4], memory[4:])
    assert "restrict" not in saxpy.source(target, 2.0, memory[:5], memory[3:])
    assert "restrict" not in kernels.CASES["changed_parameters"].source(target)
    talks = kernels.CASES["talks_through_global_memory"].source(target)
    assert "float* cells" in talks
    assert "kernel_args_restrict" not in talks


@pytest.mark.parametrize(
    ("target", "exact", "fast"),
    [
        ("cuda", "", "--prec-div=false"),
        ("hip", "", "-ffast-math"),
        ("sycl", "-fp-model=precise", "-fp-model=fast"),
        ("metal", "precise::sqrt", "math_mode(relaxed)"),
        ("opencl", "correctly-rounded", "-cl-mad-enable"),
    ],
)
def test_fast_math_is_asked_for(target, exact, fast):
    def root(x):
        x[0] = np.sqrt(x[0])

    default = pk.kernel(root).source(target, VECTOR)
    assert exact in default
    assert fast not in default
    assert fast in pk.kernel(root, fast_math=True).source(target, VECTOR)


@pytest.mark.parametrize("target", GPUS)
def test_the_source_map_follows_wrapped_lines(target):
    out, long = array("out", INT), a
    for _ in range(40):
        long = op("add", long, a)
    statement = replace(store(out, a, long), span=SPAN._replace(line=7))
    emitted = targets.emit(kernel([out, a], [statement]), target)
    lines = list(zip(emitted.text.splitlines(), emitted.source_map, strict=True))
    assert lines[0][1] is None
    origins = [origin for line, origin in lines if "+ a" in line or "+ args.a" in line]
    assert len(origins) > 1
    assert set(origins) == {(SPAN.file, 7)}


@pytest.mark.parametrize(
    ("extent", "grid"),
    [((5,), (5,)), ((2, 3), (3, 2)), ((2, 3, 5), (5, 3, 2)), ((2, 3, 5, 7, 11), (11, 7, 30))],
)
def test_the_last_axis_is_x_and_the_first_ones_share_z(extent, grid):
    plan = targets.emit(replace(kernel([], []), rank=len(extent)), "cuda").plan
    assert plan.grid(extent) == grid
    assert [(p.part, p.axis) for p in plan.parameters] == [
        ("global_size", axis) for axis in range(len(extent))
    ]


def test_the_deepest_kernels_are_written(tmp_path):
    depth = limits.BLOCK_DEPTH - 5
    nest = "".join(f"{' ' * k}if x[{k}] > 0:\n" for k in range(1, depth))
    total = " + ".join(["x[1]"] * (limits.EXPRESSION_DEPTH - 5))
    module = load_module(tmp_path, f"def deep(x):\n{nest}{' ' * depth}x[0] = {total}\n")
    for target in GPUS:
        assert pk.kernel(module.deep).source(target, VECTOR).count("x[1]") == len(total) // 7 + 2


def test_the_text_is_the_same_in_every_process():
    script = (
        "from tests.targets.kernels import CASES\n"
        f"for target in {GPUS}:\n"
        "    for name in 'changed_parameters', 'atomics-float32', 'unusual_constants':\n"
        "        print(CASES[name].source(target))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
    assert max(map(len, first.splitlines())) <= WIDTH
