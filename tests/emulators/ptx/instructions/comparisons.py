"""Comparing, testing and selecting."""

from tests.emulators.ptx.instructions.floats import lanewise, number
from tests.emulators.ptx.instructions.integers import combined
from tests.emulators.ptx.table import FLOATS, NUMBERS, PAIRS, meaning

_OPERATORS = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_ORDERED = {name: f"{{0}} {operator} {{1}}" for name, operator in _OPERATORS.items()} | {
    "ne": "{0} < {1} || {0} > {1}",
    "num": "{0} == {0} && {1} == {1}",
}
# An unordered comparison, which a NaN passes, is the negation of an ordered one.
_OPPOSITES = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt"}
_OPPOSITES |= {"nan": "num"}
_RELATIONS = _ORDERED | {name: f"!({_ORDERED[other]})" for name, other in _OPPOSITES.items()}

_PROPERTIES = {
    "finite": "__builtin_isfinite({0})",
    "infinite": "__builtin_isinf({0})",
    "number": "!__builtin_isnan({0})",
    "notanumber": "__builtin_isnan({0})",
    "normal": "__builtin_isnormal({0}) || {0} == 0",
    "subnormal": "__builtin_issubnormal({0})",
}


def _comparison(op, c):
    """A function that gives the condition for two operands of a type, joined with any `c`."""
    relation, flushes = _RELATIONS[op.require(*_RELATIONS)], op.take("ftz")
    join = c and op.require("and", "or", "xor")

    def condition(type, *operands, negation=""):
        values = (number(type, x, flushes) if type in FLOATS else f"({type}){x}" for x in operands)
        holds = f"{negation}({relation.format(*values)})"
        return combined(join, "pred", holds, c) if join else holds

    return condition


@meaning("setp", NUMBERS)
def _(op, d, a, b, c=None):
    condition = _comparison(op, c)
    if isinstance(d, str):
        return f"{d} = {condition(op.type, a, b)};"
    if op.type in PAIRS:
        first, second = (condition(op.type[:-2], f"{a} >> {k}", f"{b} >> {k}") for k in (0, 16))
    else:
        first, second = (condition(op.type, a, b, negation=sign) for sign in ("", "!"))
    return f"{{ const pred first = {first}; {d[1]} = {second}; {d[0]} = first; }}"


@meaning("set", NUMBERS)
def _(op, d, a, b, c=None):
    condition, result = _comparison(op, c), op.types[0].removesuffix("x2")
    true = f"from_{result}(1)" if result in FLOATS else "-1"
    chosen = lanewise(op.type, (a, b), lambda *parts: f"({condition(*parts)} ? {true} : 0)")
    return f"{d} = {chosen};"


@meaning("testp", FLOATS)
def _(op, d, a):
    return f"{d} = {_PROPERTIES[op.require(*_PROPERTIES)].format(number(op.type, a))};"


@meaning("selp", NUMBERS)
def _(op, d, a, b, c):
    return f"{d} = {c} ? {a} : {b};"


@meaning("slct", ("s32", "f32"))
def _(op, d, a, b, c):
    c = number("f32", c, op.take("ftz")) if op.type == "f32" else f"(s32){c}"
    return f"{d} = {c} >= 0 ? {a} : {b};"
