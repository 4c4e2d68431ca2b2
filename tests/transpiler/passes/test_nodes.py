"""What each node declares about itself is complete, and a node that declares nothing is refused."""

import dataclasses
import typing

import pytest

from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Buffer, Space
from polykern.transpiler.ir.verify import verify
from tests.transpiler.passes.building import INT, ONE, A, at, helper, kernel, loop, store

NODES = (*typing.get_args(ir.Expr), *typing.get_args(ir.Stmt))
OWN = ir.Var("own", Buffer(INT, Space.PRIVATE, (2,)))


def fields_of(node, *annotations):
    return {field.name for field in dataclasses.fields(node) if field.type in annotations}


@pytest.mark.parametrize("node", NODES)
def test_a_node_declares_every_field_that_holds_code(node):
    assert set(node.operand_fields) == fields_of(node, "Expr", "Element", "tuple[Expr, ...]")
    assert set(node.block_fields) == fields_of(node, "Block")
    if node not in (ir.Allocate, ir.Declare):  # which only declare theirs
        variables = fields_of(node, "Var", "Var | None", "tuple[Var, ...]")
        assert {node.assigned_field} - {""} == variables


def test_a_node_must_declare_its_operands():
    with pytest.raises(TypeError, match="operands"):

        class Exit(ir.Break):
            pass


def test_a_node_in_disguise_is_refused():
    class Pragma(ir.Comment, operands=""):
        pass

    with pytest.raises(InternalError, match="`Pragma` is no node of the IR"):
        verify(kernel(at(Pragma, "unroll")))


def test_a_statement_must_declare_its_effects():
    class Sleep(ir.Statement, operands=""):
        pass

    with pytest.raises(InternalError, match="`Sleep` does not declare its effects"):
        assert helper(loop(at(Sleep))).effects


def test_effects_reach_through_blocks_and_calls():
    waits = helper(at(ir.If, ONE, (), (at(ir.Barrier, "subgroup"),)), pure=False)
    outer = loop(at(ir.Assign, A, ONE), at(ir.Invoke, waits, ()), store(ONE, OWN))
    called = Effect.WAITS_FOR_SUBGROUP | Effect.ORDERS_MEMORY | Effect.IMPURE_CALL
    assert outer.effects == called | Effect.OWN_STORE


def test_a_caller_does_not_see_a_helpers_own_arrays():
    assert helper(store(ONE, OWN)).effects == Effect.NONE
    assert helper(store(ONE), pure=False).effects == Effect.STORE | Effect.IMPURE_CALL


def test_the_barriers_of_a_collective_order_nothing():
    body = helper(at(ir.Barrier), pure=False)
    collective = dataclasses.replace(body, meaning=ir.Collective("group", "reduce"))
    assert collective.effects == Effect.WAITS_FOR_GROUP | Effect.IMPURE_CALL
