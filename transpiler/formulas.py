"""Numbers that the host computes for a launch, with Python's own arithmetic. Light to import.

`now - start` needs a double's precision, and is the same for every work-item. So the kernel takes
the result as a parameter, and a *formula* tells the launch how to get it (`frontend.doubles`).

The host computes every formula, also one from a branch that no work-item takes. So no function
here raises: each gives an infinity or NaN, as IEEE 754 does, or for integers some value.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polykern.transpiler.conditions import Condition, Given
from polykern.transpiler.specialisation import Reference, Step

if TYPE_CHECKING:
    from polykern.transpiler.ir import nodes as ir

_ROOT = "<computed>"


class Computed(NamedTuple):
    """One of `FUNCTIONS`, applied. Only a comparison has both an int and a float for operands."""

    name: str
    operands: tuple[Term, ...]


Term = bool | int | float | Given | Computed


class Formula(NamedTuple):
    """Its value is like an argument, which a binding, a condition or a later formula names."""

    reference: Reference
    term: Term


def reference_named(name: str) -> Reference:
    return Reference(_ROOT, (Step("computed", name),))


def is_computed(reference: Reference | None) -> bool:
    return reference is not None and reference.root == _ROOT


def parts(term: Any) -> Iterator[Any]:
    """A term or a condition, and all that is within it."""
    yield term
    for operand in getattr(term, "operands", ()):
        yield from parts(operand)


def needed(
    formulas: Sequence[Formula],
    references: Iterable[Reference | None],
    conditions: Iterable[Condition] = (),
) -> tuple[Formula, ...]:
    """Those that these name, and those that they name in turn."""

    def named_in(term: Any) -> Iterator[Reference | None]:
        return (part.reference for part in parts(term) if isinstance(part, Given))

    if not formulas:
        return ()
    wanted = {*references, *(reference for each in conditions for reference in named_in(each))}
    for reference, term in reversed(formulas):
        wanted.update(named_in(term) if reference in wanted else ())
    return tuple(formula for formula in formulas if formula.reference in wanted)


def evaluate(term: Term, value_of: Callable[[Given], Any]) -> Any:
    if isinstance(term, Computed):
        return FUNCTIONS[term.name](*(evaluate(each, value_of) for each in term.operands))
    return value_of(term) if isinstance(term, Given) else term


# The functions

# For some functions, a built-in one that gives the same wherever it does not raise.
QUICK: dict[Callable[..., Any], Callable[..., Any]] = {}
_LARGEST_EXPONENT = 1100  # past it, any power of 2 is too large for a float


def _total(exact: Callable[..., Any], otherwise: Callable[..., Any]) -> Callable[..., Any]:
    def total(*operands: Any) -> Any:
        try:
            return exact(*operands)
        except (ArithmeticError, ValueError):
            with np.errstate(all="ignore"):
                value = otherwise(*operands)
            return value.item() if isinstance(value, np.generic) else value

    QUICK[total] = exact
    return total


def _rounding(to_int: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(to_int(x), x) if -1e300 < x < 1e300 else x


def _saturating(low: int, high: int) -> Callable[[float], int]:
    return lambda x: int(x) if low < x < high else high if x > 0 else low if x < 0 else 0


def _fma(a: float, b: float, c: float) -> float:
    (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    return (p * r * u + t * q * s) / (q * s * u)


def _int_pow(base: int, exponent: int) -> int:
    if exponent < 0 and abs(base) != 1:
        return 0
    return int(base ** min(abs(exponent), _LARGEST_EXPONENT + exponent % 2))


def _gamma_beyond(x: float) -> float:
    return math.nan if x <= -1 else math.copysign(math.inf, x)


# These only say what kind of number an argument is, which may be of a subclass or of NumPy's.
ARGUMENTS: dict[str, type] = {"real": float, "whole": int, "truth": bool}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
PREDICATES: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in _COMPARISONS},
    **{name: getattr(math, name) for name in ("isnan", "isinf", "isfinite")},
    "signbit": lambda x: math.copysign(1, x) < 0,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.not_,
}
GIVING_INTS: dict[str, Callable[..., Any]] = {
    "int": _saturating(-(2**63), 2**63 - 1),
    "uint64": _saturating(0, 2**64 - 1),
    "floor_div": lambda a, b: a // b if b else 0,
    "floor_mod": lambda a, b: a % b if b else 0,
    "ceil_div": lambda a, b: -(-a // b) if b else 0,
    "int_pow": _int_pow,
    "shl": lambda a, count: a << min(max(count, 0), _LARGEST_EXPONENT),
    "shr": lambda a, count: a >> max(count, 0),
    "min": min,
    "max": max,
    "abs": abs,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "bit_not": operator.invert,
}
# These give the kind of number that their last operand is.
OF_ANY_KIND: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    "select": lambda condition, if_true, if_false: if_true if condition else if_false,
}


def _of_arrays(function: Callable[..., Any], finite: bool = False) -> Callable[..., Any]:
    """It gives nested lists, or NaN where NumPy raises. `finite` is for a function in which LAPACK
    may never return from an infinity."""

    def total(*arrays: Any) -> Any:
        if finite and not np.isfinite(arrays).all():
            return math.nan
        try:
            with np.errstate(all="ignore"):
                made = function(*arrays)
        except np.linalg.LinAlgError:
            return math.nan
        return [part.tolist() for part in made] if isinstance(made, tuple) else made.tolist()

    return total


# Each has the name of the library's function that it stands for. A launcher in C has none of them.
OF_ARRAYS = {
    **{
        name: _of_arrays(getattr(np.linalg, name))
        for name in ("det", "slogdet", "inv", "solve", "cholesky")
    },
    "eigh": _of_arrays(np.linalg.eigh),
    "svd": _of_arrays(np.linalg.svd, finite=True),
    "thin_svd": _of_arrays(lambda a: np.linalg.svd(a, full_matrices=False), finite=True),
    "shell_sort": _of_arrays(np.sort),
    "shell_argsort": _of_arrays(lambda a: np.argsort(a, stable=True)),
}
# These make their operands, and take their results apart.
OF_LISTS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: items,
    "complex": complex,
    "item": lambda items, k: items[k] if isinstance(items, list) else math.nan,
    "real_part": operator.attrgetter("real"),
    "imag_part": operator.attrgetter("imag"),
    "failed": lambda made: not isinstance(made, list),
}
_IN_NUMPY_TOO = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
    asinh acosh atanh pow atan2 hypot fmod
"""
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ARGUMENTS,
    **PREDICATES,
    **GIVING_INTS,
    **OF_ANY_KIND,
    **OF_ARRAYS,
    **OF_LISTS,
    **{name: _total(getattr(math, name), getattr(np, name)) for name in _IN_NUMPY_TOO.split()},
    **{name: getattr(math, name) for name in ("fabs", "copysign", "erf", "erfc", "nextafter")},
    **{name: _rounding(getattr(math, name)) for name in ("floor", "ceil", "trunc")},
    "rint": _rounding(round),
    "float": _total(float, lambda n: math.inf if n > 0 else -math.inf),
    "div": _total(operator.truediv, np.divide),
    "float_floor_div": _total(operator.floordiv, np.floor_divide),
    "float_floor_mod": _total(operator.mod, np.remainder),
    "minimum": lambda a, b: a if a < b or a != a else b,
    "maximum": lambda a, b: a if a > b or a != a else b,
    "fmin": lambda a, b: a if a < b or b != b else b,
    "fmax": lambda a, b: a if a > b or b != b else b,
    "fma": _total(_fma, lambda a, b, c: a * b + c),
    "round": round,
    "remainder": _total(math.remainder, lambda x, y: math.nan),
    "ldexp": _total(math.ldexp, lambda x, exponent: x * math.inf),
    "lgamma": _total(math.lgamma, lambda x: math.inf),
    "tgamma": _total(math.gamma, _gamma_beyond),
}


