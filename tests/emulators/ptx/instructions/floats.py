"""Floating-point arithmetic. Halves are computed as doubles, and then rounded.

A `mul` and an `add` stay apart, although ptxas may fuse them if they name no rounding. An
`.approx` instruction gives the rounded exact result, except where the ISA says that it does not.
"""

from collections.abc import Callable

from tests.emulators.ptx.table import FLOATS, HALVES, PAIRS, meaning

ROUNDINGS = {"rn": "TO_NEAREST", "rz": "TOWARD_ZERO", "rm": "DOWNWARD", "rp": "UPWARD"}

_FORMULAS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "rcp": "1 / {0}",
    "sqrt": "sqrt{f}({0})",
    "rsqrt": "1 / sqrt({0})",
    "sin": "sin({0})",
    "cos": "cos({0})",
    "tanh": "tanh({0})",
    "lg2": "log2({0})",
    "ex2": "exp2({0})",
    "neg": "-{0}",
    "abs": "fabs({0})",
    "fma": "fma{f}({0}, {1}, {2})",
    "mad": "fma{f}({0}, {1}, {2})",
}


def number(type: str, bits: str, flushes: object = False) -> str:
    return f"to_{type}({flushed(type, bits) if flushes else bits})"


def flushed(type: str, bits: str) -> str:
    return f"flush({bits}, {type.upper()})"


def limited(limit: str | None, value: str) -> str:
    """By `.sat` or `.relu`."""
    return f"{limit}({value})" if limit else value


def lanewise(type: str, operands: tuple[str, ...], result: Callable[..., str]) -> str:
    """`result(type, *operands)`, of each half in turn if they are pairs."""
    if type not in PAIRS:
        return result(type, *operands)
    low, high = (result(type[:-2], *(f"(u16)({x} >> {k})" for x in operands)) for k in (0, 16))
    return f"(u32){high} << 16 | (u16){low}"


def computed(op, formula: str, *operands: str) -> str:
    """The bits of the result, under the modifiers that most instructions share."""
    flushes, rounding, limit = op.take("ftz"), op.take(*ROUNDINGS), op.take("sat", "relu")

    def result(type, *sources):
        numbers = (number(type, source, flushes) for source in sources)
        value = formula.format(*numbers, f="f" * (type == "f32"))
        if rounding not in (None, "rn"):
            value = f"ROUNDED({ROUNDINGS[rounding]}, {value})"
        bits = f"from_{type}({limited(limit, value)})"
        return flushed(type, bits) if flushes else bits

    return lanewise(op.type, operands, result)


@meaning("add sub mul div", FLOATS)
def _(op, d, a, b):
    is_rough = op.name == "div" and op.take("approx", "full") == "approx"
    formula = "divide_roughly({0}, {1})" if is_rough else _FORMULAS[op.name]
    return f"{d} = {computed(op, formula, a, b)};"


@meaning("fma mad", FLOATS)
def _(op, d, a, b, c):
    formula = "fma_to_odd({0}, {1}, {2})" if op.type in HALVES + PAIRS else _FORMULAS[op.name]
    return f"{d} = {computed(op, formula, a, b, c)};"


@meaning("rcp sqrt rsqrt sin cos tanh lg2 ex2", FLOATS)
def _(op, d, a):
    is_coarse = op.take("approx") and op.type == "f64" and "ftz" in op.modifiers
    if is_coarse:
        return f"{d} = upper_word({computed(op, _FORMULAS[op.name], f'({a} >> 32 << 32)')});"
    return f"{d} = {computed(op, _FORMULAS[op.name], a)};"


@meaning("neg abs", FLOATS)
def _(op, d, a):
    result = computed(op, _FORMULAS[op.name], a)
    if (op.name, op.type) == ("abs", "f64"):
        result = f"__builtin_isnan(to_f64({a})) ? {a} : {result}"
    return f"{d} = {result};"


@meaning("min max", FLOATS)
def _(op, d, a, b, c=None):
    rules = f"{int(op.name == 'max')}, {int(bool(op.take('NaN')))}"
    formula = f"extreme({{0}}, {{1}}, {rules})"
    if c:
        return f"{d} = {computed(op, f'extreme({formula}, {{2}}, {rules})', a, b, c)};"
    return f"{d} = {computed(op, formula, a, b)};"


@meaning("copysign", FLOATS)
def _(op, d, sign, size):
    bit = f"sign_bit({op.type.upper()})"
    return f"{d} = {sign} & {bit} | {size} & ~{bit};"
