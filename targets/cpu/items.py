"""Removes run-time indices from vectors, so that `split_structs` can take them apart.

A short vector's item becomes a choice among all of them. That is vectorised across lanes. A longer
vector becomes a private array.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.elementary import supplied
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold, integer_value, member
from polykern.transpiler.ir.rebuilding import map_statements, remains, retarget
from polykern.transpiler.ir.types import Buffer, Data, Scalar, Space, Vector, as_struct
from polykern.transpiler.passes.inlining import inline
from polykern.transpiler.passes.temporaries import move_to_users

_MOST_CHOICES = 4


def resolve_items(block: ir.Block) -> ir.Block:
    """Also inlines the arithmetic on vectors. The block has no declarations."""
    values = traversal.all_expressions(block)
    if not any(isinstance(e, ir.Item | ir.Replaced) or is_large(e) for e in values):
        return _inline_operators(block)
    block = map_statements(traversal.rewrite_block(block, _with_literals), _name_operands)
    arrays = _Arrays(block)
    block = _inline_operators(map_statements(block, arrays.statement))
    return *arrays.allocations(block[0].span), *traversal.rewrite_block(block, _as_choice)


def is_large(value: ir.Expr) -> bool:
    return isinstance(value.type, Vector) and vectors.is_large(value.type.shape)


def _inline_operators(block: ir.Block) -> ir.Block:
    """They are what scalars would have said in place."""
    nodes = (*traversal.statements(block), *traversal.all_expressions(block))
    calls = (node.function for node in nodes if isinstance(node, ir.Call | ir.Invoke))
    if not any(map(_is_operator, calls)):
        return block
    block = inline(block, _is_operator)
    reads = Counter(e for e in traversal.all_expressions(block) if isinstance(e, ir.Var))

    def result(maker: ir.Stmt, copy: ir.Stmt) -> ir.Expr | None:
        """A value that is named only to be copied."""
        match maker, copy:
            case ir.Assign(var, value), ir.Assign(value=read) if read is var and reads[var] == 1:
                return value if var.generated else None
        return None

    def uncopied(inner: ir.Block) -> ir.Block:
        # The flags that say that a call has returned are in the way, and unread.
        inner = tuple(s for s in inner if not (_sets_flag(s) and reads[s.var] == 0))
        return tuple(traversal.map_blocks(s, uncopied) for s in move_to_users(inner, result))

    return uncopied(block)


def _sets_flag(statement: ir.Stmt) -> TypeGuard[ir.Assign]:
    return isinstance(statement, ir.Assign) and statement.value == builder.TRUE


def _is_operator(function: ir.Function) -> bool:
    return isinstance(function.meaning, ir.Operator)


def _with_literals(access: ir.Expr) -> ir.Expr:
    if not isinstance(access, ir.Replaced):
        return fold(access)
    known = ((index, integer_value(index)) for index in access.indices)
    indices = (index if k is None else ir.Literal(k, builder.scalar(index)) for index, k in known)
    return replace(access, indices=tuple(indices))


def _path(value: ir.Expr) -> tuple[ir.Expr, tuple[ir.Expr, ...]]:
    """The outermost vector that a value is in, and its indices there."""
    match value:
        case ir.Item(owner, index):
            pass
        case ir.Field(owner, name) if isinstance(owner.type, Vector):
            index = ir.Literal(owner.type.positions[name], Scalar.INT32)
        case _:
            return value, ()
    root, indices = _path(owner)
    return root, (*indices, index)


def _is_long(access: ir.Item | ir.Replaced) -> bool:
    """Whether its run-time indices choose among too many items."""
    root, indices = _path(access) if isinstance(access, ir.Item) else (access.owner, access.indices)
    choices = 1
    for index, length in zip(indices, vectors.shape_of(root), strict=False):
        choices *= 1 if isinstance(index, ir.Literal) else length
    return choices > _MOST_CHOICES


class _Arrays:
    """Keeps each variable that needs it in a private array."""

    def __init__(self, block: ir.Block) -> None:
        roots: list[ir.Expr] = [var for var in traversal.writes(block) if is_large(var)]
        for statement in traversal.statements(block):
            for e in traversal.expressions(statement):
                if isinstance(e, ir.Call) and _is_loop(e):
                    roots += e.arguments
                if isinstance(e, ir.Item | ir.Replaced) and _is_long(e):
                    roots.append(_path(e.owner)[0])
                    if isinstance(statement, ir.Assign) and statement.value is e:
                        roots += [statement.var] * isinstance(e, ir.Replaced)
        self._arrays = {
            var: ir.Var(var.name, Buffer(type.element, Space.PRIVATE, type.shape), generated=True)
            for var in roots
            if isinstance(var, ir.Var) and isinstance(type := var.type, Vector)
        }

    def allocations(self, span: Span) -> Iterator[ir.Stmt]:
        for var, array in self._arrays.items():
            extents = tuple(ir.Literal(n, Scalar.INT32) for n in vectors.shape_of(var))
            yield ir.Allocate(array, extents, span=span)

    def statement(self, statement: ir.Stmt) -> Iterator[ir.Stmt]:
        span = statement.span
        match statement:
            case ir.Assign(var, ir.Replaced(owner, indices, value)) if var in self._arrays:
                out = [*remains(statement)]
                indices = tuple(_named(self._read(index), span, out) for index in indices)
                if owner is not var:  # the value may read what the variable held
                    value = _named(self._read(value), span, out)
                    out += self._store(var, (), owner, span)
                yield from (*out, *self._store(var, indices, value, span))
            case ir.Assign(var, value) if var in self._arrays:
                yield from remains(statement)
                yield from self._store(var, (), value, span)
            case ir.Invoke(results=results):
                whole = {var: builder.twin(var) for var in results if var in self._arrays}
                yield retarget(traversal.map_operands(statement, self._read), whole)
                for var, result in whole.items():
                    yield from self._store(var, (), result, span)
            case _:
                yield traversal.map_operands(statement, self._read)

    def _read(self, expression: ir.Expr) -> ir.Expr:
        root, indices = _path(expression)
        if not (isinstance(root, ir.Var) and root in self._arrays):
            return traversal.map_operands(expression, self._read)
        elements = self._elements(root, tuple(map(self._read, indices)))
        return vectors.of_elements(elements, vectors.shape_of(expression))

    def _elements(self, var: ir.Var, indices: tuple[ir.Expr, ...]) -> list[ir.Element]:
        lengths = vectors.shape_of(var)[len(indices) :]
        axes = ([ir.Literal(k, Scalar.INT32) for k in range(length)] for length in lengths)
        return [ir.Element(self._arrays[var], indices + rest) for rest in itertools.product(*axes)]

    def _store(
        self, var: ir.Var, indices: tuple[ir.Expr, ...], value: ir.Expr, span: Span
    ) -> list[ir.Stmt]:
        out: list[ir.Stmt] = []
        shape = vectors.shape_of(value)
        if shape and self._is_itemwise(value, var, len(shape)):
            counters = tuple(builder.temporary("k", Scalar.INT32) for _ in shape)
            place = ir.Element(self._arrays[var], indices + counters)
            loop: ir.Stmt = ir.Store(place, self._element(value, counters, span, out), span=span)
            for k, length in reversed([*zip(counters, shape, strict=True)]):
                start, stop = (ir.Literal(n, Scalar.INT32) for n in (0, length))
                loop = builder.count_up(k, start, stop, (loop,), span)
            return [*out, loop]
        is_apart = is_large(value) and var not in variables_read(value)
        value = self._read(value)
        if (accesses.loads(value) and not is_apart) or not _is_built(value):
            value = _named(value, span, out)
        pairs = zip(self._elements(var, indices), vectors.elements(value), strict=True)
        return [*out, *(ir.Store(element, new, span=span) for element, new in pairs)]

    def _is_itemwise(self, value: ir.Expr, target: ir.Var, rank: int) -> bool:
        """Whether one loop can compute it into that variable, an element at a time."""
        shape, root = vectors.shape_of(value), _path(value)[0]
        if not shape:
            return True
        if matrix := _transposed(value):
            return matrix is not target and isinstance(matrix, ir.Var) and matrix in self._arrays
        if isinstance(value, ir.Call):
            return _on_numbers(value.function) is not None and all(
                self._is_itemwise(each, target, rank) for each in value.arguments
            )
        if isinstance(root, ir.Var) and root in self._arrays:
            return root is not target or len(shape) == rank
        return vectors.is_zero(value) and isinstance(vectors.type_of(value).element, Scalar)

    def _element(
        self, value: ir.Expr, counters: tuple[ir.Var, ...], span: Span, out: list[ir.Stmt]
    ) -> ir.Expr:
        """Of such a value. What is the same in every round is computed first, in `out`."""
        rank, (root, indices) = len(vectors.shape_of(value)), _path(value)
        if not rank:
            return _named(self._read(value), span, out)
        if isinstance(root, ir.Var):
            indices = tuple(_named(self._read(index), span, out) for index in indices)
            return ir.Element(self._arrays[root], indices + counters[-rank:])
        if matrix := _transposed(value):
            return self._element(matrix, (counters[-1], counters[-2]), span, out)
        if not isinstance(value, ir.Call):
            return builder.zero(vectors.scalar_of(value))
        operation = _on_numbers(value.function)
        assert operation
        return operation(*(self._element(each, counters, span, out) for each in value.arguments))


def _transposed(value: ir.Expr) -> ir.Expr | None:
    """The matrix, if this is the transpose of a large one."""
    match value:
        case ir.Call(ir.Function(meaning=ir.Operator("transpose")), (matrix,)) if is_large(value):
            return matrix
    return None


def _is_loop(value: ir.Call) -> bool:
    """Whether it is a large vector that one loop computes, once its operands are in arrays."""
    return is_large(value) and bool(_transposed(value) or _on_numbers(value.function))


def _on_numbers(function: ir.Function) -> Callable[..., ir.Expr] | None:
    """What an operator on vectors of floats does to each element, if that is all that it does.
    An integer's operation may have been replaced in the body."""
    meaning = function.meaning
    if not isinstance(meaning, ir.Operator):
        return None
    type = vectors.scalar_of(function.results[0])
    if not type.is_float:
        return None
    if meaning == ir.Operator("cast", itemwise=True):
        return lambda number: builder.cast(number, type)
    if meaning.itemwise:
        return lambda *numbers: supplied(builder.op(meaning.name, *numbers))
    match function.body:
        case (ir.Return((ir.Construct((ir.Call(inner), *_)),)),) if meaning.maps:
            if _is_operator(inner):
                return _on_numbers(inner)
            if len(inner.parameters) == len(function.parameters):
                return lambda *numbers: ir.Call(inner, numbers)
    return None


