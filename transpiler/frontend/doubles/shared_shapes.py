"""Makes formulas of the shapes of the shared arrays that a launch sizes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import CompileError
from polykern.transpiler.formulas import Term
from polykern.transpiler.frontend.doubles.fixed import Fixed, Formulas, Known, applied, is_constant
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Pointer
from polykern.transpiler.shared_arrays import SharedArray


@dataclass(frozen=True)
class Sizing(ir.Comment, operands="array extents"):
    """Tells the shape of the array that a pointer leads to. It does not outlive the front end."""

    array: ir.Expr
    extents: tuple[ir.Expr, ...]


def shape_of(sizing: Sizing, extents: Sequence[Known], path: Fixed | None) -> tuple[Term, ...]:
    """`path` is the condition for reaching it. A launch that does not meet that needs no array."""
    terms = [extent.term for extent in extents if isinstance(extent, Fixed)]
    if len(terms) < len(extents):
        raise CompileError(
            "the shape of pk.shared() must be known before the kernel runs, but this one "
            "depends on an id, an element of an array, or a variable that a loop changes",
            sizing.span,
            "compute it from constants, scalar arguments and shapes, and use a part of the array",
        )
    if path and not is_constant(path.term):
        terms = [
            term if is_constant(term) else applied("select", path.term, term, 0) for term in terms
        ]
    return tuple(terms)


def shared_array(pointer: ir.Var, shapes: Sequence[Sequence[Term]], made: Formulas) -> SharedArray:
    assert isinstance(pointer.type, Pointer)

    def folded(name: str, terms: Sequence[Term]) -> Term:
        return functools.reduce(functools.partial(applied, name), terms)

    largest = folded("max", [folded("mul", shape) for shape in shapes] or [0])
    length = made.own(applied("whole", largest), f"{pointer.name}_length")

    def extent(axis: int, term: Term) -> int | Given:
        if isinstance(term, int) and term >= 0:
            return term
        return length if term is largest else made.given(term, f"{pointer.name}_shape{axis}")

    extents = tuple(tuple(extent(*each) for each in enumerate(shape)) for shape in shapes)
    assert length.reference
    return SharedArray(
        pointer.name, length.reference, pointer.type.element.itemsize, extents or ((0,),)
    )
