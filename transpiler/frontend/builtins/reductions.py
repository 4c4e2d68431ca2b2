"""Reductions, scans and broadcasts: which function of `collectives` serves each call."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from operator import add, mul
from typing import Any

import numpy as np

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import combining
from polykern.transpiler.frontend.builtins.combining import Combiner
from polykern.transpiler.frontend.builtins.exchanges import by_elements, has_arrays, require_data
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import calls, kinds, numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame, reads_memory
from polykern.transpiler.frontend.core.helpers import call_own
from polykern.transpiler.frontend.core.values import (
    NONE,
    Method,
    Number,
    Record,
    Small,
    Static,
    Tuple,
    Value,
    is_none,
    leaves,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library import collectives
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH, Profile

_FEW_SUBGROUPS = 8  # more subtotals than this are faster to shuffle than to loop over
_BY_SUBGROUPS: dict[str, Callable[..., Any]] = {
    "reduce": collectives.reduce_by_subgroups,
    "scan": collectives.scan_by_subgroups,
    "exclusive_scan": collectives.exclusive_scan_by_subgroups,
}
_BY_RUNS: dict[str, Callable[..., Any]] = {
    "reduce": collectives.reduce_by_runs,
    "scan": collectives.scan_by_runs,
    "exclusive_scan": collectives.exclusive_scan_by_runs,
}

_Method = tuple[Callable[..., Any], Sequence[int]]  # a function, and its constant arguments


def _method(
    profile: Profile, shape: Sequence[int], scope: ir.Scope, job: str, op: Combiner
) -> _Method:
    items = math.prod(shape)
    narrowest, widest = profile.subgroup_widths or ANY_SUBGROUP_WIDTH
    full = items % widest == 0
    serial = profile.serial_subgroup_width
    if serial and (method := _in_one_thread(serial, shape, scope, job, op)):
        return method
    if scope == "subgroup":
        if job != "reduce":
            return getattr(collectives, f"subgroup_{job}"), ()
        if full and op.operator:  # so that every lane gets the very same bits
            return collectives.subgroup_butterfly, ()
        return collectives.subgroup_reduce, (items, full)
    if not profile.subgroup_widths:
        return _BY_RUNS[job], (items, math.isqrt(items) | 1)  # odd runs start in different banks
    most = language.cdiv(items, narrowest)
    if job == "reduce" and full and _FEW_SUBGROUPS < most <= narrowest:
        return collectives.reduce_by_subgroups_twice, (most,)
    return _BY_SUBGROUPS[job], (most,)


def _in_one_thread(
    width: int, shape: Sequence[int], scope: ir.Scope, job: str, op: Combiner
) -> _Method | None:
    """Halving is what runs in vectors; failing that, one loop does the least work."""
    items = math.prod(shape)
    halves = job == "reduce" and op.commutes
    if scope == "group" and halves:
        return collectives.reduce_by_halves, (items, (1 << (items - 1).bit_length()) // 2)
    if scope == "group":
        return _BY_RUNS[job], (items, items)
    if shape[-1] % width == 0 and halves:
        return collectives.subgroup_butterfly, ()
    if shape[-1] % width == 0 and job == "scan":
        return collectives.subgroup_scan_in_turn, (items,)
    return None


def _combine(frame: Frame, scope: ir.Scope, job: str, op: Value, v: Value, init: Value) -> Value:
    if has_arrays(v):
        return _combine_arrays(frame, scope, job, op, v, init)
    family: Any = job.removeprefix("exclusive_")
    user = f"pk.{scope}_{family}()"
    if isinstance(v, Record) and isinstance(init, Tuple):
        init = struct_values.convert(init, v.type, "`init`")
    given = (v,) if is_none(init) else (v, init)
    operands = [combining.operand(op, frame.shareable(each)) for each in given]
    combiner = combining.combiner(frame, op, operands, user)
    op, name, kind, operator, _ = combiner
    terms = math.prod(frame.program.group_size()) + 1 if operator == "add" else 1
    narrow = _in_32_bits(frame, operands, kind, terms) if operator not in (None, "mul") else None
    held = narrow or [combining.held_as(operand, kind) for operand in operands]
    half = kind.type if operator and isinstance(kind, Number) and kind.type.is_half else None
    if half:  # as NumPy does; a bfloat16 sum of ones would stop at 256
        held = [numbers.convert(numbers.as_number(each, user), Scalar.FLOAT32) for each in held]

    exclusive = job != family
    shape = frame.program.group_size()
    function, constants = _method(frame.program.profile, shape, scope, job, combiner)
    arguments = [held[0], op, *(held[1:] if exclusive else ()), *map(frame.weak, constants)]
    meaning = ir.Collective(scope, family, None if exclusive else operator)
    called = "_".join(filter(None, (scope, job, name)))
    result = call_own(frame, function, arguments, called, meaning)
    if len(held) > 1 and not exclusive:
        result = combining.apply(frame, op, held[1], result)
    return combining.as_strong_as(result if narrow else combining.held_as(result, kind), kind)


def _combine_arrays(
    frame: Frame, scope: ir.Scope, job: str, op: Value, v: Value, init: Value
) -> Value:
    from polykern.transpiler.frontend.small_arrays import flat

    layout = flat.layout_of(frame, v)
    on_tuples = Method("partial", (Static(_on_tuples), Tuple((Tuple((op, layout)), Tuple(())))))
    v, init = (each if is_none(each) else flat.flattened(frame, each, layout) for each in (v, init))
    is_half = any(leaf.type is Scalar.FLOAT16 or leaf.type is Scalar.BFLOAT16 for leaf in leaves(v))
    if is_half and isinstance(layout, Small) and isinstance(v, Tuple) and _is_arithmetic(op):
        starts = init.items if isinstance(init, Tuple) else itertools.repeat(init)
        made = map(functools.partial(_combine, frame, scope, job, op), v.items, starts)
        return flat.restored(frame, Tuple(tuple(made)), layout)
    return flat.restored(frame, _combine(frame, scope, job, on_tuples, v, init), layout)


def _is_arithmetic(op: Value) -> bool:
    """Then each half is combined by itself, as a number is, in `float32`."""
    return isinstance(op, Static) and op.value in (add, mul, np.add, np.multiply)


def _on_tuples(frame: Frame, op: Value, layout: Value, a: Value, b: Value) -> Value:
    from polykern.transpiler.frontend.small_arrays import flat

    arrays = [flat.restored(frame, each, layout) for each in (a, b)]
    return flat.flattened(frame, calls.call(frame, op, arrays, {}), layout)


lowers(_on_tuples)(_on_tuples)


def _in_32_bits(
    frame: Frame, operands: Sequence[Value], kind: Value, terms: int
) -> list[Value] | None:
    """Python's ints, on the presumption that a sum of so many of any one of them fits."""
    is_narrow = frame.widths.index_type is Scalar.INT32
    is_int = isinstance(kind, Number) and kind.type is Scalar.INT
    if frame.program.specialisation.wide_collectives or not (is_int and is_narrow):
        return None
    narrow: list[Value] = []
    for operand in operands:
        number = numbers.as_number(operand, "a collective")
        most = ir.Op("mul", (number.spell(Scalar.INT), ir.Literal(terms, Scalar.INT)), Scalar.INT)
        unread = ir.Var("most", Scalar.INT, generated=True)
        frame.emit(ir.Assign, unread, ir.Valid(most, "presumed", Scalar.INT32))
        narrow.append(numbers.runtime(numbers.cast(number.spell(Scalar.INT), Scalar.INT32)))
    return narrow


