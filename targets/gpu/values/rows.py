"""Moves a row of memory as one value: `store3(&x[3 * p], load3(&x[3 * p]) + dt * v);`.

The front end reads and writes each element apart, so that it can be bounded and its owner found.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from polykern.transpiler.analysis import accesses
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space, Vector, vector_of
from polykern.transpiler.passes.struct_splitting import without_repacking

_NOWHERE = Span(__file__, 1, 0, 0, "")
_UPDATES = ("add", "sub", "mul", "div")
_MOST_WRITTEN_OUT = 4  # statements, in place of a loop
_Write = ir.Store | ir.Atomic


def gather_rows(kernel: ir.Kernel) -> ir.Kernel:
    def gathered(function: ir.Function) -> ir.Function:
        types = (expression.type for expression in traversal.all_expressions(function.body))
        if function.meaning or not any(isinstance(type, Vector) for type in types):
            return function
        return replace(function, body=_block(function.body))

    return map_functions(kernel, gathered)


def _block(block: ir.Block) -> ir.Block:
    out: list[ir.Stmt] = []
    at = 0
    while at < len(block):
        statement, count = _written_whole(block, at) or _field_written(block, at) or (block[at], 1)
        out.append(traversal.map_blocks(traversal.map_operands(statement, _read_whole), _block))
        at += count
    return tuple(out)


# Finding rows


def _start(elements: Sequence[ir.Expr]) -> ir.Element | None:
    """The first of these, if they are neighbours in memory. A private array stays in registers."""
    first = elements[0]
    if len(elements) < 2 or not (isinstance(first, ir.Element) and isinstance(first.type, Scalar)):
        return None
    start = _offset(first)
    for k, element in enumerate(elements):
        if not (isinstance(element, ir.Element) and element.array == first.array):
            return None
        distance = _offset(element)
        distance.subtract(start)
        if distance != Counter({None: k}):
            return None
    return None if _pointer(first).space is Space.PRIVATE else first


def _offset(element: ir.Element) -> Counter[ir.Expr | None]:
    """As a sum: the factor of each term, and under None a constant."""
    total: Counter[ir.Expr | None] = Counter()

    def add(term: ir.Expr, factor: int) -> None:
        match term:
            case _ if (value := integer_value(term)) is not None:
                total[None] += factor * value
            case ir.Op("add" | "sub" as name, (left, right)):
                add(left, factor)
                add(right, factor if name == "add" else -factor)
            case ir.Op("mul", (left, right)) if (value := integer_value(right)) is not None:
                add(left, factor * value)
            case _:
                total[term] += factor

    shape = element.array.type.shape if isinstance(element.array.type, Buffer) else ()
    for axis, index in enumerate(element.indices):
        add(index, math.prod(shape[axis + 1 :]))
    return total


def _pointer(element: ir.Element, writable: bool = False) -> Pointer:
    assert isinstance(element.array.type, Pointer | Buffer)
    return Pointer(element.type, element.array.type.space, writable)


def _read_whole(value: ir.Expr) -> ir.Expr:
    is_built = isinstance(value, ir.Construct) and isinstance(value.type, Vector)
    if is_built and (start := _start(vectors.elements(value))):
        address = ir.Address(traversal.map_operands(start, _read_whole), _pointer(start))
        return ir.Call(_load(address.type, vectors.shape_of(value)), (address,))
    return traversal.map_operands(value, _read_whole)


def _written_whole(block: ir.Block, at: int) -> tuple[ir.Stmt, int] | None:
    """One statement for those from here on that write a vector's elements, and their number."""
    first = block[at]
    if not isinstance(first, _Write) or any(map(accesses.loads, traversal.operands(first.element))):
        return None
    for shape in _shapes(first):
        run = block[at : at + math.prod(shape)]
        writes = [each for each in run if isinstance(each, _Write) and _kind(each) == _kind(first)]
        if _kind(first) is None or len(writes) < math.prod(shape):
            continue
        places = [each.element for each in writes]
        value = _start(places) and _lifted(list(map(_operand, writes)), places, shape)
        if value and vectors.shape_of(value) == shape:
            address = ir.Address(first.element, _pointer(first.element, writable=True))
            function = _write(address.type, vectors.type_of(value), *_kind(first) or ())
            comment = next(filter(None, (each.comment for each in writes)), None)
            return ir.Invoke(function, (address, value), span=first.span, comment=comment), len(run)
    return None


def _field_written(block: ir.Block, at: int) -> tuple[ir.Stmt, int] | None:
    """The same, for a record's field that is a vector."""
    first = block[at]
    if not isinstance(first, ir.Store) or any(
        map(accesses.loads, traversal.operands(first.element))
    ):
        return None
    field, members = first.place, first.members
    while isinstance(field, ir.Field) and isinstance(field.owner.type, Vector):
        field, members = field.owner, members[:-1]
    places = vectors.elements(field)
    stores = [each for each in block[at : at + len(places)] if isinstance(each, ir.Store)]
    if len(places) < 2 or [each.place for each in stores] != places:
        return None
    value = _lifted([each.value for each in stores], places, vectors.shape_of(field))
    if value is None or value.type != field.type:
        return None
    value = traversal.rewrite(value, without_repacking)
    comment = next(filter(None, (each.comment for each in stores)), None)
    return replace(first, value=value, members=members, comment=comment), len(stores)


