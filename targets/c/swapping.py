"""Updates by compare-and-swap, for the `+=` and the atomics that a vendor lacks.

That is one whose operand has another type, or whose element has fewer than 32 bits. A GPU then
swaps the aligned word around the element. Devices allocate whole words, so that is always there.
A target with no 64-bit atomics updates such an integer a word at a time.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from polykern.targets.c.dialect import SHORT_TYPES
from polykern.targets.wrapping import indent
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.passes.shared_buffers import launch_length

if TYPE_CHECKING:
    from polykern.targets.c.statements import Writer

_WORD = 4  # bytes


def space_of(atomic: ir.Atomic) -> Space:
    array = atomic.element.array.type
    assert isinstance(array, Pointer | Buffer)
    return array.space


def reaches_shared(root: ir.Function) -> bool:
    """Whether a word of shared memory is swapped for a part of it."""
    return any(
        isinstance(s, ir.Atomic) and s.type.itemsize < _WORD and space_of(s) is Space.SHARED
        for function in traversal.functions(root)
        for s in traversal.statements(function.body)
    )


def pad_shared(kernel: ir.Kernel) -> ir.Kernel:
    """If so, every shared array gains the rows that make it whole words."""
    if not reaches_shared(kernel.function):
        return kernel
    padded: dict[ir.Var, ir.Var] = {}

    def pad(statement: ir.Stmt) -> ir.Stmt:
        match statement:
            case _ if launch_length(statement):  # its driver or its accessor rounds it up
                pass
            case ir.Allocate(ir.Var(type=Buffer(element, Space.SHARED, (rows, *row))) as var):
                unit = _WORD // math.gcd(_WORD, math.prod(row) * element.itemsize)
                if more := -rows % unit:
                    type = Buffer(element, Space.SHARED, (rows + more, *row))
                    padded[var] = replace(var, type=type)
                    extents = builder.number(rows + more, Scalar.INT32), *statement.extents[1:]
                    return replace(statement, extents=extents)
        return statement

    body = rename(tuple(map(pad, kernel.function.body)), padded)
    return replace(kernel, function=replace(kernel.function, body=body))


def _name_of(atomic: ir.Atomic) -> str:
    types = dict.fromkeys([atomic.type, builder.scalar(atomic.operands[0])])
    words = [
        "atomic",
        *["fetch"] * bool(atomic.result),
        atomic.kind,
        *(SHORT_TYPES.get(type, str(type)) for type in types),
    ]
    return "_".join(words + ["shared"] * (space_of(atomic) is Space.SHARED))


def call(writer: Writer, atomic: ir.Atomic, shortcut: str = "") -> str:
    """`shortcut` is the function's first statement, for the values that have a quicker way."""
    printer, type, space = writer.printer, atomic.type, space_of(atomic)
    (operand,) = atomic.operands
    own = Scalar(f"uint{type.bits}")
    word = Scalar(f"uint{max(type.bits, writer.narrowest_swap)}")
    named = printer.verbatim
    expected, shift = named("expected", word), named("shift", word)

    def on_word(kind: ir.AtomicKind, *operands: ir.Expr) -> str:
        element = ir.Element(named("word", Pointer(word, space)), (builder.zero(Scalar.INT32),))
        text = writer.atomic(ir.Atomic(kind, element, operands, span=atomic.span))
        return text.replace("&word[0]", "word").replace("word[0]", "*word")

    old: ir.Expr = expected if word is own else ir.Cast(ir.Op("shr", (expected, shift), word), own)
    old = ir.Op("bitcast", (old,), type) if type.is_float else builder.cast(old, type)
    desired: ir.Expr = named("updated", type)
    desired = ir.Op("bitcast", (desired,), own) if type.is_float else builder.cast(desired, own)
    within = None
    if word is not own:
        mask = ir.Op("shl", (ir.Literal(own.bounds[1], word, hexadecimal=True), shift), word)
        others = builder.op("bit_and", expected, builder.op("bit_not", mask))
        moved = ir.Op("shl", (ir.Cast(desired, word), shift), word)
        desired = builder.op("bit_or", others, moved)
        bytes = printer.type(Pointer(Scalar.UINT8, space))
        within = {"integer": writer.address_type, "bytes": bytes}
    given = replace(atomic, operands=(named("value", operand.type),))
    return _called(
        writer,
        atomic,
        "swapping_update",
        word,
        type=printer.type(type),
        gives_old=bool(atomic.result),
        within=within,
        old=printer.text(old),
        new=printer.text(builder.updated(given, named("old", type))),
        desired=printer.text(desired),
        load=on_word("load"),
        swap=on_word("cas", expected, named("desired", word)),
        shortcut=shortcut and indent(shortcut),
    )


def call_by_words(writer: Writer, atomic: ir.Atomic) -> str:
    named, word = writer.printer.verbatim, Scalar.UINT32

    def update(position: int, operand: str) -> str:
        words = named("words", Pointer(word, space_of(atomic)))
        element = ir.Element(words, (builder.number(position, Scalar.INT32),))
        part = ir.Atomic(atomic.kind, element, (named(operand, word),), span=atomic.span)
        return writer.atomic(part)

    bits = builder.cast(named("value", atomic.type), Scalar.UINT64)
    high = ir.Op("shr", (bits, builder.number(32, Scalar.INT32)), Scalar.UINT64)
    return _called(
        writer,
        atomic,
        "update_by_words",
        word,
        kind=atomic.kind,
        high=writer.printer.text(ir.Cast(high, word)),
        low_update=update(0, "low"),
        high_update=update(1, "high + carry" if atomic.kind in ("add", "sub") else "high"),
    )


def _called(writer: Writer, atomic: ir.Atomic, macro: str, word: Scalar, **parts: object) -> str:
    """A call of the function that a macro writes for this kind of update."""
    printer, space, place = writer.printer, space_of(atomic), atomic.place
    (operand,) = atomic.operands
    name = printer.require(
        macro,
        _name_of(atomic),
        linkage=writer.macros("linkage", usual=writer.dialect.helper, space=space.value),
        pointer=printer.type(Pointer(atomic.type, space)),
        operand=printer.type(operand.type),
        word=printer.type(word),
        word_pointer=printer.type(Pointer(word, space)),
        **parts,
    )
    assert isinstance(place, ir.Element | ir.Field)
    return f"{name}(&{printer.place(place).text}, {printer.text(operand)})"
