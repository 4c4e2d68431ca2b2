"""polykern's own functions: ids, memory, barriers and bits."""

from __future__ import annotations

import functools
import math
import typing

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import datatypes
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import conversions, numbers, primitives
from polykern.transpiler.frontend.core.frame import Allocation, Frame, VaryingShapeError
from polykern.transpiler.frontend.core.helpers import call_site
from polykern.transpiler.frontend.core.values import (
    NONE,
    Iteration,
    Memory,
    MismatchError,
    Number,
    Static,
    Strength,
    Tuple,
    Value,
    View,
    is_none,
)
from polykern.transpiler.frontend.doubles.shared_shapes import Sizing
from polykern.transpiler.frontend.operators import arithmetic, arrays, sequences
from polykern.transpiler.frontend.operators.requirements import valid
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space


def _id(frame: Frame, kind: ir.IdKind | ir.SubgroupIdKind, axis: int = 0) -> Number:
    if kind not in ("global_id", "global_size"):
        frame.program.group_size()
    index = Scalar.INT
    value = frame.receive(ir.Id(kind, axis, index), numbers.placeholder(index, Strength.INDEX))
    assert isinstance(value, Number)
    return value


def _group_extent(frame: Frame, axis: int) -> Number:
    return arrays.as_index(frame, frame.weak(frame.program.group_size()[axis]))


def _along_axes(kind: str, frame: Frame, axis: Value = NONE) -> Value:
    def on(k: int) -> Number:
        if kind == "group_size":
            return _group_extent(frame, k)
        return _id(frame, typing.cast(ir.IdKind, kind), k)

    rank = frame.program.rank
    if is_none(axis):
        return on(0) if rank == 1 else Tuple(tuple(map(on, range(rank))))
    chosen = numbers.constant_integer(axis, "an axis")
    if not -rank <= chosen < rank:
        raise MismatchError(f"the launch has no axis {chosen}", hint="axes count from 0")
    return on(chosen % rank)


for _kind in (*typing.get_args(ir.IdKind), "group_size"):
    lowers(getattr(language, _kind))(functools.partial(_along_axes, _kind))


@lowers(language.local_linear_id)
def _local_linear_id(frame: Frame) -> Value:
    linear = frame.weak(0)
    axes = [axis for axis, size in enumerate(frame.program.group_size()) if size > 1]
    for axis in axes or [0]:
        rows = primitives.times(frame.widths, linear, _group_extent(frame, axis))
        linear = primitives.plus(frame.widths, rows, _id(frame, "local_id", axis))
    return linear


for _kind in typing.get_args(ir.SubgroupIdKind):
    lowers(getattr(language, _kind))(functools.partial(lambda kind, frame: _id(frame, kind), _kind))


@lowers(language.num_subgroups)
def _num_subgroups(frame: Frame) -> Value:
    items, width = math.prod(frame.program.group_size()), _id(frame, "subgroup_size")
    if items % frame.program.profile.any_width[1] == 0:
        return arithmetic.binary(frame, "//", arrays.as_index(frame, frame.weak(items)), width)
    before = arithmetic.binary(frame, "//", arrays.as_index(frame, frame.weak(items - 1)), width)
    return primitives.plus(frame.widths, before, frame.weak(1))


@lowers(language.target)
def _target(frame: Frame) -> Value:
    return Static(frame.program.profile.name)


def _allocate(frame: Frame, space: Space, shape: Value, dtype: Value) -> View:
    user = f"pk.{space.value}()"
    shape = struct_values.as_tuple(shape)
    given = shape.items if isinstance(shape, Tuple) else (shape,)
    lengths = [numbers.as_integer(extent, f"the shape of {user}") for extent in given]
    constants = [n for n in lengths if n.value is not None or space is Space.PRIVATE]
    sizes = tuple(numbers.constant_integer(n, f"the shape of {user}") for n in constants)
    is_constant = len(sizes) == len(lengths)
    if not (is_constant or frame.call.span in frame.program.sized_by_launch):
        raise VaryingShapeError(f"the shape of {user} is not a constant", frame.call.span)
    if not lengths or min(sizes, default=1) < 1:
        wrong = f"the shape {sizes}" if is_constant else f"an axis of {min(sizes)}"
        raise CompileError(
            f"{user} cannot have {wrong}", hint="give at least one axis, each 1 or longer"
        )
    element = datatypes.as_data_type(frame, dtype, user)
    extents = [n if n.value is None else numbers.closed(n) for n in lengths]
    need = Allocation(
        call_site(frame),
        frame.array_names.get(frame.call) or frame.target_name or f"{space.value}_array",
        Buffer(element, space, sizes if is_constant else ()),
        tuple(extent.spell(Scalar.INT32) for extent in extents) if is_constant else (),
        frame.call.span,
    )
    memory = frame.receive(need, Memory(ir.Var("placeholder", Pointer(element, space))))
    assert isinstance(memory, Memory)
    seen_as = Scalar.INT if isinstance(dtype, Static) and dtype.value is int else None
    view = View(memory, tuple(arrays.as_index(frame, extent) for extent in extents), None, seen_as)
    if not is_constant:
        told = tuple(extent.expr for extent in view.shape)
        frame.block.append(Sizing("", memory.expr, told, span=frame.call.span))
    return view