def _is_built(value: ir.Expr) -> bool:
    """Whether it spells out each of its elements."""
    if not isinstance(value.type, Vector):
        return True
    return isinstance(value, ir.Construct) and all(map(_is_built, value.items))


def _named(value: ir.Expr, span: Span, out: list[ir.Stmt]) -> ir.Expr:
    if isinstance(value, ir.Var | ir.Literal):
        return value
    var = builder.temporary("item", value.type)
    out.append(ir.Assign(var, value, span=span))
    return var


def _name_operands(statement: ir.Stmt) -> list[ir.Stmt]:
    """Each choice will mention the vector and the index, and of a `Replaced` the value too."""
    out: list[ir.Stmt] = []

    def in_array(value: ir.Expr, user: ir.Call) -> ir.Expr:
        """So that one loop can compute `user` from it."""
        is_turned = _transposed(value) or _transposed(user)
        is_itemwise = isinstance(value, ir.Call) and _is_loop(value) and not is_turned
        return value if is_itemwise else _named(value, statement.span, out)

    def visit(node: traversal.Node) -> traversal.Node:
        certain = {id(operand) for operand in accesses.certain_operands(node)}
        node = traversal.map_operands(node, lambda e: visit(e) if id(e) in certain else e)
        if isinstance(node, ir.Item):
            owner = node.owner
            if isinstance(owner, ir.Call | ir.Select):
                owner = _named(owner, statement.span, out)
            return replace(node, owner=owner, index=_named(node.index, statement.span, out))
        if isinstance(node, ir.Call) and _is_loop(node):
            return replace(node, arguments=tuple(in_array(each, node) for each in node.arguments))
        if isinstance(node, ir.Replaced) and not _is_long(node):
            return traversal.map_operands(node, lambda e: _named(e, statement.span, out))
        return node

    last = visit(statement)
    return [*out, last]


