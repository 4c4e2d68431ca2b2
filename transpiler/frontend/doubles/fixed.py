"""Values that are fixed for a launch, and what operations make of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from polykern.transpiler import formulas
from polykern.transpiler.conditions import Given
from polykern.transpiler.formulas import Computed, Formula, Term
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.doubles import naming
from polykern.transpiler.ir import intervals
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.types import Scalar, Type
from polykern.transpiler.library.prelude import STAND_INS

FLOATS = (Scalar.FLOAT32, Scalar.FLOAT64)  # the types that hold Python's
SINGLES = (Scalar.FLOAT32, Scalar.COMPLEX64)  # those that round them

# The host's name for an operation of the IR or a function of the prelude, where it has another.
_RENAMED = {
    "shift_left": "shl",
    "shift_right": "shr",
    "round_decimals": "round",
    **{function.__name__: name for name, function in STAND_INS.items()},
}
_OF_BOOLS = {"bit_and": "logical_and", "bit_or": "logical_or", "bit_xor": "ne"}
_EXACT_FACTORS = (0.25, 0.5, 2.0, 4.0)
_LONGEST_TABLE = 16


class Fixed(NamedTuple):
    """An expression's value in Python, where that is the same for all the work-items."""

    term: Term
    lifts: bool = False  # the expression as it stands may give other than that, rounded once
    tested: bool = False  # computing it may be a fault, which the kernel must still report
    holder: ir.Expr | None = None  # the parameter that has it, in place of a variable


class Members(NamedTuple):
    items: tuple[Known, ...]


class Shared(NamedTuple):
    """A pointer to a shared array that the launch sizes."""

    position: int  # among the kernel's parameters


# What is known of an expression: its value, its members', the range of an id, or nothing.
Known = Fixed | Members | Interval | Shared | None


def leaves(known: Known) -> Iterator[Fixed]:
    if isinstance(known, Fixed):
        yield known
    for item in known.items if isinstance(known, Members) else ():
        yield from leaves(item)


def map_leaves(known: Known, change: Callable[[Fixed], Fixed]) -> Known:
    if isinstance(known, Members):
        return Members(tuple(map_leaves(item, change) for item in known.items))
    return change(known) if isinstance(known, Fixed) else known


def stored(known: Known) -> Known:
    """In a variable, whose assignment has already been rewritten."""
    return map_leaves(known, lambda leaf: Fixed(leaf.term))


def is_fixed(known: Known) -> bool:
    if isinstance(known, Members):
        return all(map(is_fixed, known.items))
    return isinstance(known, Fixed)


def range_of(known: Known, type: Type) -> Interval:
    if isinstance(known, Fixed) and isinstance(known.term, int):
        return Interval(known.term, known.term)
    return known if isinstance(known, Interval) else intervals.whole(type)


def is_constant(term: Term) -> bool:
    return not isinstance(term, Computed | Given)


def applied(name: str, *operands: Term) -> Term:
    if all(map(is_constant, operands)):
        value: Term = formulas.FUNCTIONS[name](*operands)
        return value
    return Computed(name, operands)


def rounded(value: Term, type: Scalar) -> bool | int | float:
    assert isinstance(value, bool | int | float)
    held = numbers.converted(value, type, wrap=True)
    assert not isinstance(held, complex)
    return held


def of_literal(literal: ir.Literal) -> Fixed | None:
    if not literal.type.is_float:
        return Fixed(literal.value)
    return Fixed(literal.exact) if literal.exact is not None and literal.type in FLOATS else None


def of_parameter(type: Type, binding: ir.Binding) -> Fixed | None:
    if binding.part == "shape":
        return Fixed(Given("shape", binding.reference, binding.axis))
    if binding.part != "value" or not isinstance(type, Scalar):
        return None
    if type.is_float and not (binding.weak and type in FLOATS):
        return None
    kind = "real" if type.is_float else "whole" if type.is_integer else "truth"
    return Fixed(Computed(kind, (Given("value", binding.reference),)))


def host_name(name: str) -> str | None:
    name = _RENAMED.get(name, name)
    is_of_numbers = name not in formulas.OF_ARRAYS and name not in formulas.OF_LISTS
    return name if name in formulas.FUNCTIONS and is_of_numbers else None


