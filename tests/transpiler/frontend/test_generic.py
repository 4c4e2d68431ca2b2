"""Code that is generic in its types, late binding, pinned types, and checked indices."""

import operator
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from polykern.targets.cpu.profile import PROFILE
from polykern.transpiler.frontend.kernel import lower_kernel
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import ArrayArgument, Specialisation
from tests.transpiler.frontend.harness import assert_runs_as_python, load


class Span(NamedTuple):
    low: pk.int16
    high: pk.float32

    def __add__(self, other):
        return Span(min(self.low, other.low), max(self.high, other.high))


@pk.kernel(group_size=8)
def tree_reduce(op, make, arrays, init, out):
    i = pk.local_id()
    value = make(*tuple(a[i] for a in arrays))
    element = pk.typeof(value)
    tile = pk.shared(8, element)
    tile[i] = value
    for step in (4, 2, 1):
        pk.barrier()
        if i < step:
            tile[i] = op(tile[i], tile[i + step])
    if i == 0:
        out[(0,) * out.ndim] = tile[0] if init is None else op(element(init), tile[0])


def nested(a, b):
    (count, (total, span)), (more, (part, other)) = a, b
    return count + more, (total + part, span + other)


KEYS = np.array([5, 3, 9, 3, -4, 7, -4, 0], np.int16)
VALUES = np.arange(8, dtype=np.float32)[::-1] / 4
SPAN = pk.dtype(Span)


@pytest.mark.parametrize(
    ("op", "make", "init", "dtype", "expected"),
    [
        (operator.add, operator.mul, 100, "f4", 100 + (KEYS * VALUES).sum()),
        (min, lambda k, v: (k, v), None, "i2, f4", (-4, 0.25)),
        (operator.add, Span, (-9, 0), SPAN, (-9, 1.75)),
        (
            nested,
            lambda k, v: (1, (v, Span(k, v))),
            0,
            [("n", "i4"), ("rest", [("total", "f4"), ("span", SPAN)])],
            (8, (7, (-4, 1.75))),
        ),
    ],
)
def test_one_kernel_serves_scalars_tuples_and_structs(op, make, init, dtype, expected):
    out = np.zeros((1, 1), dtype)
    tree_reduce(op, make, (KEYS, VALUES), init, out, groups=1)
    assert out.item() == expected


def test_dtypes_are_constants():
    @pk.kernel
    def facts(p, x, out):
        pair = pk.typeof((x[0], 1.5))
        truths = (
            pk.typeof(x[0]) == np.int16,
            pk.typeof(1) == np.int64,
            pk.typeof(x[0] * 0.5).kind == "f",
            pk.typeof(p[0]) == p.dtype == pk.dtype(Span) == Span,
            pair.kind == "V",
            pair.names == ("f0", "f1"),
            x.dtype.names is None,
            p.dtype["low"] == p.low.dtype == x.dtype,
            pair.itemsize == p.itemsize == p[0].itemsize == 8,
            np.iinfo(pk.typeof(p[0].low)).max == 32767,
            isinstance(pair((1, 2)), tuple) and isinstance(x[0], np.integer),
        )
        out[0] = len(pk.private(sum(truths), np.int8))
        for name in p.dtype.names:
            p[0][name] += pk.typeof(x[0])(2.5)

    p, out = np.ones(1, SPAN), np.zeros(1, np.int32)
    facts(p, KEYS, out, ndrange=1)
    assert (out.item(), p.item()) == (11, (3, 3))


def test_an_array_of_a_tuples_dtype_gives_tuples():
    @pk.kernel
    def widen(pairs, out):
        out[0] = sum(pairs[0] + pairs[1][:1])

    dtype = pk.typeof((np.int8(0), 0.0))
    assert dtype == np.dtype("i1, f4", align=True)
    out = np.zeros(1, np.float32)
    widen(np.array([(1, 0.5), (2, 8)], dtype), out, ndrange=1)
    assert out[0] == 3.5
    with pytest.raises(pk.Error, match=r"a\.dtype"):
        pk.typeof(out)


def test_the_parts_of_a_complex_array_are_arrays():
    @pk.kernel
    def parts(z):
        i = pk.global_id()
        z.real[i] += z.imag[i] + z[i].conjugate().imag * 3

    assert_runs_as_python(parts, np.array([1 + 2j, 3 - 4j], np.complex64), ndrange=2)


@pytest.mark.parametrize("value", ["out", "()", "(1, None)"])
def test_typeof_refuses_what_memory_cannot_hold(tmp_path, value):
    module = load(tmp_path, f"@pk.kernel\ndef k(out):\n    pk.private(1, pk.typeof({value}))")
    with pytest.raises(pk.CompileError, match="needs a number, a struct or a tuple of those"):
        module.k.source("cpu", VALUES)


def same(function):
    return function


def test_functions_see_their_variables_late():
    @pk.kernel
    def late(x, out):
        shared = tuple(lambda: k for k in range(3))  # noqa: B023
        own = tuple(lambda k=k: k for k in range(3))
        at_once = tuple((lambda: k)() for k in range(3))
        v = x[0]
        read = same(lambda: v)
        v = x[1]
        out[0], out[1], out[2], out[3] = shared[0](), own[1](), at_once[0], read()

    assert_runs_as_python(late, KEYS, np.zeros(4))


def test_an_annotation_pins_only_the_assignments_that_it_reaches():
    @pk.kernel
    def pinned(x, out):
        if x[0] < 0:
            v: pk.int8 = 1
            u: pk.int8 = 1
            out[2] = u
        else:
            v = x[0] * 100
        u = x[0] * 100
        w: pk.int8 = 0
        for _ in range(3):
            w += x[0] * 20
        out[0], out[1], out[2] = v, u, w

    out = np.zeros(3, np.int32)
    pinned(KEYS, out, ndrange=1)
    assert out.tolist() == [500, 500, 44]


def test_a_checked_kernel_bounds_every_index():
    def indexed(a, wide, p):
        i = pk.global_id()
        tile = pk.private(4, np.float32, fill=0)
        first, second = a[wide[0]]
        a[i, -1] = (1.5, 2.5)[i] + tile[i] + tile[3] + first + second
        p.low[i] = p[2].high
        for v in tile:
            pk.atomic_add(a, (i, 1), v)

    arguments = (
        ArrayArgument(Scalar.FLOAT32, 2),
        ArrayArgument(Scalar.UINT64, 1),
        ArrayArgument(pk.Array1D[Span].element, 1),
    )

    def checks(checked):
        body = lower_kernel(
            indexed, Specialisation(arguments, checked=checked), PROFILE
        ).kernel.function.body
        return {
            (e.span.text[e.span.column : e.span.end_column], e.array, e.axis, str(e.index.type))
            for statement in traversal.statements(body)
            for e in traversal.expressions(statement)
            if isinstance(e, ir.Bounded) and e.tested == checked
        }

    assert checks(False) == checks(True)
    assert checks(True) == {
        ("wide[0]", "wide", 0, "int"),
        ("a[wide[0]]", "a", 0, "uint64"),
        ("first, second", "a", 0, "int"),
        ("a[i, -1]", "a", 0, "int"),
        ("a[i, -1]", "a", 1, "int"),
        ("(1.5, 2.5)[i]", "1.5, 2.5", 0, "int"),
        ("tile[i]", "tile", 0, "int"),
        ("p.low[i]", "p.low", 0, "int"),
        ("p[2]", "p", 0, "int"),
        ("pk.atomic_add(a, (i, 1), v)", "a", 0, "int"),
        ("pk.atomic_add(a, (i, 1), v)", "a", 1, "int"),
    }
