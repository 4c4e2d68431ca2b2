"""Defines the routines' shared arrays and the work-item's position in the kernel, and passes them
down to each function that needs them."""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.emulated_subgroups.routines import Routines
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Pointer


def pass_down(kernel: ir.Kernel, routines: Routines) -> ir.Kernel:
    zero = ir.Literal(0, kernel.index_type)
    free: list[ir.Expr] = [routines.position, *routines.arrays]
    done: dict[ir.Function, ir.Function] = {}
    needs: dict[ir.Function, list[ir.Expr]] = {}

    def argument(need: ir.Expr) -> ir.Expr:
        if isinstance(need.type, Buffer):
            return ir.Address(
                ir.Element(need, (zero,)), Pointer(need.type.element, need.type.space)
            )
        return need

    def call(statement: ir.Stmt) -> ir.Block:
        if isinstance(statement, ir.Invoke):
            arguments = (*statement.arguments, *map(argument, needs[statement.function]))
            return (replace(statement, function=done[statement.function], arguments=arguments),)
        return (statement,)

    *helpers, root = traversal.functions(kernel.function)
    for function in helpers:
        body = map_statements(function.body, call)
        named = {e for s in traversal.statements(body) for e in _leaves(s)}
        needs[function] = [need for need in free if need in named]
        own = {
            need: ir.Var(_name(need), argument(need).type, generated=True)
            for need in needs[function]
        }
        parameters = (*function.parameters, *own.values())
        changed = replace(function, parameters=parameters, body=_replaced(body, own))
        done[function] = changed if own else function  # what calls a needy function is needy

    span, position = root.span, ir.Var("position", kernel.index_type, generated=True)
    head: list[ir.Stmt] = []
    for array in routines.arrays:
        assert isinstance(array.type, Buffer)
        head.append(ir.Allocate(array, (replace(zero, value=array.type.shape[0]),), span=span))
    head.append(ir.Assign(position, _linear_id(kernel), span=span))
    body = _replaced(map_statements(root.body, call), {routines.position: position})
    return replace(kernel, function=replace(root, body=(*head, *body)))


def _leaves(statement: ir.Stmt) -> list[ir.Expr]:
    return [e for e in traversal.expressions(statement) if isinstance(e, ir.Var | ir.Id)]


def _name(need: ir.Expr) -> str:
    return need.name if isinstance(need, ir.Var) else "position"


def _replaced(block: ir.Block, variables: dict[ir.Expr, ir.Var]) -> ir.Block:
    def change(expression: ir.Expr) -> ir.Expr:
        match expression:
            case ir.Var() | ir.Id():
                return variables.get(expression, expression)
            case ir.Address(ir.Element(ir.Var(type=Pointer()) as array)) if (
                array in variables.values()
            ):
                return array
        return expression

    return traversal.rewrite_block(block, change)


def _linear_id(kernel: ir.Kernel) -> ir.Expr:
    assert kernel.group_size
    linear: ir.Expr = ir.Id("local_id", 0, kernel.index_type)
    for axis, size in enumerate(kernel.group_size[1:], 1):
        linear = builder.op(
            "add", builder.op("mul", linear, size), ir.Id("local_id", axis, kernel.index_type)
        )
    return linear