def operated(name: str, operands: Sequence[Fixed], given: Scalar, result: Scalar) -> Fixed | None:
    """An operation, or a function of the prelude, whose operands have the type `given`."""
    terms = [operand.term for operand in operands]
    # Narrower and unsigned integers wrap, and the host's do not.
    if (result.is_integer and not (result.is_signed and result.bits >= 32)) or given.is_half:
        return None
    if name == "rsqrt":
        name, terms = "div", [1.0, applied("sqrt", *terms)]
    elif name == "round_decimals":
        if not isinstance(terms[1], float):
            return None
        terms[1] = round(math.log10(terms[1]))
    elif name == "div" and given.is_integer:  # which the front end makes of `int(a / b)`
        name, terms = "int", [applied("div", *(applied("float", term) for term in terms))]
    elif given is Scalar.BOOL:
        name = _OF_BOOLS.get(name, name)
    elif given.is_float and result is Scalar.BOOL and len(terms) == 2:
        terms = [_unconverted(term) for term in terms]  # Python compares by value
    if (known := host_name(name)) is None:
        return None
    term = applied(known, *terms)
    rounds = given is Scalar.FLOAT32 and not _commutes_with_rounding(known, terms)
    if rounds and is_constant(term):
        narrow = (rounded(each, given) if type(each) is float else each for each in terms)
        rounds = _differ(applied(known, *narrow), term, result)
    return _derived(term, operands, given, rounds)


def converted(operand: Fixed, source: Scalar, to: Scalar) -> Fixed | None:
    term, rounds = operand.term, False
    if source.is_half or (to.is_half and not source.is_float):
        return None
    if to is Scalar.BOOL:
        term, rounds = applied("ne", term, 0.0 if source.is_float else 0), source is Scalar.FLOAT32
    elif not source.is_float:
        if to.is_float:
            term = applied("float", term)
        elif source is Scalar.BOOL:
            term = applied("select", term, 1, 0)
        elif not all(map(to.holds, source.bounds)):
            return None
    elif to.is_float:
        rounds = source is Scalar.FLOAT32
    else:  # in any float type, so that the launch can test conditions on it
        term, rounds = as_integer(term, to), True
    if rounds and is_constant(term):
        rounds = _differ(rounded(operand.term, source), term, to)
    return _derived(term, [operand], source, rounds)


def as_integer(term: Term, type: Scalar) -> Term:
    """A float, truncated. One that does not fit gives the nearest value that does."""
    if type.bits < 64:
        low, high = map(float, type.bounds)
        term = applied("fmin", applied("fmax", term, low), high)
    return applied("uint64" if type is Scalar.UINT64 else "int", term)


def chosen(test: Fixed | None, a: Known, b: Known) -> Known:
    """`a if test else b`, where a test that is None varies."""
    if isinstance(a, Members) and isinstance(b, Members):
        return Members(tuple(chosen(test, x, y) for x, y in zip(a.items, b.items, strict=True)))
    if not (isinstance(a, Fixed) and isinstance(b, Fixed) and test):
        return None
    if is_constant(test.term) or repr(a.term) == repr(b.term):
        term = b.term if test.term is False else a.term
    else:
        term = applied("select", test.term, a.term, b.term)
    return Fixed(term, test.lifts or a.lifts or b.lifts, test.tested or a.tested or b.tested)


def position(index: Fixed, extent: Fixed, bounded: ir.Bounded) -> Fixed:
    from_end = applied("add", index.term, extent.term)
    either = applied("select", applied("lt", index.term, 0), from_end, index.term)
    return Fixed(index.term if bounded.sign > 0 else either, tested=bounded.tested or index.tested)


def looked_up(table: Sequence[ir.Literal], index: Fixed) -> Known:
    """A formula has no tables, so it chooses among the items of a short one."""
    is_chosen = len(table) <= _LONGEST_TABLE or _is_within(index, len(table))
    return item_at([*map(of_literal, table)], index) if is_chosen else None


def _is_within(index: Fixed, length: int) -> bool:
    return isinstance(index.term, int) and 0 <= index.term < length


