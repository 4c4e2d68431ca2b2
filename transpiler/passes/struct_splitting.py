"""Gives each member of a struct or complex variable a variable of its own, and each member of a
shared or private array of them an array of its own.

Lanes' values of one member are then neighbours, and a member that is uniform, or a formula, is
seen to be so whatever the others are.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.costs import is_cheap
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, remains, retarget
from polykern.transpiler.ir.types import Buffer, Scalar, Struct, Type, as_struct

_Path = tuple[str, ...]


def split_structs(block: ir.Block) -> ir.Block:
    """The block has no struct for a parameter. It needs pruning and declaring afterwards."""
    viewed = {
        e.element.array for e in traversal.all_expressions(block) if isinstance(e, ir.Address)
    }
    viewed |= {s.element.array for s in traversal.statements(block) if isinstance(s, ir.Atomic)}
    splitter = _Splitter([var for var in traversal.mentions(block) if var not in viewed])
    return map_statements(block, splitter.statement) if _has_structs(block) else block


def _has_structs(block: ir.Block) -> bool:
    values = (*traversal.all_expressions(block), *traversal.writes(block))
    return any(as_struct(value.type) for value in values)


def _leaves(type: Type, path: _Path = ()) -> Iterator[tuple[_Path, Scalar]]:
    if struct := as_struct(type):
        for member in struct.members:
            yield from _leaves(member.type, (*path, member.name))
    else:
        assert isinstance(type, Scalar)
        yield path, type


def _member(value: ir.Expr, path: _Path) -> ir.Expr:
    for name in path:
        struct = as_struct(value.type)
        if struct and isinstance(value, ir.Construct):
            value = value.items[struct.members.index(struct.member(name))]
        else:
            value = ir.Field(value, name)
    return value


class _Splitter:
    def __init__(self, variables: list[ir.Var]) -> None:
        self._parts: dict[ir.Var, dict[_Path, ir.Var]] = {}
        for var in variables:
            self._split(var)

    def _split(self, var: ir.Var) -> None:
        whole = var.type
        value = whole.element if isinstance(whole, Buffer) else whole
        if as_struct(value):
            self._parts[var] = {
                path: ir.Var(
                    "_".join((var.name, *path)),
                    dataclasses.replace(whole, element=type) if isinstance(whole, Buffer) else type,
                    generated=True,
                )
                for path, type in _leaves(value)
            }

    def statement(self, statement: ir.Stmt) -> list[ir.Stmt]:
        out: list[ir.Stmt] = []
        match statement:
            case ir.Allocate(var) if var in self._parts:
                return [dataclasses.replace(statement, var=v) for v in self._parts[var].values()]
            case ir.Assign(var, value) if var in self._parts:
                out += remains(statement)
                self._assign(var, self._read(value), statement.span, out)
            case ir.Store(element) if as_struct(element.type):
                out += remains(statement)
                self._store(statement, out)
            case ir.Invoke(results=results):
                whole = {var: builder.twin(var) for var in results if var in self._parts}
                out.append(retarget(traversal.map_operands(statement, self._read), whole))
                for var, result in whole.items():
                    self._assign(var, result, statement.span, out)
            case _:
                out.append(traversal.map_operands(statement, self._read))
        return out

    def _read(self, expression: ir.Expr) -> ir.Expr:
        return traversal.rewrite(expression, self._read_root)

    def _read_root(self, expression: ir.Expr) -> ir.Expr:
        match expression:
            case ir.Var() if expression in self._parts and as_struct(expression.type):
                return _assemble(expression.type, iter(self._parts[expression].values()))
            case ir.Element(ir.Var() as array, indices) if array in self._parts:
                parts = self._parts[array].values()
                return _assemble(expression.type, (ir.Element(part, indices) for part in parts))
            case ir.Field(owner, name):
                return _member(owner, (name,))
        return expression

    def _open(self, value: ir.Expr, span: Span, out: list[ir.Stmt]) -> list[ir.Expr]:
        """The leaves of a value. What they share is computed once, in `out`."""
        if not as_struct(value.type):
            return [value]
        match value:
            case ir.Construct(items):
                return [leaf for item in items for leaf in self._open(item, span, out)]
            case ir.Select(condition, if_true, if_false):
                chosen = ir.Var("chosen", value.type, generated=True)
                self._split(chosen)
                then: list[ir.Stmt] = []
                otherwise: list[ir.Stmt] = []
                self._assign(chosen, if_true, span, then)
                self._assign(chosen, if_false, span, otherwise)
                out.append(ir.If(condition, tuple(then), tuple(otherwise), span=span))
                return list(self._parts[chosen].values())
        value = _settled(value, span, out)
        return [_member(value, path) for path, _ in _leaves(value.type)]

    def _assign(self, var: ir.Var, value: ir.Expr, span: Span, out: list[ir.Stmt]) -> None:
        parts = list(self._parts[var].values())
        values = [
            leaf if set(parts[:k]).isdisjoint(variables_read(leaf)) else _name(leaf, span, out)
            for k, leaf in enumerate(self._open(value, span, out))
        ]
        pairs = zip(parts, values, strict=True)
        out += (ir.Assign(part, leaf, span=span) for part, leaf in pairs if leaf is not part)

    def _store(self, store: ir.Store, out: list[ir.Stmt]) -> None:
        """Every load comes before the first store, which might change what it gives."""
        span, value = store.span, self._read(store.value)
        values = self._open(value, span, out)
        element = traversal.map_operands(store.element, self._read)
        if len(values) > 1:
            values = [_name(leaf, span, out) if accesses.loads(leaf) else leaf for leaf in values]
            element = _settled_element(element, span, out)
        for (path, _), leaf in zip(_leaves(value.type, store.members), values, strict=True):
            if isinstance(element.array, ir.Var) and element.array in self._parts:
                part = ir.Element(self._parts[element.array][path], element.indices)
                out.append(ir.Store(part, leaf, span=span))
            else:
                out.append(ir.Store(element, leaf, path, span=span))


def _assemble(type: Type, leaves: Iterator[ir.Expr]) -> ir.Expr:
    if struct := as_struct(type):
        assert isinstance(type, Scalar | Struct)
        return ir.Construct(tuple(_assemble(m.type, leaves) for m in struct.members), type)
    return next(leaves)


def _name(value: ir.Expr, span: Span, out: list[ir.Stmt], name: str = "value") -> ir.Var:
    var = ir.Var(name, value.type, generated=True)
    out.append(builder.define(var, value, span))
    return var


def _settled(value: ir.Expr, span: Span, out: list[ir.Stmt]) -> ir.Expr:
    """A struct that costs nothing to mention once for each member."""
    match value:
        case ir.Var():
            return value
        case ir.Field(owner, name):
            return ir.Field(_settled(owner, span, out), name)
        case ir.Element():
            return _settled_element(value, span, out)
    return _name(value, span, out)


def _settled_element(element: ir.Element, span: Span, out: list[ir.Stmt]) -> ir.Element:
    def settle(part: ir.Expr) -> ir.Expr:
        is_plain = all(map(is_cheap, traversal.expressions(part)))
        return part if is_plain else _name(part, span, out, "place")

    return traversal.map_operands(element, settle)
