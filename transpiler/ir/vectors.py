"""Making vectors, their items, and arithmetic on whole ones.

Arithmetic is a call of a small pure function, whose body says it item by item and whose meaning is
an `Operator`. Analyses and `sim` go by the body. A target may print the call as `a + b`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import member
from polykern.transpiler.ir.types import Data, Scalar, Struct, Type, Vector, vector_of

_NOWHERE = Span(__file__, 1, 0, 0, "")
_Formula = Callable[..., ir.Expr]
_LONGEST_WRITTEN_OUT, _MOST_WRITTEN_OUT = 8, 49  # a 7 x 7 filter is faster written out


def is_large(shape: Sequence[int]) -> bool:
    """Whether it has too many elements for each to have a statement, or a register."""
    return math.prod(shape) > _MOST_WRITTEN_OUT


def is_long(shape: Sequence[int]) -> bool:
    """Whether a person would compute over it in loops."""
    return is_large(shape) or (all(shape) and max(shape, default=0) > _LONGEST_WRITTEN_OUT)


def type_of(vector: ir.Expr) -> Vector:
    assert isinstance(vector.type, Vector)
    return vector.type


def scalar_of(value: ir.Expr) -> Scalar:
    """The type of a number, or of a vector's numbers."""
    type = value.type.element if isinstance(value.type, Vector) else value.type
    assert isinstance(type, Scalar)
    return type


def shape_of(value: ir.Expr) -> tuple[int, ...]:
    return value.type.shape if isinstance(value.type, Vector) else ()


def of_items(items: Sequence[ir.Expr]) -> ir.Expr:
    """A vector of numbers, or a matrix of rows."""
    type = items[0].type
    assert isinstance(type, Data)
    return ir.Construct(tuple(items), vector_of(type, (len(items),)))


def of_elements(elements: Sequence[ir.Expr], shape: Sequence[int]) -> ir.Expr:
    """From numbers in row-major order."""
    for length in reversed(shape):
        elements = [of_items(elements[k : k + length]) for k in range(0, len(elements), length)]
    (whole,) = elements
    return whole


def items(vector: ir.Expr) -> list[ir.Expr]:
    """Each mentions the vector, which should therefore be a variable or a `Construct`."""
    return [member(vector, each.name) for each in type_of(vector).members]


def elements(value: ir.Expr) -> list[ir.Expr]:
    """The items of its items, and so on, in row-major order."""
    if not isinstance(value.type, Vector):
        return [value]
    return [element for item in items(value) for element in elements(item)]


def is_zero(value: ir.Expr) -> bool:
    """Whether it is spelled out, and has no bit set."""
    if isinstance(value, ir.Construct):
        return all(map(is_zero, value.items))
    return isinstance(value, ir.Literal) and not value.value and math.copysign(1, value.value) > 0


def at(vector: ir.Expr, indices: Sequence[ir.Expr | int]) -> ir.Expr:
    """A row or an element, or a struct's member by its position. An index that is a named constant
    stays in the text."""
    for index in indices:
        assert isinstance(vector.type, Struct)
        position = int(index.value) if isinstance(index, ir.Literal) else index
        if isinstance(position, int) and 0 <= position < len(vector.type.members):
            vector = member(vector, vector.type.members[position].name)
        else:  # a literal that is out of bounds is in a branch that is never taken
            assert not isinstance(index, int)
            vector = ir.Item(vector, index)
    return vector


# Arithmetic


def itemwise(name: str, *operands: ir.Expr) -> ir.Expr:
    """A row of `OPERATIONS`. An operand may lack the leading axes of the others, or be a number."""
    return _mapped(name, _types(operands), None)(*operands)


def mapped(function: ir.Function, *operands: ir.Expr) -> ir.Expr:
    """Likewise, a pure function of numbers."""
    return _mapped(function, _types(operands), None)(*operands)


def cast(value: ir.Expr, type: Scalar) -> ir.Expr:
    return value if scalar_of(value) is type else _mapped("cast", _types([value]), type)(value)