def _as_choice(access: ir.Expr) -> ir.Expr:
    match access:
        case ir.Item(owner, index) if not _is_long(access) and not _is_in_memory(owner):
            return _chosen(vectors.items(owner), index)
        case ir.Replaced(owner, indices, value) if not _is_long(access):
            return _replaced(owner, indices, value, [])
    return access


def _is_in_memory(vector: ir.Expr) -> bool:
    return accesses.is_load(_path(vector)[0])


def _chosen(items: Sequence[ir.Expr], index: ir.Expr) -> ir.Expr:
    chosen = items[-1]
    for k in reversed(range(len(items) - 1)):
        chosen = _select(builder.op("eq", index, k), items[k], chosen)
    return chosen


def _replaced(
    old: ir.Expr, indices: Sequence[ir.Expr], value: ir.Expr, tests: list[ir.Expr]
) -> ir.Expr:
    if not indices:
        return _select(builder.all_of(tests), value, old) if tests else value
    (index, *others), items = indices, vectors.items(old)
    for k, item in enumerate(items):
        if not isinstance(index, ir.Literal):
            items[k] = _replaced(item, others, value, [*tests, builder.op("eq", index, k)])
        elif index.value == k:
            items[k] = _replaced(item, others, value, tests)
    return vectors.of_items(items)


def _select(test: ir.Expr, if_true: ir.Expr, if_false: ir.Expr) -> ir.Expr:
    """Number by number, which needs no branch."""
    type = if_true.type
    assert isinstance(type, Data)
    if struct := as_struct(type):
        pairs = ((member(if_true, name), member(if_false, name)) for name in struct.positions)
        return ir.Construct(tuple(_select(test, *pair) for pair in pairs), type)
    return ir.Select(test, if_true, if_false, type)
