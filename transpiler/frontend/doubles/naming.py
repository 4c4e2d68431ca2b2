"""Names for what the host computes, where the user has given it none: `one_minus_beta`.

A kernel's parameter is named for its formula. A helper's is named for its own expression, since
each call passes it another.
"""

from __future__ import annotations

from collections.abc import Mapping

from polykern.transpiler import formulas
from polykern.transpiler.conditions import Given
from polykern.transpiler.formulas import Computed, Term
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

_LONGEST = 28
_BETWEEN = {
    "add": "plus",
    "sub": "minus",
    "mul": "times",
    "div": "over",
    "pow": "to_the",
    "lt": "below",
    "le": "at_most",
    "gt": "above",
    "ge": "at_least",
    "eq": "is",
    "ne": "is_not",
    "logical_and": "and",
    "logical_or": "or",
}
_BEFORE = {"neg": "minus", "fabs": "abs", "logical_not": "not", "minimum": "min", "maximum": "max"}
_NUMBERS = {0: "zero", 1: "one", 2: "two", 0.5: "half"}


def describe(value: ir.Expr | Term, inputs: Mapping[Given, str]) -> str:
    """What it computes, if a few words can say so, and otherwise what from."""
    words = _words(value, inputs)
    if words and len(words) <= _LONGEST and words.isidentifier():
        return words
    parts = traversal.expressions(value) if isinstance(value, ir.Node) else formulas.parts(value)
    names = dict.fromkeys(
        _words(part, inputs) for part in parts if isinstance(part, ir.Var | Given)
    )
    first_two = "_".join(filter(None, list(names)[:2]))
    return f"{first_two}_term" if 0 < len(first_two) <= _LONGEST else "term"


def _words(value: ir.Expr | Term, inputs: Mapping[Given, str]) -> str | None:
    match value:
        case ir.Var(name) | ir.Constant(name) | ir.Id(name):
            return name
        case Given(part, reference):
            return inputs.get(value) or str(reference or part)
        case ir.Literal(number, exact=exact):
            return _words(number if exact is None else exact, inputs)
        case int() | float():
            is_short = 0 <= value < 1e6 and value == int(value)
            return _NUMBERS.get(value) or (str(int(value)) if is_short else None)
        case ir.Field(owner, name):
            return _joined(_words(owner, inputs), name)
        case ir.Cast(operand) | ir.Valid(operand):
            return _words(operand, inputs)
        case ir.Op(name, operands) | ir.Call(ir.Function(name), operands):
            return _applied(name, [_words(operand, inputs) for operand in operands])
        case Computed("item", (items, k)):
            return _joined(_words(items, inputs), str(k))
        case Computed(name, terms):
            return _applied(name, [_words(term, inputs) for term in terms])
    return None


def _applied(name: str, words: list[str | None]) -> str | None:
    match name, words:
        case "mul", [a, b] if a == b:
            return _joined(a, "squared")
        case "real_part" | "imag_part", [a]:
            return _joined(a, name.removesuffix("_part"))
        case "div", ["one", b]:
            return _joined("inverse", b)
        case _, [a, b] if name in _BETWEEN:
            return _joined(a, _BETWEEN[name], b)
        case _, [a] if name == "float" or name in formulas.ARGUMENTS:
            return a
    return _joined(_BEFORE.get(name, name), *words)


def _joined(*words: str | None) -> str | None:
    return "_".join(filter(None, words)) if all(words) else None
