"""The vector types, and the primitives on them that templates/cpu_vectors.jinja writes.

A register has lanes of 32 or 64 bits. A narrower integer is held in 32, and a half as its bits. A
mask is a signed register whose lanes are 0 or -1.
"""

from __future__ import annotations

import dataclasses
import functools

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Member, Pointer, Scalar, Space, Struct, Type

MAX_LANES = 16  # in a unit, on any processor
NOWHERE = Span("", 0, 0, 0, "")

# A value in all the lanes of a pack: a register for each unit, or two if it has 64 bits.
Wide = tuple[ir.Expr, ...]


class Register(Struct):
    """To the rest of the compiler, a value that it cannot see into."""

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return hash(self.name)

    @functools.cached_property
    def lane(self) -> Scalar:
        return Scalar(self.members[0].name)

    @property
    def bits(self) -> int:
        return self.lane.bits

    @property
    def mask(self) -> Register:
        return LONGS if self.bits == 64 else INTS


def _register(name: str, lane: Scalar) -> Register:
    return Register(name, (Member(lane.value, lane, 0),), 4 * MAX_LANES)


INTS, UINTS = _register("vint", Scalar.INT32), _register("vuint", Scalar.UINT32)
LONGS, ULONGS = _register("vlong", Scalar.INT64), _register("vulong", Scalar.UINT64)
FLOATS, DOUBLES = _register("vfloat", Scalar.FLOAT32), _register("vdouble", Scalar.FLOAT64)
REGISTERS = {each.lane: each for each in (INTS, UINTS, FLOATS, LONGS, ULONGS, DOUBLES)}


def has_register(type: Type) -> bool:
    return isinstance(type, Scalar) and not type.is_complex


def register_for(type: Type) -> Register:
    assert isinstance(type, Scalar)
    return REGISTERS.get(type, INTS)


def register_of(value: ir.Expr) -> Register:
    assert isinstance(value.type, Register)
    return value.type


@dataclasses.dataclass(frozen=True, eq=False)
class Primitive(ir.Function):
    """An operator of C's vectors, or the template's macro of this name, with these `options`."""

    options: tuple[tuple[str, int], ...] = ()


@functools.cache
def _primitive(
    name: str, result: Type | None, types: tuple[Type, ...], options: tuple[tuple[str, int], ...]
) -> Primitive:
    parameters = tuple(ir.Var("operand", type) for type in types)
    results = (ir.Var("result", result),) if result else ()
    return Primitive(
        name, parameters, results, (), NOWHERE, pure=bool(result), prelude=True, options=options
    )


def primitive(name: str, result: Type, *operands: ir.Expr, **options: int) -> ir.Call:
    types = tuple(operand.type for operand in operands)
    return ir.Call(_primitive(name, result, types, tuple(options.items())), operands)


def action(name: str, span: Span, *operands: ir.Expr, **options: int) -> ir.Invoke:
    """A primitive that writes memory."""
    types = tuple(operand.type for operand in operands)
    return ir.Invoke(_primitive(name, None, types, tuple(options.items())), operands, span=span)


LANES = primitive("LANES", Scalar.INT32)


def integer(value: int) -> ir.Literal:
    return builder.number(value, Scalar.INT32)


def lanes_in(units: int) -> ir.Expr:
    return builder.op("mul", integer(units), LANES)


def first_lane_of(part: int, register: Register) -> ir.Expr:
    """Which of a pack's lanes is the first in this register of a value."""
    if register.bits == 32 or part % 2 == 0:
        return lanes_in(part * 32 // register.bits)
    return builder.op("div", lanes_in(part), 2)


def as_pointer(array: ir.Expr, element: Scalar | Register) -> ir.Expr:
    """The start of an array, as that of a flat one with these elements."""
    type = array.type
    is_writable = not isinstance(type, Pointer) or type.writable
    pointer = Pointer(element, getattr(type, "space", Space.PRIVATE), is_writable)
    return array if type == pointer else ir.Cast(array, pointer)  # type: ignore[arg-type]


def address(pointer: ir.Expr, index: ir.Expr) -> ir.Expr:
    assert isinstance(pointer.type, Pointer)
    return ir.Address(ir.Element(pointer, (index,)), pointer.type)
