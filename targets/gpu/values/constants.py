"""Writes a constant struct or matrix once, under its name, in each function that uses it whole.

At a file's scope it would need an address space, and on some targets a load.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.types import Struct, Vector

_Path = tuple[int, ...]


def name_constants(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, _named)


def _named(function: ir.Function) -> ir.Function:
    statements = list(traversal.statements(function.body))
    assigned = {id(s.value) for s in statements if isinstance(s, ir.Assign)}
    variables: dict[str, tuple[ir.Var, ir.Expr]] = {}  # by `repr`, which tells the zeros apart
    members: dict[ir.Expr, ir.Expr] = {}  # in place of the constants that they were

    def whole(value: ir.Expr) -> ir.Expr:
        if not (isinstance(value, ir.Construct) and isinstance(value.type, Struct)):
            return traversal.map_operands(value, whole)
        users = _users_name(value)
        name = users or (id(value) not in assigned and _matrix_name(value))
        if not name:
            return traversal.map_operands(value, whole)
        new = ir.Var(name, value.type, generated=not users)
        var, _ = variables.setdefault(repr(value), (new, traversal.rewrite(value, _written_out)))
        members.update((leaf, vectors.at(var, path)) for path, leaf in _leaves(value) if users)
        return var

    def rewritten(block: ir.Block) -> ir.Block:
        return tuple(
            traversal.map_blocks(traversal.map_operands(s, whole), rewritten) for s in block
        )

    if not any(isinstance(e, ir.Construct) for s in statements for e in traversal.expressions(s)):
        return function
    body = [_with_members(statement, members) for statement in rewritten(function.body)]
    for var, value in variables.values():
        at = next(k for k, s in enumerate(body) if var in traversal.mentions((s,)))
        span = body[at].span
        while at and isinstance(body[at - 1], ir.Comment):
            at -= 1
        body.insert(at, builder.define(var, value, span))
    return replace(function, body=tuple(body))


def _with_members(statement: ir.Stmt, members: dict[ir.Expr, ir.Expr]) -> ir.Stmt:
    def member(value: ir.Expr) -> ir.Expr:
        is_constant = isinstance(_uncast(value), ir.Constant)
        return members.get(value, value) if is_constant else traversal.map_operands(value, member)

    if not members or isinstance(statement, ir.Allocate):
        return statement
    statement = traversal.map_operands(statement, member)
    return traversal.map_blocks(statement, lambda b: tuple(_with_members(s, members) for s in b))


def _leaves(value: ir.Expr, path: _Path = ()) -> Iterator[tuple[_Path, ir.Expr]]:
    if isinstance(value, ir.Construct) and isinstance(value.type, Struct):
        for k, item in enumerate(value.items):
            yield from _leaves(item, (*path, k))
    else:
        yield path, value


def _uncast(value: ir.Expr) -> ir.Expr:
    return value.operand if isinstance(value, ir.Cast) else value


def _users_name(value: ir.Expr) -> str | None:
    """The front end has named each number for it and the way there, as `IDENTITY_x_y`."""
    if isinstance(constant := _uncast(value), ir.Constant):
        return constant.name
    if not (isinstance(value, ir.Construct) and isinstance(value.type, Struct)):
        return None
    is_vector = isinstance(value.type, Vector)
    stems = set()
    for k, (member, item) in enumerate(zip(value.type.members, value.items, strict=True)):
        name, suffix = _users_name(item) or "", f"_{k if is_vector else member.name}"
        if not name.endswith(suffix):
            return None
        stems.add(name.removesuffix(suffix))
    return stems.pop() if len(stems) == 1 else None


def _matrix_name(value: ir.Construct) -> str | None:
    if len(vectors.shape_of(value)) < 2 or vectors.is_zero(value):
        return None
    numbers = {path: leaf.value for path, leaf in _leaves(value) if isinstance(leaf, ir.Literal)}
    if len(numbers) < vectors.type_of(value).size:
        return None
    is_identity = all(number == (len(set(path)) == 1) for path, number in numbers.items())
    return "identity" if is_identity else "coefficients"


def _written_out(value: ir.Expr) -> ir.Expr:
    match value:
        case ir.Constant():
            return value.value
        case ir.Cast(ir.Literal(int(number)), type) if type.is_float and abs(number) <= 256:
            return builder.number(number, type)  # which every float holds exactly
    return value