def matmul(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """NumPy's `@`, of vectors and matrices of one real type. Sums run from the first term on."""
    name = "dot" if len(shape_of(a)) == len(shape_of(b)) == 1 else "matmul"
    return ir.Call(_function(name, _product, _types([a, b])), (a, b))


def transposed(matrix: ir.Expr) -> ir.Expr:
    return ir.Call(_function("transpose", _transposed, _types([matrix])), (matrix,))


def outer(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Call(_function("outer", _outer, _types([a, b])), (a, b))


def cross(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Call(_function("cross", _cross, _types([a, b])), (a, b))


def total(name: str, value: ir.Expr) -> ir.Expr:
    """The `sum` or the `prod` of all its numbers."""
    return ir.Call(_function(name, _TOTALS[name], _types([value])), (value,))


def _types(operands: Sequence[ir.Expr]) -> tuple[Type, ...]:
    return tuple(operand.type for operand in operands)


@functools.lru_cache(maxsize=4096)
def _mapped(operation: str | ir.Function, types: tuple[Type, ...], to: Scalar | None) -> _Formula:
    """A matrix's function calls its rows', so that each is one line."""
    rank = max(len(type.shape) if isinstance(type, Vector) else 0 for type in types)
    if not rank:
        if isinstance(operation, ir.Function):
            return lambda *operands: ir.Call(operation, operands)
        if to:
            return lambda operand: builder.cast(operand, to)
        return functools.partial(builder.op, operation)

    def formula(*operands: ir.Expr) -> ir.Expr:
        length = max(map(shape_of, operands), key=len)[0]
        columns = [items(v) if len(shape_of(v)) == rank else [v] * length for v in operands]
        rows = list(zip(*columns, strict=True))
        apply = _mapped(operation, _types(rows[0]), to)
        return of_items([apply(*row) for row in rows])

    if isinstance(operation, ir.Function):
        function = _defined(operation.name, formula, types, ir.Operator(operation.name, maps=True))
    else:
        name = f"to_{to}" if to else operation
        function = _defined(name, formula, types, ir.Operator(operation, itemwise=True))
    return lambda *operands: ir.Call(function, operands)


@functools.lru_cache(maxsize=4096)
def _function(name: str, formula: _Formula, types: tuple[Type, ...]) -> ir.Function:
    return _defined(name, formula, types, ir.Operator(name))


def _defined(
    name: str, formula: _Formula, types: tuple[Type, ...], meaning: ir.Operator
) -> ir.Function:
    parameters = tuple(map(ir.Var, "abcdefgh", types))
    value = formula(*parameters)
    results, body = (ir.Var("result", value.type),), (ir.Return((value,), span=_NOWHERE),)
    return ir.Function(name, parameters, results, body, _NOWHERE, prelude=True, meaning=meaning)


def _product(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if len(shape_of(a)) > 1:
        return of_items([matmul(row, b) for row in items(a)])
    terms = (itemwise("mul", x, y) for x, y in zip(items(a), items(b), strict=True))
    return functools.reduce(functools.partial(itemwise, "add"), terms)


def _total(operation: str, a: ir.Expr) -> ir.Expr:
    return functools.reduce(functools.partial(builder.op, operation), elements(a))


_TOTALS = {"sum": functools.partial(_total, "add"), "prod": functools.partial(_total, "mul")}


def _transposed(matrix: ir.Expr) -> ir.Expr:
    columns = zip(*map(items, items(matrix)), strict=True)
    return of_items([of_items(column) for column in columns])


def _outer(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return of_items([itemwise("mul", x, b) for x in items(a)])


def _cross(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    def term(j: int, k: int) -> ir.Expr:
        return builder.op("mul", at(a, [j]), at(b, [k]))

    return of_items(
        [builder.op("sub", term(j, k), term(k, j)) for j, k in ((1, 2), (2, 0), (0, 1))]
    )