def item_at(items: Sequence[Known], index: Fixed) -> Known:
    if isinstance(index.term, int) and _is_within(index, len(items)):
        tested = index.tested
        return map_leaves(items[index.term], lambda v: v._replace(tested=v.tested or tested))
    found = items[-1]
    for k in reversed(range(len(items) - 1)):
        found = chosen(_is_at(index, k), items[k], found)
    return found


def replaced(old: Known, indices: Sequence[Fixed], new: Known) -> Known:
    """An array after an assignment to a part of it. Only where it held one of Python's numbers can
    it hold another, since an array with a dtype rounds what it is given."""
    if not indices and isinstance(old, Members) and isinstance(new, Members):
        pairs = zip(old.items, new.items, strict=True)
        return Members(tuple(replaced(before, (), after) for before, after in pairs))
    if not indices:
        return new if isinstance(old, Fixed) else None
    if not isinstance(old, Members):
        return None
    index, items = indices[0], list(old.items)
    for k, item in enumerate(items):
        if not is_constant(index.term):
            items[k] = chosen(_is_at(index, k), replaced(item, indices[1:], new), item)
        elif index.term == k:
            items[k] = replaced(item, indices[1:], new)
    return Members(tuple(items))


def _is_at(index: Fixed, k: int) -> Fixed:
    return Fixed(applied("eq", index.term, k), tested=index.tested)


def _derived(term: Term, operands: Sequence[Fixed], given: Scalar, rounds: bool) -> Fixed:
    """Integers are exact, so the kernel goes on from one that the host has computed."""
    follows = not given.is_integer and any(operand.lifts for operand in operands)
    return Fixed(term, rounds or follows, any(operand.tested for operand in operands))


def _differ(a: Term, b: Term, type: Scalar) -> bool:
    return repr(rounded(a, type)) != repr(rounded(b, type))


def _unconverted(term: Term) -> Term:
    return term.operands[0] if isinstance(term, Computed) and term.name == "float" else term


def _commutes_with_rounding(name: str, terms: Sequence[Term]) -> bool:
    factors = terms if name == "mul" else terms[1:] if name == "div" else ()
    scales = any(isinstance(term, float) and abs(term) in _EXACT_FACTORS for term in factors)
    return scales or name in ("neg", "fabs")


class Formulas:
    """Names the terms that variables hold, so that one which is used twice is written once."""

    def __init__(self, inputs: Mapping[Given, str]) -> None:
        self._inputs, self._taken = inputs, set(inputs.values())
        self._named: dict[str, Formula] = {}  # by `repr`, which tells 1 from 1.0, and 0.0 from -0.0

    def shallow(self, known: Known, name: str | None = None) -> Known:
        """The same value, as a variable has it."""

        def named(leaf: Fixed) -> Fixed:
            inner = _unconverted(leaf.term)
            if not isinstance(inner, Computed) or inner.name in formulas.ARGUMENTS:
                return Fixed(leaf.term)
            if inner is not leaf.term:  # an int stays one, for a comparison by value
                return Fixed(applied("float", self.given(inner)))
            return Fixed(self.given(inner, name if leaf is known else None))

        return map_leaves(known, named)

    def given(self, term: Term, name: str | None = None) -> Given:
        if isinstance(term, Given) and formulas.is_computed(term.reference):
            return term
        if (key := repr(term)) not in self._named:
            self._named[key] = self._formula(term, name or self.describe(term))
        return Given("value", self._named[key].reference)

    def own(self, term: Term, name: str) -> Given:
        """A formula that nothing else shares."""
        formula = self._formula(term, name)
        self._named[repr(formula)] = formula
        return Given("value", formula.reference)

    def _formula(self, term: Term, name: str) -> Formula:
        unique, count = name, 1
        while unique in self._taken:
            count += 1
            unique = f"{name}_{count}"
        self._taken.add(unique)
        return Formula(formulas.reference_named(unique), term)

    def describe(self, value: ir.Expr | Term) -> str:
        return naming.describe(value, self._inputs)

    def all(self) -> tuple[Formula, ...]:
        return tuple(self._named.values())
