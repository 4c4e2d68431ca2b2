"""`pk.random` in a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import conversions, name_uses, numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import NONE, Number, Strength, Value, is_none
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library import philox
from polykern.transpiler.source import syntax


def _wrapped(value: Value, name: str) -> Number:
    """Any integer, modulo 2 ** 64."""
    number = numbers.as_integer(value, f"the {name} of a random number")
    if number.value is not None:
        return numbers.constant(
            int(number.value.real), Scalar.UINT64, Strength.TYPED, named=number.named
        )
    if number.weak and number.type.is_signed:  # a negative one would not fit uint64
        number = numbers.convert(number, Scalar.INT64)
    return numbers.convert(number, Scalar.UINT64)


def _refuse_numpys_meaning(call: syntax.Node, seed: Value, counter: Value) -> None:
    """`normal(0, 1)` is NumPy's way to ask for a mean and a spread."""
    if not isinstance(call, syntax.Call):
        return
    written = dict(zip(("seed", "counter"), call.arguments, strict=False)) | dict(call.keywords)
    parts = written.get("seed"), written.get("counter")
    constants = [n.value for n in (seed, counter) if isinstance(n, Number) and n.value is not None]
    is_literal = all(part and not name_uses.free(part) for part in parts)
    if len(constants) == 2 and (is_literal or float in map(type, constants)):
        raise CompileError(
            "the seed and the counter are both fixed: pk.random takes those, "
            "not the bounds or the mean and spread that NumPy's Generator takes",
            hint="count with an id and scale the result: mean + spread * pk.random.normal(seed, i)",
        )


def _draw(
    frame: Frame, function: Callable[..., Any], seed: Value, counter: Value, stream: Value | None
) -> Value:
    _refuse_numpys_meaning(frame.call, seed, counter)
    given = {"seed": seed, "counter": counter, "stream": stream or frame.weak(0)}
    return prelude_calls.compiled(frame, function, [_wrapped(v, name) for name, v in given.items()])


@lowers(philox.bits)
def _bits(frame: Frame, seed: Value, counter: Value, stream: Value | None = None) -> Value:
    return _draw(frame, philox.random_bits, seed, counter, stream)


def _float(
    distribution: Callable[..., Any],
    frame: Frame,
    seed: Value,
    counter: Value,
    stream: Value | None = None,
    *,
    dtype: Value = NONE,
) -> Value:
    user = f"pk.random.{distribution.__name__}()"
    scalar = frame.widths.default_float
    if not is_none(dtype):
        scalar = conversions.as_scalar_type(frame, dtype, user)
    if scalar not in (Scalar.FLOAT32, Scalar.FLOAT64):
        raise CompileError(
            f"{user} gives float32 or float64, not {scalar}", hint="cast the result instead"
        )
    return _draw(frame, philox.generator(distribution, scalar.dtype), seed, counter, stream)


for _distribution in (philox.uniform, philox.normal):
    lowers(_distribution)(functools.partial(_float, _distribution))
