"""The library's functions of whole arrays, such as `inv` and `svd`, where all elements are fixed.

They have loops, which a formula has not. So NumPy computes the result once, as nested lists, and a
formula picks each number out of those.
"""

from __future__ import annotations

from collections.abc import Sequence

from polykern.transpiler import formulas
from polykern.transpiler.conditions import Given
from polykern.transpiler.formulas import Computed, Term
from polykern.transpiler.frontend.doubles import fixed
from polykern.transpiler.frontend.doubles.fixed import Fixed, Formulas, Known, Members, applied
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar, Type, Vector


def would_round(function: ir.Function) -> bool:
    types = (parameter.type for parameter in function.parameters)
    return (
        function.prelude
        and function.name in formulas.OF_ARRAYS
        and all(isinstance(type, Vector) and type.element in fixed.SINGLES for type in types)
    )


def results(function: ir.Function, arguments: Sequence[Known], made: Formulas) -> list[Known]:
    """A bool after the others tells that NumPy has raised."""
    if not all(map(fixed.is_fixed, arguments)):
        return []
    pairs = zip(arguments, function.parameters, strict=True)
    whole: Term = Computed(function.name, tuple(_listed(each, var.type) for each, var in pairs))
    if any(isinstance(part, Given) for part in formulas.parts(whole)):
        whole = made.given(whole, function.name)
    else:
        whole = formulas.evaluate(whole, lambda _: None)
    types = [var.type for var in function.results if var.type is not Scalar.BOOL]
    tested = any(leaf.tested for argument in arguments for leaf in fixed.leaves(argument))
    found = [
        _picked(applied("item", whole, k) if types[1:] else whole, type, tested)
        for k, type in enumerate(types)
    ]
    return [*found, Fixed(applied("failed", whole), True, tested)][: len(function.results)]


def _listed(known: Known, type: Type) -> Term:
    if isinstance(known, Fixed):
        return known.term
    assert isinstance(known, Members)
    name, item = ("list", type.item) if isinstance(type, Vector) else ("complex", Scalar.FLOAT32)
    return Computed(name, tuple(_listed(each, item) for each in known.items))


def _picked(term: Term, type: Type, tested: bool) -> Known:
    if isinstance(type, Vector):
        items = (applied("item", term, k) for k in range(len(type.members)))
        return Members(tuple(_picked(item, type.item, tested) for item in items))
    if type is Scalar.COMPLEX64:
        parts = applied("real_part", term), applied("imag_part", term)
        return Members(tuple(Fixed(part, True, tested) for part in parts))
    return Fixed(term, True, tested)
