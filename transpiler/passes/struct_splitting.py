"""Gives the members of a struct or a complex number variables of their own. This is known
as scalar replacement of aggregates.

`unpack_structs` does it for every target, only to the temporaries that are built to be taken apart,
so that the user's structs stay whole in the text. `split_structs` does it to every variable, and
gives each member of a shared or private array an array of its own. Lanes' values of one member are
then neighbours, and an analysis sees each member apart from the others.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.costs import is_cheap
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, folding, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions, map_statements, remains, retarget
from polykern.transpiler.ir.types import (
    Buffer,
    Data,
    Member,
    Pointer,
    Scalar,
    Space,
    Struct,
    Type,
    Vector,
    as_struct,
)

_Path = tuple[str, ...]


def unpack_structs(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, _unpack)


def split_structs(block: ir.Block) -> ir.Block:
    """The block has no declarations, and no struct for a parameter. This leaves dead code,
    and large vectors whole."""
    if not _has_structs(block):
        return block
    viewed = {
        e.element.array for e in traversal.all_expressions(block) if isinstance(e, ir.Address)
    }
    viewed |= {s.element.array for s in traversal.statements(block) if isinstance(s, ir.Atomic)}
    variables = [var for var in traversal.mentions(block) if var not in viewed]
    variables = [var for var in variables if not vectors.is_large(vectors.shape_of(var))]
    return map_statements(block, _Splitter(variables, to_scalars=True).statement)


def without_repacking(expression: ir.Expr) -> ir.Expr:
    """`Point(p.x, p.y)` is `p`, and `Point(a, b).x` is `a`."""
    match expression:
        case ir.Field(ir.Construct() as owner, name):
            return _member(owner, (name,))
        case ir.Construct((ir.Field(source), *_) as items, type) if source.type == type:
            if items == tuple(ir.Field(source, member.name) for member in _members(type)):
                return source
    return expression


def _unpack(function: ir.Function) -> ir.Function:
    if not any(isinstance(e, ir.Construct) for e in traversal.all_expressions(function.body)):
        return function
    body = traversal.rewrite_block(function.body, without_repacking)
    while chosen := _only_taken_apart(body, function.parameters):  # once for each level of nesting
        body = map_statements(body, _Splitter(chosen, to_scalars=False).statement)
        body = traversal.rewrite_block(body, without_repacking)
    return replace(function, body=body)


def _only_taken_apart(body: ir.Block, parameters: tuple[ir.Var, ...]) -> list[ir.Var]:
    """The temporaries that are built once, and never read whole."""
    writes = Counter((*parameters, *traversal.writes(body)))
    rows = _stored_rows(body)
    whole_reads: Counter[ir.Var] = Counter()
    for expression in traversal.all_expressions(body):
        if isinstance(expression, ir.Var):
            whole_reads[expression] += 1
        elif isinstance(expression, ir.Field) and isinstance(expression.owner, ir.Var):
            whole_reads[expression.owner] -= 1
    return [
        s.var
        for s in traversal.statements(body)
        if isinstance(s, ir.Assign) and isinstance(s.value, ir.Construct)
        if s.var.generated and s.var.slot is None and s.var not in variables_read(s.value)
        if writes[s.var] == 1 and not whole_reads[s.var] and s.var not in rows
    ]


def _stored_rows(body: ir.Block) -> set[ir.Var]:
    """The vectors whose elements go to a row of memory, which a target may write as one."""
    stored: Counter[ir.Var] = Counter()
    for statement in traversal.statements(body):
        if isinstance(statement, ir.Store | ir.Atomic):
            array = statement.element.array.type
            if isinstance(array, Pointer | Buffer) and array.space is not Space.PRIVATE:
                stored.update(variables_read(statement))
    return {v for v, count in stored.items() if isinstance(v.type, Vector) and count == v.type.size}


def _has_structs(block: ir.Block) -> bool:
    values = (*traversal.all_expressions(block), *traversal.writes(block))
    return any(as_struct(value.type) for value in values)


def _members(type: Type) -> tuple[Member, ...]:
    struct = as_struct(type)
    return struct.members if struct else ()


def _member(value: ir.Expr, path: _Path) -> ir.Expr:
    return functools.reduce(folding.member, path, value)


class _Splitter:
    """With `to_scalars` it splits the structs inside structs too, and every store of a struct."""

    def __init__(self, variables: list[ir.Var], to_scalars: bool) -> None:
        self._to_scalars = to_scalars
        self._parts: dict[ir.Var, dict[_Path, ir.Var]] = {}
        for var in variables:
            self._split(var)

    def _is_leaf(self, type: Type, path: _Path) -> bool:
        return not as_struct(type) or (bool(path) and not self._to_scalars)

    def _leaves(self, type: Data, path: _Path = ()) -> Iterator[tuple[_Path, Data]]:
        if self._is_leaf(type, path):
            yield path, type
        else:
            for member in _members(type):
                yield from self._leaves(member.type, (*path, member.name))

    def _assemble(self, type: Data, leaves: Iterator[ir.Expr], path: _Path = ()) -> ir.Expr:
        if self._is_leaf(type, path):
            return next(leaves)
        items = (self._assemble(m.type, leaves, (*path, m.name)) for m in _members(type))
        return ir.Construct(tuple(items), type)

    def _split(self, var: ir.Var) -> None:
        whole = var.type
        value = whole.element if isinstance(whole, Buffer) else whole
        if isinstance(value, Data) and as_struct(value):
            self._parts[var] = {
                path: ir.Var(
                    "_".join((var.name, *path)),
                    replace(whole, element=type) if isinstance(whole, Buffer) else type,
                    generated=True,
                )
                for path, type in self._leaves(value)
            }

    def statement(self, statement: ir.Stmt) -> list[ir.Stmt]:
        out: list[ir.Stmt] = []
        match statement:
            case ir.Allocate(var) if var in self._parts:
                return [replace(statement, var=v) for v in self._parts[var].values()]
            case ir.Assign(var, value) if var in self._parts:
                out += remains(statement)
                self._assign(var, self._read(value), statement.span, out)
            case ir.Store(element) if self._to_scalars and as_struct(element.type):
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
            case ir.Var(type=Scalar() | Struct() as type) if expression in self._parts:
                return self._assemble(type, iter(self._parts[expression].values()))
            case ir.Element(ir.Var() as array, indices) if array in self._parts:
                parts = self._parts[array].values()
                return self._assemble(
                    expression.type, (ir.Element(part, indices) for part in parts)
                )
            case ir.Field(owner, name):
                return _member(owner, (name,))
        return expression

    def _open(self, value: ir.Expr, span: Span, out: list[ir.Stmt]) -> list[ir.Expr]:
        """The leaves of a value. What they share is computed once, in `out`."""
        if not as_struct(value.type):
            return [value]
        match value:
            case ir.Construct(items) if not self._to_scalars:
                return list(items)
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
        return [_member(value, path) for path, _ in self._leaves(_data(value))]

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
        for (path, _), leaf in zip(self._leaves(_data(value), store.members), values, strict=True):
            if isinstance(element.array, ir.Var) and element.array in self._parts:
                part = ir.Element(self._parts[element.array][path], element.indices)
                out.append(ir.Store(part, leaf, span=span))
            else:
                out.append(ir.Store(element, leaf, path, span=span))


def _data(value: ir.Expr) -> Data:
    assert isinstance(value.type, Data)
    return value.type


def _name(value: ir.Expr, span: Span, out: list[ir.Stmt], name: str = "value") -> ir.Var:
    var = ir.Var(name, value.type, generated=True)
    out.append(ir.Assign(var, value, span=span))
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