@lowers(language.shared)
def _shared(frame: Frame, shape: Value, dtype: Value) -> Value:
    frame.program.group_size()
    return _allocate(frame, Space.SHARED, shape, dtype)


@lowers(language.private)
def _private(frame: Frame, shape: Value, dtype: Value, fill: Value = NONE) -> Value:
    view = _allocate(frame, Space.PRIVATE, shape, dtype)
    if not is_none(fill):
        arrays.fill(frame, view, fill)
        frame.effects += 1
    return view


def _barrier(scope: ir.Scope, frame: Frame) -> Value:
    frame.program.group_size()
    frame.block.append(ir.Barrier(scope, span=frame.call.span))
    frame.effects += 1
    return NONE


lowers(language.barrier)(functools.partial(_barrier, "group"))
lowers(language.subgroup_barrier)(functools.partial(_barrier, "subgroup"))


@lowers(language.uniform)
def _uniform(frame: Frame, v: Value) -> Value:
    def promised(number: Number) -> Number:
        return primitives.operate("uniform", (number,), number)

    struct_values.type_of(v, "pk.uniform()")
    return struct_values.map_scalars(frame.shareable(v), promised)


@lowers(language.unroll)
def _unroll(frame: Frame, iterable: Value) -> Value:
    count = sequences.length(frame, iterable)
    numbers.constant_integer(count, "the length of what pk.unroll() takes")
    return Iteration("unroll", (sequences.as_iterable(iterable),))


def _bits_of(frame: Frame, v: Value, user: str) -> tuple[Number, int]:
    """An integer's bits, zero-extended to 32 or 64, and how many that added."""
    number = numbers.counted(numbers.as_integer(v, user), frame.widths)
    if number.type is Scalar.INT:
        number = numbers.fitted(number, frame.widths.index_type)
        bits = frame.widths.index_type.bits
    else:
        bits = number.type.bits
    if number.weak and number.value is not None and number.value.real >= 1 << bits - 1:
        bits = 32 if number.value.real < 1 << 32 else 64
    else:
        number = numbers.convert(
            number, Scalar(f"{'int' if number.type.is_signed else 'uint'}{bits}")
        )
    unsigned = numbers.convert(number, Scalar(f"uint{bits}"))
    return numbers.convert(unsigned, Scalar(f"uint{max(bits, 32)}")), max(32 - bits, 0)


@lowers(language.popcount)
def popcount(frame: Frame, v: Value) -> Number:
    bits, _ = _bits_of(frame, v, "pk.popcount()")
    return primitives.operate("popcount", (bits,), bits)


@lowers(language.clz)
def _clz(frame: Frame, v: Value) -> Value:
    bits, added = _bits_of(frame, v, "pk.clz()")
    if bits.value is not None:
        zeros = bits.type.bits - added - int(bits.value.real).bit_length()
        return numbers.constant(zeros, Scalar.INT32, Strength.TYPED)
    return primitives.minus(
        frame.widths, primitives.operate("clz", (bits,), bits), frame.weak(added)
    )


@lowers(language.bitcast)
def _bitcast(frame: Frame, v: Value, dtype: Value) -> Value:
    number = numbers.as_number(v, "pk.bitcast()")
    to = conversions.as_scalar_type(frame, dtype, "pk.bitcast()")
    scalar = number.type
    if scalar.is_complex or to.is_complex:
        raise CompileError(
            "pk.bitcast() does not take or give complex numbers",
            hint="cast `.real` and `.imag` apart",
        )
    if (
        (number.weak or scalar is Scalar.INT)
        and scalar is not Scalar.BOOL
        and (to.bits >= 32 or scalar.is_integer)
    ):
        unsigned = number.value is not None and number.value.real >= 0
        scalar = Scalar(f"{'float' if scalar.is_float else 'uint' if unsigned else 'int'}{to.bits}")
    if scalar.bits != to.bits or Scalar.BOOL in (scalar, to):
        raise CompileError(
            f"pk.bitcast() cannot read {scalar} as {to}",
            hint="cast to a number type of the same size first",
        )
    number = numbers.convert(number, scalar)
    if scalar is to or (scalar.is_integer and to.is_integer):
        return numbers.convert(number, to)
    if scalar.is_float and to.is_float:  # one half as the other
        number = numbers.runtime(ir.Op("bitcast", (number.expr,), Scalar.UINT16))
    return numbers.runtime(ir.Op("bitcast", (number.expr,), to))


@lowers(language.cdiv)
def _cdiv(frame: Frame, a: Value, b: Value) -> Value:
    dividend, divisor = (numbers.as_integer(n, "pk.cdiv()") for n in (a, b))
    if dividend.value is None or divisor.value is None:
        divisor = valid(frame, divisor, "divisor", dividend)
    return arithmetic.ceiling_divide(frame, dividend, divisor)