# Text


class Form(NamedTuple):
    """How a language writes a function. A higher `precedence` binds more tightly."""

    template: str
    precedence: int = 100
    operands: tuple[int, ...] = ()  # the least precedence that each may have without parentheses


def infix(symbol: str, precedence: int, chains: bool = True) -> Form:
    return Form(f"{{0}} {symbol} {{1}}", precedence, (precedence + (not chains), precedence + 1))


UNARY = 80
# What Python and C write alike. Comparisons and bitwise operators rank differently in the two.
COMMON_FORMS = {
    **{
        name: infix(symbol, 40, chains=False)
        for name, symbol in zip(_COMPARISONS, ("<", "<=", ">", ">=", "==", "!="), strict=True)
    },
    **{
        name: Form(f"({{0}} {symbol} {{1}})", operands=(UNARY, UNARY))
        for name, symbol in (("bit_and", "&"), ("bit_or", "|"), ("bit_xor", "^"))
    },
    "add": infix("+", 60),
    "sub": infix("-", 60),
    "mul": infix("*", 70),
    "div": infix("/", 70),
    "neg": Form("-{0}", UNARY, (UNARY + 1,)),
    "bit_not": Form("~{0}", UNARY, (UNARY,)),
}
PYTHON_FORMS = {
    **COMMON_FORMS,
    **dict.fromkeys(("floor_div", "float_floor_div"), infix("//", 70)),
    **dict.fromkeys(("floor_mod", "float_floor_mod"), infix("%", 70)),
    **dict.fromkeys(("pow", "int_pow"), Form("{0} ** {1}", 90, (91, UNARY))),
    **dict.fromkeys((*ARGUMENTS, "float"), Form("")),
    "select": Form("{1} if {0} else {2}", 10, (11, 11, 10)),
    "logical_or": infix("or", 20),
    "logical_and": infix("and", 25),
    "logical_not": Form("not {0}", 30, (30,)),
    "shl": infix("<<", 50),
    "shr": infix(">>", 50),
    "minimum": Form("min({0}, {1})"),
    "maximum": Form("max({0}, {1})"),
    "fabs": Form("abs({0})"),
    **{name: Form(f"np.linalg.{name}({{0}})") for name in OF_ARRAYS},
    "solve": Form("np.linalg.solve({0}, {1})"),
    "thin_svd": Form("np.linalg.svd({0}, full_matrices=False)"),
    "shell_sort": Form("np.sort({0})"),
    "shell_argsort": Form("np.argsort({0}, stable=True)"),
    "item": Form("{0}[{1}]"),
    "real_part": Form("{0}.real"),
    "imag_part": Form("{0}.imag"),
}