def _reduce(scope: ir.Scope, frame: Frame, op: Value, v: Value) -> Value:
    return _combine(frame, scope, "reduce", op, v, NONE)


def _scan(
    scope: ir.Scope, frame: Frame, op: Value, v: Value, exclusive: Value = NONE, init: Value = NONE
) -> Value:
    if is_none(exclusive) or not numbers.constant_integer(exclusive, "`exclusive`"):
        return _combine(frame, scope, "scan", op, v, frame.snapshot(init, "init", reads_memory))
    if is_none(init):
        raise CompileError(
            "an exclusive scan needs `init`, which is the first work-item's result",
            hint=f"write pk.{scope}_scan(op, v, exclusive=True, init=0), or another start",
        )
    return _combine(frame, scope, "exclusive_scan", op, v, init)


lowers(language.group_reduce)(functools.partial(_reduce, "group"))
lowers(language.subgroup_reduce)(functools.partial(_reduce, "subgroup"))
lowers(language.group_scan)(functools.partial(_scan, "group"))
lowers(language.subgroup_scan)(functools.partial(_scan, "subgroup"))


@lowers(language.group_broadcast)
def _broadcast(frame: Frame, v: Value, linear_id: Value) -> Value:
    if has_arrays(v):
        return by_elements(frame, v, lambda items: _broadcast(frame, items, linear_id))
    user = "pk.group_broadcast()"
    require_data(v, user)
    items = math.prod(frame.program.group_size())
    source = numbers.as_integer(linear_id, f"the `linear_id` of {user}")
    if source.value is not None and not 0 <= source.value.real < items:
        raise CompileError(
            f"a group of {items} has no work-item {source.value}",
            hint=f"use a `linear_id` from 0 to {items - 1}",
        )
    if source.value is None and frame.is_checked:
        low = arithmetic.compare(frame, ">=", source, frame.weak(0))
        high = arithmetic.compare(frame, "<", source, frame.weak(items))
        inside = primitives.both("logical_and", low, high)
        frame.emit(ir.Assert, inside.expr, f"the `linear_id` of {user} is outside the group")
    kind = kinds.runtime_kind(v)
    [held] = _in_32_bits(frame, [v], kind, 1) or [combining.held_as(v, kind)]
    arguments = [held, numbers.runtime(arrays.as_index(frame, source).expr)]
    meaning = ir.Collective("group", "broadcast")
    result = call_own(frame, collectives.group_broadcast, arguments, "group_broadcast", meaning)
    return combining.as_strong_as(result, kind)
