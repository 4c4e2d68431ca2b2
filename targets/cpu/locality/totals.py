"""Lets a thread update the kernel's *totals* with no locked instruction.

A total is an array that the kernel touches only by atomics whose old value it does not use, so no
work-item can tell which updates have been made. The entry point is told which totals its thread has
to itself: the array, or a copy that its caller merges afterwards (runtime/devices/cpu/totals.h).
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from polykern.targets.cpu.groups.atomics import relax
from polykern.targets.cpu.locality.prefetch import Prefetch
from polykern.targets.cpu.short_loops import rounds
from polykern.targets.cpu.vectorise.memory.atomics import WhenOwned
from polykern.targets.emitted import MAX_TOTALS
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.pointers import origins
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Pointer, Scalar, as_struct
from polykern.transpiler.passes.checks.reports import is_report

# The updates of one family may be merged together.
_FAMILIES = {
    **dict.fromkeys(("add", "sub"), "sum"),
    **dict.fromkeys(("min", "max"), "extreme"),
    **{kind: kind for kind in ("and", "or", "xor")},
}


class Merge(NamedTuple):
    """How to merge some of the numbers in a total. The places count numbers of that type."""

    family: str
    type: Scalar
    first: int
    step: int


class Total(NamedTuple):
    array: ir.Var
    is_own: ir.Var
    merges: tuple[Merge, ...]  # none if copies of it cannot be merged


def relax_totals(body: ir.Block, kernel: ir.Kernel) -> tuple[ir.Block, list[Total]]:
    """Makes each update of a total plain, if its new variable `is_own` says so."""
    effects = kernel.function.effects
    if Effect.ATOMIC not in effects:
        return body, []
    may_own = kernel.disjoint and not effects & (Effect.FENCE | Effect.VENDOR_CODE)
    locked = map_statements(body, lambda s: s.otherwise if isinstance(s, WhenOwned) else (s,))
    updates = _only_updated(locked) if may_own else {}
    totals = [
        Total(var, builder.temporary(f"owns_{var.name}", Scalar.BOOL), _merges(var, updates[var]))
        for var in kernel.function.parameters
        if var in updates
    ][:MAX_TOTALS]
    flags = {atomic: total.is_own for total in totals for atomic in updates[total.array]}

    def either(statement: ir.Stmt) -> ir.Block:
        if isinstance(statement, WhenOwned):
            inside = traversal.statements(statement.otherwise)
            flag = flags.get(next(s for s in inside if isinstance(s, ir.Atomic)))
            return (replace(statement, condition=flag),) if flag else statement.otherwise
        if not (isinstance(statement, ir.Atomic) and statement in flags):
            return (traversal.map_blocks(statement, each),)
        atomic = replace(statement, comment=None)
        plain = tuple(relax(atomic))
        choice = ir.If(flags[statement], plain, (atomic,), span=atomic.span)
        return (replace(choice, comment=statement.comment),)

    def each(block: ir.Block) -> ir.Block:
        return tuple(new for statement in block for new in either(statement))

    return each(body), totals


def _only_updated(body: ir.Block) -> dict[ir.Expr, list[ir.Atomic]]:
    """By each pointer that is used, itself or through views, for nothing but such updates."""
    statements = list(traversal.statements(body))
    sources: dict[ir.Expr, list[ir.Expr]] = defaultdict(list)
    for statement in statements:
        for var in traversal.assigned(statement):
            if isinstance(var.type, Pointer):
                is_view = isinstance(statement, ir.Assign)
                sources[var] += _followed(statement) if is_view else [builder.twin(var)]

    def arrays(pointers: Sequence[ir.Expr]) -> set[ir.Expr]:
        found, pending = set(), list(pointers)
        while pending:
            if (pointer := pending.pop()) not in found:
                found.add(pointer)
                pending += sources.get(pointer, ())
        return found - sources.keys()

    updates: dict[ir.Expr, list[ir.Atomic]] = defaultdict(list)
    others: list[ir.Expr] = []
    for statement in statements:
        if isinstance(statement, ir.Invoke) and isinstance(statement.function, Prefetch):
            continue
        followed = _followed(statement)
        mentioned = (e for e in traversal.expressions(statement) if isinstance(e, ir.Var))
        others += Counter[ir.Expr](filter(accesses.is_global, mentioned)) - Counter(followed)
        if isinstance(statement, ir.Atomic) and len(reached := arrays(followed)) == 1:
            updates[reached.pop()].append(statement)
        elif isinstance(statement, ir.Atomic):
            others += followed
    spoilt = arrays(others)
    return {array: own for array, own in updates.items() if array not in spoilt}


def _followed(statement: ir.Stmt) -> list[ir.Expr]:
    """The pointers that a statement takes a view of, or makes such an update through."""
    match statement:
        case ir.Assign(ir.Var(type=Pointer()), value):
            return list(origins(value))
        case ir.Atomic(kind, element, result=None) if kind in _FAMILIES:
            return list(origins(element.array))
    return []


def _merges(array: ir.Var, updates: Sequence[ir.Atomic]) -> tuple[Merge, ...]:
    assert isinstance(array.type, Pointer)
    element = array.type.element
    if not all(_can_merge(each) and each.element.type == element for each in updates):
        return ()
    ways = {(_FAMILIES[each.kind], each.type, _offset(each)): None for each in updates}
    if len({way[:2] for way in ways}) == 1:  # a merge leaves alone what has not changed
        return (Merge(*next(iter(ways))[:2], 0, 1),)
    if len({offset for *_, offset in ways}) < len(ways):
        return ()
    return tuple(
        Merge(family, type, offset // type.itemsize, element.itemsize // type.itemsize)
        for family, type, offset in ways
    )


def _can_merge(atomic: ir.Atomic) -> bool:
    """Not where each update rounds so much that a copy would give quite another result."""
    if atomic.type.is_float:
        return atomic.type.bits >= 32
    is_exact = atomic.type.is_integer or atomic.kind in ("and", "or")
    return is_exact and atomic.operands[0].type is atomic.type


def _offset(atomic: ir.Atomic) -> int:
    type, offset = atomic.element.type, 0
    for name in atomic.members:
        struct = as_struct(type)
        assert struct
        type, offset = struct.member(name).type, offset + struct.member(name).offset
    return offset


def count_atomics(root: ir.Function) -> int | None:
    """The most that a work-item makes on global arrays. None if that is not known."""
    counts: dict[ir.Function, int | None] = {}

    def parts(block: ir.Block) -> Iterator[int | None]:
        for statement in block:
            ways = list(map(total, traversal.blocks(statement)))
            inner = None if None in ways else max(filter(None, ways), default=0)
            match statement:
                case ir.Atomic(element=element):
                    yield accesses.is_global(element.array)
                case ir.Invoke(function) if not is_report(statement):
                    yield counts[function]
                case ir.For() | ir.While() if inner:
                    yield None if (times := rounds(statement)) is None else times * inner
                case _:
                    yield inner

    def total(block: ir.Block) -> int | None:
        found = list(parts(block))
        return None if None in found else sum(filter(None, found))

    for function in traversal.functions(root):
        counts[function] = None if function.is_native else total(function.body)
    return counts[root]