def text(term: Term, forms: Mapping[str, Form], leaf: Callable[[Any], str], least: int = 0) -> str:
    """A function that has no form is called by its name, and one with an empty form is left out."""
    if not isinstance(term, Computed):
        written = leaf(term)
        return f"({written})" if written.startswith("-") and least > UNARY else written
    count = len(term.operands)
    listed = ", ".join(["{}"] * count)
    form = forms.get(term.name) or Form(
        f"[{listed}]" if term.name == "list" else f"{term.name}({listed})"
    )
    if not form.template:
        return text(term.operands[0], forms, leaf, least)
    operands = zip(term.operands, form.operands or (0,) * count, strict=True)
    written = form.template.format(*(text(each, forms, leaf, rank) for each, rank in operands))
    return f"({written})" if form.precedence < least else written


def input_names(inputs: Sequence[tuple[ir.Var, ir.Binding]]) -> dict[Given, str]:
    """What each number that a formula may read is called, as a parameter of the kernel."""
    return {
        Given(binding.part, binding.reference, binding.axis): var.name
        for var, binding in reversed(inputs)
        if binding.part != "pointer"
    }


def equations(formulas: Sequence[Formula], rank: int, inputs: Mapping[Given, str]) -> list[str]:
    """In Python, for the comment that opens a kernel's file."""

    def leaf(term: Term) -> str:
        steps = term.reference.steps if isinstance(term, Given) and term.reference else ()
        if isinstance(term, Given) and any(step.kind == "item" for step in steps):
            return inputs[term]  # a field's name says more
        return in_python(term, rank)

    return [f"{reference} = {text(term, PYTHON_FORMS, leaf)}" for reference, term in formulas]


def in_python(term: Term, rank: int) -> str:
    """A number, or something that is given."""
    if not isinstance(term, Given):
        return repr(term)
    part, reference, axis = term
    if reference is None:
        word = "groups" if part == "num_groups" else "ndrange"
        return word if rank == 1 else f"{word}[{axis}]"
    return str(reference) if part == "value" else f"{reference}.{part}[{axis}]"
