from dataclasses import replace

import pytest

from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.verify import verify
from tests.transpiler.passes.building import (
    FLOAT,
    HALF,
    INT,
    LATER_A,
    ONE,
    OUT,
    SOURCE,
    TILE,
    A,
    K,
    at,
    helper,
    kernel,
    loop,
    store,
)

BROKEN = {
    "float32 is given for int32": [store(HALF)],
    "`add` takes 2 operands": [store(ir.Op("add", (ONE,), INT))],
    "`sqrt` does not take int32": [store(ir.Op("sqrt", (ONE,), INT))],
    "`lt` of int32 does not give int32": [store(ir.Op("lt", (ONE, ONE), INT))],
    "no operation `divide`": [store(ir.Op("divide", (ONE, ONE), INT))],
    "is not a value of int32": [store(ir.Literal(1 << 31, INT))],
    "is not a value of float32": [store(ir.Cast(ir.Literal(0.1, FLOAT), INT))],
    "an index is float32": [store(ir.Element(OUT, (HALF,)))],
    "2 indices for 1 axes": [store(ir.Element(OUT, (ONE, ONE)))],
    "there is no local_id": [store(ir.Id("local_id", 1, INT))],
    "a read-only pointer is written": [store(ONE, SOURCE)],
    "writable=False. is given for": [at(ir.Assign, OUT, SOURCE)],
    "an address has another type": [store(ONE, ir.Address(ir.Element(SOURCE, (ONE,)), OUT.type))],
    "int32 is given for bool": [at(ir.If, ONE, ())],
    "outside any loop": [at(ir.Break)],
    "allocation is in an inner block": [loop(at(ir.Allocate, TILE, (ONE,)))],
    "`tile` is not in scope": [store(ONE, TILE)],
    "`k` is not in scope": [loop(), store(K)],
    "`k` cannot be assigned": [loop(at(ir.Assign, K, ONE))],
    "a body changes its range": [at(ir.Assign, A, ONE), loop(at(ir.Assign, A, ONE), stop=A)],
    "direction is not its step's sign": [loop(direction=-1)],
    "`a` is not in scope": [loop(at(ir.Assign, A, ONE, "const")), store(A)],
    "`a` cannot be assigned": [at(ir.Assign, A, ONE, "const"), at(ir.Assign, A, ONE)],
    "`a` is declared twice": [at(ir.Declare, A), at(ir.Declare, A)],
    "`a` may be read unassigned": [at(ir.Declare, A), loop(at(ir.Assign, A, ONE)), store(A)],
    "are live at once": [at(ir.Assign, A, ONE), loop(at(ir.Assign, LATER_A, ONE)), store(A)],
    "a helper reads an id": [
        at(ir.Invoke, helper(at(ir.Assign, A, ir.Id("local_id", 0, INT))), ())
    ],
    "it allocates shared memory": [at(ir.Invoke, helper(at(ir.Allocate, TILE, (ONE,))), ())],
    "a pure function has an effect": [at(ir.Invoke, helper(at(ir.Barrier)), ())],
    "a path returns nothing": [store(ir.Call(helper(results=(K,)), ()))],
    "is not pure with one result": [
        store(ir.Call(helper(at(ir.Return, (ONE,)), results=(K,), pure=False), ()))
    ],
    "1 values are given for 0": [at(ir.Invoke, helper(), (ONE,))],
    "1 values are given for 2": [at(ir.Atomic, "cas", ir.Element(OUT, (ONE,)), (ONE,))],
}


@pytest.mark.parametrize("message", BROKEN)
def test_broken_ir_is_rejected(message):
    with pytest.raises(InternalError, match=message):
        verify(kernel(*BROKEN[message]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([store(ir.Op("floor_div", (ONE, ONE), INT))], "no operation `floor_div`"),
        ([at(ir.Assign, A, ONE), store(A)], "`a` is not in scope"),
    ],
)
def test_raw_ir_is_not_normalised(body, message):
    verify(kernel(*body))
    with pytest.raises(InternalError, match=message):
        verify(kernel(*body), normalised=True)


def test_each_parameter_has_a_binding():
    with pytest.raises(InternalError, match="parameters and bindings differ"):
        verify(replace(kernel(), bindings=()))
