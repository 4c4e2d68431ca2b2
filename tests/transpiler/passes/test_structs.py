import numpy as np
import pytest

from polykern.targets import emit
from polykern.transpiler import passes, structs
from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar, Space
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.narrowing import Policy
from tests.transpiler.passes.building import HALF, INT, ONE, SOURCE, SPAN, A, at, kernel, store

PAIR = structs.laid_out("Pair", [("first", INT), ("second", INT)])
NESTED = structs.laid_out("Nested", [("pair", PAIR), ("z", Scalar.COMPLEX64)])
LOADED = ir.Element(SOURCE, (ONE,))
Z = ir.Construct((HALF, HALF), Scalar.COMPLEX64)


def shown(*body):
    result = passes.normalise(kernel(*body), None, Policy())
    verify(result, normalised=True)
    return emit(result, "python").text


def in_shared_memory(type):
    array = ir.Var("tile", Buffer(type, Space.SHARED, (2,)))
    return at(ir.Allocate, array, (ir.Literal(2, INT),)), ir.Element(array, (ONE,))


def test_a_temporary_that_is_only_taken_apart_is_never_built():
    nested = ir.Var("nested", NESTED, generated=True)
    text = shown(
        at(ir.Assign, A, LOADED),
        at(ir.Assign, nested, ir.Construct((ir.Construct((A, ONE), PAIR), Z), NESTED)),
        store(ir.Field(ir.Field(nested, "pair"), "second")),
    )
    assert text.endswith("(out: Pointer[int32]) -> None:\n    out[1] = 1\n")


def test_a_member_that_checks_an_index_is_not_dropped():
    checked = ir.Element(SOURCE, (ir.Bounded(ONE, ONE, "source", 0, SPAN),))
    text = shown(store(ir.Field(ir.Construct((checked, ONE), PAIR), "second")))
    assert "fault, pk.global_id(0))" in text


def test_structs_are_shown_as_classes():
    allocate, element = in_shared_memory(NESTED)
    pair = ir.Field(element, "pair")
    rebuilt = ir.Construct((ir.Field(pair, "first"), ir.Field(pair, "second")), PAIR)
    more = ir.Op("add", (ir.Field(pair, "first"), ONE), INT)
    text = shown(
        allocate,
        at(ir.Store, element, ir.Construct((rebuilt, Z), NESTED)),
        at(ir.Store, element, more, ("pair", "first")),
        store(more),
    )
    assert "class Pair(NamedTuple):\n    first: int32\n    second: int32\n" in text
    assert text.index("class Pair") < text.index("class Nested(NamedTuple):\n    pair: Pair\n")
    assert (
        "tile[1] = Nested(tile[1].pair, complex(0.5, 0.5))\n    tile[1].pair.first += 1\n" in text
    )


def test_any_dtype_is_shown_as_valid_python_with_its_layout():
    record = structs.of_dtype(
        np.dtype([("a b", "i1"), ("class", "i4"), ("_a_b", "i4"), ("a_b", "i4")])
    )
    allocate, element = in_shared_memory(record)
    text = shown(allocate, store(ir.Field(element, "class")))
    assert "class Record(NamedTuple):  # 13 bytes\n    a_b: int8  # at byte 0\n" in text
    names = {}
    exec(text.partition("@pk.kernel")[0], names)
    assert names["Record"]._fields == ("a_b", "class_", "field_a_b", "a_b_")


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        (store(ir.Field(ir.Construct((ONE, HALF), PAIR), "first")), "float32 is given for int32"),
        (store(ir.Cast(Z, INT)), "complex64 is cast"),
        (at(ir.Print, ("", ""), (Z,)), "printed whole"),
        (at(ir.Exchange, "shuffle", (Z, ONE), ir.Var("z", Z.type)), "shuffled whole"),
        (at(ir.Exchange, "ballot", (ONE,), A), "int32 is given for bool"),
        (
            store(ir.Cast(ir.Op("sqrt", (ir.Cast(ONE, Scalar.FLOAT16),), Scalar.FLOAT16), INT)),
            "halves",
        ),
    ],
)
def test_verify_refuses_a_misused_struct_or_half(statement, problem):
    with pytest.raises(InternalError, match=problem):
        verify(kernel(statement))
