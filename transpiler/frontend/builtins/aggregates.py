"""The functions that combine the items of a tuple: extremes, sums, products and distances."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.builtins.ufuncs import real
from polykern.transpiler.frontend.core import calls, numbers, primitives
from polykern.transpiler.frontend.core.choices import choose
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import NONE, Number, Tuple, Value, is_none
from polykern.transpiler.frontend.operators import arithmetic, members, sequences
from polykern.transpiler.frontend.operators.arithmetic import binary
from polykern.transpiler.ir.nodes import Var
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library.prelude import floats


def _numbers_in(frame: Frame, sequence: Value, user: str) -> list[Number]:
    return [numbers.as_number(item, user) for item in sequences.all_items(frame, sequence, user)]


def _pairs_in(frame: Frame, p: Value, q: Value, user: str) -> list[tuple[Number, Number]]:
    first, second = (_numbers_in(frame, sequence, user) for sequence in (p, q))
    if len(first) != len(second):
        raise CompileError(f"{user} needs two points of one length", hint="pass two equal tuples")
    return list(zip(first, second, strict=True))


def _kept(frame: Frame, value: Value, name: str) -> Value:
    return frame.snapshot(value, name, lambda expr: not isinstance(expr, Var))


def _extreme(
    name: str,
    frame: Frame,
    first: Value,
    /,
    *rest: Value,
    key: Value = NONE,
    default: Value | None = None,
) -> Value:
    items = (first, *rest) if rest else sequences.all_items(frame, first, f"{name}()")
    if not items:
        if default is None:
            raise CompileError(f"{name}() of an empty tuple has no value", hint="give it an item")
        return default
    if not is_none(key) or isinstance(items[0], Tuple):
        return _first_extreme(frame, "<" if name == "min" else ">", items, key)
    operands = [numbers.as_number(item, f"{name}()") for item in items]
    while len(operands) > 1:  # in pairs, since compilers limit how deeply calls may nest
        pairs = zip(operands[::2], operands[1::2], strict=False)
        odd = operands[len(operands) // 2 * 2 :]
        operands = [*(arithmetic.extreme(frame, name, a, b) for a, b in pairs), *odd]
    return operands[0]


def _first_extreme(frame: Frame, symbol: str, items: Sequence[Value], key: Value) -> Value:
    """As Python has it: an item takes the lead only if its key is strictly better."""

    def ranked(copy: int, item: Value) -> Tuple:
        if is_none(key):
            return Tuple((item,))
        with frame.repeated(copy):
            return Tuple((item, _kept(frame, calls.call(frame, key, [item], {}), "key")))

    def better(best: Tuple, other: Tuple) -> Tuple:
        wins = members.compare(frame, symbol, other.items[-1], best.items[-1])
        chosen = _kept(frame, choose(frame, wins, lambda: other, lambda: best), "best")
        assert isinstance(chosen, Tuple)
        return chosen

    kept = [_kept(frame, item, "item") for item in items]
    return functools.reduce(better, (ranked(*pair) for pair in enumerate(kept))).items[0]


lowers(min)(functools.partial(_extreme, "min"))
lowers(max)(functools.partial(_extreme, "max"))


def _accumulated(
    symbol: str, frame: Frame, iterable: Value, /, start: Value | None = None
) -> Value:
    user = "sum()" if symbol == "+" else "prod()"
    operands = [numbers.as_number(start, user)] if start else []
    operands += _numbers_in(frame, iterable, user) or [frame.weak(int(symbol == "*"))]
    total = numbers.counted(operands[0], frame.widths)
    if total.type.is_integer and total.type.bits < 32:
        total = numbers.held_in(total, Scalar.INT)
    return frame.chain(total, (functools.partial(binary, frame, symbol, b=b) for b in operands[1:]))


lowers(sum)(functools.partial(_accumulated, "+"))
lowers(math.prod)(functools.partial(_accumulated, "*"))


@lowers(math.fsum)
def _fsum(frame: Frame, seq: Value, /) -> Value:
    """Adds the rounding errors back in, so it is as good as a sum in twice the precision."""
    items = [numbers.as_real(x, "fsum()") for x in _numbers_in(frame, seq, "fsum()")]
    known = [x.value.real for x in items if x.weak and x.value is not None]
    if len(known) == len(items) and math.isfinite(sum(map(abs, known))):
        return frame.weak(math.fsum(known))
    common = numbers.floating(frame.widths, *items)
    held = (numbers.convert(x, common.type, common.strength) for x in items)
    total, *terms = (frame.reusable(primitives.widened(x, common), "term") for x in held)
    errors = []
    for term in terms:
        errors.append(prelude_calls.number(frame, floats.rounding_error, (total, term), total))
        total = frame.reusable(binary(frame, "+", total, term), "total")
    lost = numbers.as_number(_accumulated("+", frame, Tuple(tuple(errors))), "fsum()")
    return primitives.narrowed(binary(frame, "+", total, lost), common)


def _sumprod(frame: Frame, p: Value, q: Value, /) -> Value:
    def product(a: Number, b: Number) -> Number:
        common = arithmetic.common_type(frame, a, b)
        if common.type.is_integer and common.type.bits < 32:
            a = numbers.held_in(a, Scalar.INT)
        return binary(frame, "*", a, b)

    products = tuple(product(a, b) for a, b in _pairs_in(frame, p, q, "sumprod()"))
    return _accumulated("+", frame, Tuple(products))


lowers(getattr(math, "sumprod", _sumprod))(_sumprod)  # from Python 3.12


@real(math.hypot)
def _hypot(frame: Frame, /, *coordinates: Number) -> Value:
    if len(coordinates) < 2:
        return prelude_calls.float_operation(frame, "fabs", *(coordinates or [frame.weak(0)]))
    common = numbers.floating(frame.widths, *coordinates)
    wide = (primitives.widened(x, common) for x in coordinates)
    length = functools.reduce(
        functools.partial(prelude_calls.float_operation, frame, "hypot"), wide
    )
    return primitives.narrowed(length, common)


@lowers(math.dist)
def _dist(frame: Frame, p: Value, q: Value, /) -> Value:
    pairs = [
        [numbers.as_real(x, "dist()") for x in pair] for pair in _pairs_in(frame, p, q, "dist()")
    ]
    return _hypot(frame, *(prelude_calls.float_operation(frame, "sub", a, b) for a, b in pairs))
