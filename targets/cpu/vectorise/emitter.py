"""Collects the vector code of one pack, and has the operations on whole `Wide` values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from polykern.targets.cpu.vectorise.registers import (
    INTS,
    NOWHERE,
    Primitive,
    Register,
    Wide,
    first_lane_of,
    integer,
    lanes_in,
    primitive,
    register_for,
    register_of,
)
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar, Space, Type


class Emitter:
    def __init__(self, units: int, masks: Register) -> None:
        """`masks` is the register of the masks that variables hold: that of most comparisons."""
        self.units, self.masks = units, masks
        self.span = NOWHERE
        self.code: list[ir.Stmt] = []
        self.in_scope: dict[object, Any] = {}  # what is put here goes at the end of its block

    def emit(self, *statements: ir.Stmt) -> None:
        self.code += statements

    def nested(self, write: Callable[[], object]) -> ir.Block:
        """What a function emits, as a block of its own."""
        outer, span, self.code = self.code, self.span, []
        known = dict(self.in_scope)
        write()
        for key in [key for key, value in self.in_scope.items() if known.get(key) is not value]:
            del self.in_scope[key]
        block, self.code, self.span = tuple(self.code), outer, span
        return block

    # Variables

    def register(self, type: Type) -> Register:
        return self.masks if type is Scalar.BOOL else register_for(type)

    def parts(self, register: Register) -> range:
        return range(self.units * register.bits // 32)

    def variables(
        self, name: str, register: Register, generated: bool = True
    ) -> tuple[ir.Var, ...]:
        parts = self.parts(register)
        names = [f"{name}_{part}" for part in parts] if len(parts) > 1 else [name]
        return tuple(ir.Var(each, register, generated=generated) for each in names)

    def buffer(self, name: str, register: Register, *shape: int) -> ir.Var:
        var = builder.temporary(name, Buffer(register, Space.PRIVATE, shape))
        self.emit(ir.Allocate(var, tuple(map(integer, shape)), span=self.span))
        return var

    def assign(self, variables: Wide, values: Wide, declares: ir.Declares = None) -> None:
        for var, value in zip(variables, values, strict=True):
            assert isinstance(var, ir.Var)
            self.emit(ir.Assign(var, value, declares, span=self.span))

    def copy(self, value: Wide, name: str, declares: ir.Declares = "const") -> Wide:
        variables = self.variables(name, register_of(value[0]))
        self.assign(variables, value, declares)
        return variables

    def named(self, value: Wide, name: str = "value") -> Wide:
        """A value that may be mentioned more than once."""
        return value if all(map(_is_plain, value)) else self.copy(value, name)

    def scalar(self, value: ir.Expr, name: str = "value") -> ir.Expr:
        """Likewise for a scalar."""
        if _is_plain(value):
            return value
        self.emit(builder.define(var := builder.temporary(name, value.type), value, self.span))
        return var

    # Values

    def splat(self, value: ir.Expr, register: Register | None = None) -> Wide:
        type = builder.scalar(value)
        register = register or self.register(type)
        if type.is_half:
            value = ir.Op("bitcast", (value,), Scalar(f"uint{type.bits}"))
        if isinstance(value, ir.Literal) and type is Scalar.BOOL:
            value = builder.number(-int(value.value), register.lane)
        elif type is Scalar.BOOL:
            value = builder.op("neg", builder.cast(value, register.lane))
        value = builder.cast(value, register.lane)
        parts = self.parts(register)
        return (splat(self.scalar(value) if parts[1:] else value, register),) * len(parts)

    def lane_numbers(self, register: Register) -> Wide:
        iota = primitive("iota", register)
        firsts = (
            builder.cast(first_lane_of(k, register), register.lane) for k in self.parts(register)
        )
        return (iota, *(apply("add", iota, splat(first, register)) for first in list(firsts)[1:]))

    def linear(self, first: ir.Expr, slope: ir.Expr) -> Wide:
        steps = self.lane_numbers(register_for(first.type))
        if slope != ir.Literal(1, builder.scalar(slope)):
            steps = each("mul", steps, self.splat(slope))
        return each("add", self.splat(first), steps)

    def convert(self, value: Wide, to: Register) -> Wide:
        """As a cast in C does. Between masks too."""
        source = register_of(value[0])
        if source.bits < to.bits:
            value = self.named(value)
            return tuple(primitive("widen", to, part, half=k) for part in value for k in (0, 1))
        if source.bits > to.bits:
            pairs = zip(value[::2], value[1::2], strict=True)
            return tuple(primitive("pack", to, *pair) for pair in pairs)
        if source.lane.is_float == to.lane.is_float:
            return reinterpret(value, to)
        return tuple(primitive("convert", to, part) for part in value)

    def select(self, mask: Wide, if_true: Wide, if_false: Wide) -> Wide:
        register = register_of(if_true[0])
        parts = zip(self.convert(mask, register.mask), if_true, if_false, strict=True)
        return tuple(primitive("select", register, *operands) for operands in parts)

    # Masks

    def first_lanes(self, count: ir.Expr) -> Wide:
        limit = self.splat(builder.cast(count, self.masks.lane))
        return each("lt", self.lane_numbers(self.masks), limit)

    def both(self, mask: Wide | None, condition: Wide) -> Wide:
        """With no mask, every lane is active."""
        condition = self.convert(condition, self.masks)
        return each("bit_and", mask, condition) if mask else condition

    def any(self, mask: Wide) -> ir.Expr:
        return primitive(
            "any", Scalar.BOOL, functools.reduce(functools.partial(apply, "bit_or"), mask)
        )

    def bits(self, mask: Wide) -> ir.Expr:
        """A `uint64` with a bit for each lane."""
        register = register_of(mask[0])
        words = (builder.cast(primitive("bits", Scalar.UINT32, m), Scalar.UINT64) for m in mask)
        first, *others = words
        shifted = (
            builder.op("shl", w, first_lane_of(k, register)) for k, w in enumerate(others, 1)
        )
        return functools.reduce(functools.partial(builder.op, "bit_or"), shifted, first)

    def unit(self, value: Wide, unit: int) -> Wide:
        count = len(value) // self.units
        return value[unit * count : (unit + 1) * count]

    @property
    def lanes(self) -> ir.Expr:
        return lanes_in(self.units)


COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def splat(value: ir.Expr | int, register: Register = INTS) -> ir.Expr:
    value = builder.cast(integer(value), register.lane) if isinstance(value, int) else value
    return primitive("splat", register, value)


def apply(name: str, first: ir.Expr, *others: ir.Expr) -> ir.Expr:
    register = register_of(first)
    return primitive(name, register.mask if name in COMPARISONS else register, first, *others)


def each(name: str, *operands: Wide) -> Wide:
    return tuple(apply(name, *parts) for parts in zip(*operands, strict=True))


def reinterpret(value: Wide, to: Register) -> Wide:
    return tuple(part if part.type is to else primitive("reinterpret", to, part) for part in value)


def _is_plain(value: ir.Expr) -> bool:
    match value:
        case ir.Call(Primitive(name="splat"), (operand,)) | ir.Cast(operand):
            return _is_plain(operand)
    return isinstance(value, ir.Var | ir.Literal | ir.Constant)