def _kind(write: _Write) -> tuple[()] | tuple[ir.AtomicKind, bool] | None:
    """None for one that is never part of a row's."""
    if write.members or (isinstance(write, ir.Atomic) and write.result):
        return None
    if isinstance(write, ir.Store):
        return ()
    return (write.kind, write.augmented) if len(write.operands) == 1 else None


def _operand(write: _Write) -> ir.Expr:
    return write.value if isinstance(write, ir.Store) else write.operands[0]


def _shapes(write: _Write) -> list[tuple[int, ...]]:
    """Those of the vectors whose first element it reads, largest first."""
    firsts = (e for e in traversal.expressions(write) if isinstance(e, ir.Field) and e.name == "f0")
    return sorted({vectors.shape_of(e.owner) for e in firsts} - {()}, key=math.prod, reverse=True)


def _lifted(
    values: Sequence[ir.Expr], places: Sequence[ir.Expr], shape: tuple[int, ...]
) -> ir.Expr | None:
    """The vector of these values, or the one number that they all are. No value may read memory
    but its own place, which no earlier write has changed."""
    first = whole = values[0]
    if values == places:
        return vectors.of_elements(values, shape)
    for _ in shape:
        whole = whole.owner if isinstance(whole, ir.Field) else whole
    if not accesses.loads(first):
        if vectors.shape_of(whole) == shape and vectors.elements(whole) == values:
            return whole
        if isinstance(first, ir.Var) and all(value is first for value in values):
            return first
    if not isinstance(first, ir.Op | ir.Cast) or any(_root(v) != _root(first) for v in values):
        return None
    columns = zip(*map(traversal.operands, values), strict=True)
    operands = [each for column in columns if (each := _lifted(list(column), places, shape))]
    if len(operands) < len(list(traversal.operands(first))):
        return None
    if isinstance(first, ir.Cast):
        return vectors.cast(operands[0], first.type)
    return vectors.itemwise(first.name, *operands) if first.name in _UPDATES else None


def _root(value: ir.Expr) -> object:
    return type(value), value.type, isinstance(value, ir.Op) and value.name


# The functions that move them. A matrix's calls its rows'.


@functools.lru_cache(maxsize=256)
def _load(pointer: Pointer, shape: tuple[int, ...]) -> ir.Function:
    source, result = ir.Var("source", pointer), ir.Var("result", vector_of(pointer.element, shape))
    items: list[ir.Expr] = []
    for k in range(shape[0]):
        element = ir.Element(source, (builder.number(k * math.prod(shape[1:]), Scalar.INT32),))
        row = (ir.Address(element, pointer),)
        items.append(ir.Call(_load(pointer, shape[1:]), row) if shape[1:] else element)
    body = (ir.Return((vectors.of_items(items),), span=_NOWHERE),)
    name, meaning = _name("load", shape), ir.Operator("load")
    return ir.Function(name, (source,), (result,), body, _NOWHERE, prelude=True, meaning=meaning)


@functools.lru_cache(maxsize=256)
def _write(
    pointer: Pointer, type: Vector, kind: ir.AtomicKind | None = None, augmented: bool = False
) -> ir.Function:
    target, v, length = ir.Var("target", pointer), ir.Var("v", type), len(type.members)

    def write(k: ir.Expr) -> ir.Stmt:
        item, step = vectors.at(v, [k]), type.size // length
        known = integer_value(k)
        index = builder.op("mul", k, step) if known is None else _number(known * step)
        element = ir.Element(target, (index,))
        if isinstance(type.item, Vector):
            row = _write(pointer, type.item, *(kind, augmented) if kind else ())
            return ir.Invoke(row, (ir.Address(element, pointer), item), span=_NOWHERE)
        if kind:
            return ir.Atomic(kind, element, (item,), augmented=augmented, span=_NOWHERE)
        return ir.Store(element, item, span=_NOWHERE)

    if length > _MOST_WRITTEN_OUT:
        k = builder.temporary("k", Scalar.INT32)
        loop = builder.count_up(k, _number(0), _number(length), (write(k),), _NOWHERE)
        body: ir.Block = (replace(loop, hint=ir.Unroll(length)),)
    else:
        body = tuple(write(_number(k)) for k in range(length))
    verb = f"atomic_{kind}" if kind else "store"
    function = ir.Function(_name(verb, type.shape), (target, v), (), body, _NOWHERE, pure=False)
    return replace(function, prelude=True, meaning=ir.Operator(verb))


def _number(value: int) -> ir.Expr:
    return builder.number(value, Scalar.INT32)


def _name(verb: str, shape: tuple[int, ...]) -> str:
    return verb + "x".join(map(str, shape))
