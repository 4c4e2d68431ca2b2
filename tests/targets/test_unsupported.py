"""What a target lacks is refused at the user's line."""

import math

import numpy as np
import pytest

import polykern as pk
from polykern.targets.metal.profile import MISSING
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Scalar
from tests.targets.support import SPAN, array, function, kernel, op, store, text

VECTOR = pk.Array1D[pk.float32]
ZERO = ir.Literal(0, Scalar.INT32)


def refusal(function, target, *arguments, **launch):
    with pytest.raises(pk.UnsupportedError) as raised:
        pk.kernel(function).source(target, *arguments, **launch)
    assert raised.value.span.file == __file__
    assert raised.value.hint
    return raised.value.message, raised.value.span.text.strip()


def test_metal_has_no_float64_array():
    def copy(x, y):
        x[0] = 1
        x[1] = y[0]

    found = refusal(copy, "metal", VECTOR, pk.Array1D[pk.float64])
    assert found == ("Metal has no float64", "x[1] = y[0]")


def test_a_helpers_own_line_is_blamed():
    def precisely(v):
        return np.float32(np.float64(v) * math.pi)

    def scale(x):
        x[0] = precisely(x[0])

    assert refusal(scale, "metal", VECTOR)[1].startswith("return np.float32(")


def test_the_prelude_is_never_blamed():
    inner = Span("prelude.py", 7, 0, 1, "")
    x, out = ir.Var("x", Scalar.FLOAT32), array("out", Scalar.FLOAT32)
    ours = function("ours", [x], [ir.Return((op("erf", x),), span=inner)], [x], prelude=True)
    call = ir.Call(ours, (ir.Element(out, (ZERO,)),))
    with pytest.raises(pk.UnsupportedError, match="Metal has no erf") as raised:
        text(kernel([out], [store(out, ZERO, call)]), "metal")
    assert raised.value.span == SPAN


def test_metal_has_no_float64_in_a_struct_or_a_complex_number():
    def copy(x):
        x[0] = x[1]

    nested = np.dtype([("outer", [("inner", "f8")])])
    for dtype in (nested, np.complex128):
        assert refusal(copy, "metal", np.zeros(2, dtype)) == ("Metal has no float64", "x[0] = x[1]")


def test_metal_cannot_print():
    def show(x):
        print(x[0])

    assert refusal(show, "metal", VECTOR) == ("Metal has no printing", "print(x[0])")


@pytest.mark.parametrize("dtype", [pk.int64, pk.uint64])
def test_metal_gives_no_old_value_of_64_bits(dtype):
    def raise_to(x):
        x[1] = pk.atomic_max(x, 0, 5)

    message, line = refusal(raise_to, "metal", pk.Array1D[dtype])
    assert message.startswith("Metal has no 64-bit atomics")
    assert line == "x[1] = pk.atomic_max(x, 0, 5)"


@pytest.mark.parametrize("name", MISSING)
def test_metal_lacks_a_function(name):
    out = array("out", Scalar.FLOAT32)
    operands = [ir.Element(out, (ZERO,))] * OPERATIONS[name].arity
    with pytest.raises(pk.UnsupportedError, match=f"Metal has no {name}\n"):
        text(kernel([out], [store(out, ZERO, op(name, *operands))]), "metal")


def test_metal_has_31_buffers_and_scalars_take_one():
    def with_arrays(count):
        arrays = [array(f"a{k}", Scalar.INT32) for k in range(count)]
        return text(kernel(arrays, [store(a, ZERO, ZERO) for a in arrays]), "metal")

    assert "args [[buffer(30)]]" in with_arrays(30)
    with pytest.raises(pk.UnsupportedError, match="can pass this kernel 30 arrays, and it uses 31"):
        with_arrays(31)


@pytest.mark.parametrize(("target", "kilobytes"), [("metal", 32)])
def test_shared_memory_has_a_limit(target, kilobytes):
    def hoard(x, N: pk.constexpr):
        first = pk.shared(256, x.dtype)
        second = pk.shared(N, x.dtype)
        first[pk.local_id()] = second[pk.local_id()] = 1
        x[0] = first[0] + second[0]

    fits = 256 * (kilobytes - 1)
    assert f"= {fits};" in pk.kernel(hoard).source(target, VECTOR, fits, group_size=4)
    message, line = refusal(hoard, target, VECTOR, fits + 1, group_size=4)
    assert f"has {1024 * kilobytes:,} bytes of shared memory for a group" in message
    assert line == "second = pk.shared(N, x.dtype)"


def test_a_cuda_block_is_at_most_64_deep():
    def mark(x):
        x[pk.local_id(0)] = 1

    assert "threadIdx.z" in pk.kernel(mark).source("hip", VECTOR, group_size=(65, 1, 1))
    message, _ = refusal(mark, "cuda", VECTOR, group_size=(65, 1, 1))
    assert message == "CUDA allows 64 work-items on the first of a group's three axes, not 65"
