"""The formulas of a launch, in the C of a launcher."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from polykern.transpiler import formulas
from polykern.transpiler.conditions import Given
from polykern.transpiler.formulas import UNARY, Computed, Form, Formula, Term, infix
from polykern.transpiler.specialisation import Reference

# Those that C lacks, which export/formulas.jinja defines.
_HELPERS = """
    int uint64 floor_div floor_mod ceil_div int_pow shl shr min max
    minimum maximum float_floor_div float_floor_mod round
"""
_FORMS = {
    **formulas.COMMON_FORMS,
    **dict.fromkeys(formulas.ARGUMENTS, Form("")),
    **{name: Form(f"polykern_{name}({{0}}, {{1}})") for name in _HELPERS.split()},
    **{name: Form(f"polykern_{name}({{0}})") for name in ("int", "uint64")},
    "abs": Form("({0} < 0 ? -{0} : {0})", operands=(UNARY + 1,)),
    "float": Form("(double){0}", UNARY, (UNARY,)),
    "exactly": Form("(long double){0}", UNARY, (UNARY,)),
    "ldexp": Form("ldexp({0}, (int){1})", operands=(0, UNARY)),
    "select": Form("{0} ? {1} : {2}", 10, (11, 11, 10)),
    "logical_or": Form("{0} || {1}", 20, (26, 26)),  # compilers want `&&` in parentheses here
    "logical_and": infix("&&", 25),
    "logical_not": Form("!{0}", UNARY, (UNARY,)),
}
_ARGUMENT_TYPES = {"real": "double", "whole": "int64_t", "truth": "bool"}


class Local(NamedTuple):
    type: str
    name: str
    value: str


def functions_in(used: Sequence[Formula]) -> set[str]:
    parts = (part for formula in used for part in formulas.parts(formula.term))
    return {part.name for part in parts if isinstance(part, Computed)}


def in_c(
    used: Sequence[Formula], names: Mapping[Reference, str], given: Callable[[Given], str]
) -> list[Local]:
    """`names` has one for each formula, and `given` spells what the launcher is passed."""
    types: dict[Reference | None, str] = {}

    def type_of(term: Term) -> str:
        match term:
            case Computed("uint64"):
                return "uint64_t"
            case Computed(name, operands) if name in formulas.OF_ANY_KIND:
                return type_of(operands[-1])
            case Computed(name) if name in formulas.PREDICATES:
                return "bool"
            case Computed(name):
                return (
                    "int64_t"
                    if name in formulas.GIVING_INTS
                    else _ARGUMENT_TYPES.get(name, "double")
                )
            case Given(part, reference):
                return types[reference] if part == "value" else "int64_t"
        return {bool: "bool", int: "int64_t", float: "double"}[type(term)]

    def by_value(term: Term) -> Term:
        """C would round an integer to compare it with a double."""
        if not isinstance(term, Computed) or term.name in formulas.ARGUMENTS:
            return term
        operands = tuple(map(by_value, term.operands))
        if term.name in formulas.PREDICATES and len(set(map(type_of, operands))) > 1:
            operands = tuple(
                o if type_of(o) == "double" else Computed("exactly", (o,)) for o in operands
            )
        return Computed(term.name, operands)

    def leaf(term: Term) -> str:
        if isinstance(term, Given):
            return (term.reference and names.get(term.reference)) or given(term)
        if isinstance(term, float) and not math.isfinite(term):
            return "NAN" if math.isnan(term) else "INFINITY" if term > 0 else "-INFINITY"
        if term == -(2**63) and isinstance(term, int):
            return "INT64_MIN"
        return repr(term).lower() + ("u" if isinstance(term, int) and term >= 2**63 else "")

    found = []
    for reference, term in used:
        types[reference] = type_of(term)
        found.append(
            Local(types[reference], names[reference], formulas.text(by_value(term), _FORMS, leaf))
        )
    return found
