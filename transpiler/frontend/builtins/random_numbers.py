"""`pk.random` in a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import conversions, name_uses, numbers, primitives
from polykern.transpiler.frontend.core.frame import Allocation, Frame
from polykern.transpiler.frontend.core.helpers import call_function, call_site, is_library
from polykern.transpiler.frontend.core.values import (
    NONE,
    Generator,
    Memory,
    Number,
    Position,
    Static,
    Strength,
    Value,
    View,
    is_none,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays
from polykern.transpiler.frontend.operators.requirements import refuse_if
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.library import generators, philox
from polykern.transpiler.source import syntax

_MAKE_ONE = "make rng = pk.random.Generator(seed, pk.global_id()) in the kernel"
_OTHER_GENERATORS = ("numpy.random.", "random.", "_random.", "polykern.random.")


def refuse_other_generators(function: object, name: str) -> None:
    """NumPy's and Python's have their state on the host."""
    owner = getattr(function, "__self__", None)
    modules = getattr(function, "__module__", None), type(owner).__module__
    is_random = any(f"{m}.".startswith(_OTHER_GENERATORS) for m in modules)
    is_users = isinstance(function, FunctionType) and not is_library(function)
    if is_random and not (is_users or isinstance(owner, generators.Generator)):
        raise CompileError(
            f"{name} cannot be called in a kernel, whose work-items share no generator",
            hint=f"{_MAKE_ONE}, and call rng.random(), rng.normal() or rng.integers(n)",
        )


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
            hint=f"{_MAKE_ONE}, and call rng.normal(mean, spread) or rng.uniform(low, high)",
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


def _float_type(frame: Frame, dtype: Value, user: str) -> Scalar:
    scalar = frame.widths.default_float
    if not is_none(dtype):
        scalar = conversions.as_scalar_type(frame, dtype, user)
    if scalar not in (Scalar.FLOAT32, Scalar.FLOAT64):
        raise CompileError(
            f"{user} gives float32 or float64, not {scalar}", hint="cast the result instead"
        )
    return scalar


def _float(
    distribution: Callable[..., Any],
    frame: Frame,
    seed: Value,
    counter: Value,
    stream: Value | None = None,
    *,
    dtype: Value = NONE,
) -> Value:
    scalar = _float_type(frame, dtype, f"pk.random.{distribution.__name__}()")
    return _draw(frame, philox.generator(distribution, scalar.dtype), seed, counter, stream)


for _distribution in (philox.uniform, philox.normal):
    lowers(_distribution)(functools.partial(_float, _distribution))


# The generator


@lowers(generators.Generator)
def _generator(frame: Frame, seed: Value, stream: Value | None = None) -> Value:
    start = {
        "seed": _wrapped(seed, "seed"),
        "stream": _wrapped(stream or frame.weak(0), "stream"),
        "counter": numbers.typed(frame.weak(0), Scalar.UINT64),
        **{f"word{k}": numbers.typed(frame.weak(0), Scalar.UINT32) for k in range(4)},
        "words_left": numbers.typed(frame.weak(0), Scalar.INT32),
        "spare": frame.weak(0.0),
        "has_spare": numbers.boolean(False),
    }
    fields = ((name, number.type) for name, number in start.items())
    struct = structs.laid_out("Generator", fields, generators.Generator)
    need = Allocation(
        call_site(frame),
        frame.array_names.get(frame.call) or "rng",
        Buffer(struct, Space.PRIVATE, (1,)),
        (ir.Literal(1, Scalar.INT32),),
        frame.call.span,
    )
    rng = Generator((frame.receive(need, Memory(ir.Var("rng", Pointer(struct, Space.PRIVATE)))),))
    state = struct_values.of_items(struct, list(start.values()))
    arrays.store(frame, _state_of(frame, rng), [frame.weak(0)], state)
    return rng


def _state_of(frame: Frame, rng: Value) -> View:
    if not isinstance(rng, Generator):
        raise CompileError(
            "a kernel cannot draw from a Generator that was made outside it",
            hint=f"pass its seed, and {_MAKE_ONE}",
        )
    [memory] = rng.items
    assert isinstance(memory, Memory)
    return View(memory, (arrays.as_index(frame, frame.weak(1)),))


def _next(frame: Frame, function: Callable[..., Any], rng: Value, *others: Value) -> Number:
    effects, label = frame.effects, frame.label
    frame.label = function.__name__.replace("next", "drawn")
    drawn = call_function(frame, Static(function), [_state_of(frame, rng), *others], {})
    # No expression reads a state, so none has to be kept from this effect.
    frame.effects, frame.label = effects, label
    return numbers.as_number(drawn, function.__name__)


def _standard(
    function: Callable[..., Any], frame: Frame, self: Value, size: Value = NONE, dtype: Value = NONE
) -> Value:
    scalar = _float_type(frame, dtype, "a Generator")

    def draw() -> Number:
        if is_none(dtype):
            drawn = _next(frame, function, self, Static(scalar.dtype.type))
            return numbers.runtime(drawn.expr, Strength.WEAK)
        if scalar is Scalar.FLOAT64:
            return _next(frame, generators.FINE[function], self)
        # As in plain Python, only a uniform number is not rounded from the default float.
        held = scalar if function is generators.next_uniform else frame.widths.default_float
        return numbers.typed(_next(frame, function, self, Static(held.dtype.type)), scalar)

    return _each(frame, draw, size)


_random, _standard_normal, _standard_exponential = (
    lowers(generators.METHODS[name])(functools.partial(_standard, function))
    for name, function in {
        "random": generators.next_uniform,
        "standard_normal": generators.next_normal,
        "standard_exponential": generators.next_exponential,
    }.items()
)


def _each(frame: Frame, draw: Callable[..., Number], size: Value, *parameters: Value) -> Value:
    """Draws for each element, in row-major order, with its own parameters."""
    user = "a Generator"
    if is_none(size) and all(isinstance(each, Number) for each in parameters):
        return draw(*(frame.reusable(numbers.as_real(each, user), "given") for each in parameters))
    # Only some kernels need these.
    from polykern.transpiler.frontend.small_arrays import creation, forms, operands, table

    given = [operands.reusable(frame, operands.as_small(frame, each, user)) for each in parameters]
    shapes = [operands.constant_shape(operands.shape_of(each)) for each in given]
    shape = table.by_numpy(user, np.broadcast_shapes, *shapes)
    if not is_none(size):
        wanted = creation.shape_from(frame, size, "`size`")
        shape = table.by_numpy(user, np.broadcast_to, np.empty(shape), wanted).shape

    def element(items: Sequence[operands.Operand], position: Position) -> Number:
        own = (operands.broadcast_at(frame, item, position) for item in items)
        return draw(*(numbers.as_real(each, user) for each in own))

    forms.check_size(shape)
    return operands.tabulated(frame, tuple(map(frame.weak, shape)), given, element)


def _refuse(frame: Frame, a: Number, symbol: str, b: Number, problem: str) -> None:
    refuse_if(frame, arithmetic.compare(frame, symbol, a, b), problem)


def _scaled(frame: Frame, offset: Number, scale: Number, drawn: Value) -> Number:
    number = numbers.as_number(drawn, "a Generator")
    if not (scale.weak and scale.value == 1):
        number = arithmetic.binary(frame, "*", scale, number)
    is_zero = offset.weak and offset.value == 0
    return number if is_zero else arithmetic.binary(frame, "+", offset, number)


@lowers(generators.Generator.uniform)
def _uniform(
    frame: Frame,
    self: Value,
    low: Value | None = None,
    high: Value | None = None,
    size: Value = NONE,
) -> Value:
    def draw(low: Number, high: Number) -> Number:
        _refuse(frame, high, "<", low, "uniform(): high - low < 0")
        return _scaled(frame, low, arithmetic.binary(frame, "-", high, low), _random(frame, self))

    return _each(frame, draw, size, low or frame.weak(0), high or frame.weak(1))


@lowers(generators.Generator.normal)
def _normal(
    frame: Frame,
    self: Value,
    loc: Value | None = None,
    scale: Value | None = None,
    size: Value = NONE,
) -> Value:
    def draw(loc: Number, scale: Number) -> Number:
        _refuse(frame, scale, "<", frame.weak(0), "normal(): scale < 0")
        return _scaled(frame, loc, scale, _standard_normal(frame, self))

    return _each(frame, draw, size, loc or frame.weak(0), scale or frame.weak(1))


@lowers(generators.Generator.exponential)
def _exponential(
    frame: Frame, self: Value, scale: Value | None = None, size: Value = NONE
) -> Value:
    def draw(scale: Number) -> Number:
        _refuse(frame, scale, "<", frame.weak(0), "exponential(): scale < 0")
        return _scaled(frame, frame.weak(0), scale, _standard_exponential(frame, self))

    return _each(frame, draw, size, scale or frame.weak(1))


@lowers(generators.Generator.integers)
def _integers(
    frame: Frame,
    self: Value,
    low: Value,
    high: Value = NONE,
    size: Value = NONE,
    dtype: Value = NONE,
    endpoint: Value | None = None,
) -> Value:
    is_closed = bool(endpoint and numbers.constant_integer(endpoint, "`endpoint`"))
    is_int = is_none(dtype) or (isinstance(dtype, Static) and dtype.value is int)
    scalar = Scalar.INT if is_int else conversions.as_scalar_type(frame, dtype, "integers()")
    if not (scalar.is_integer or scalar is Scalar.BOOL):
        raise CompileError(f"integers() cannot give {scalar}", hint="cast the result instead")
    lowest, highest = (0, 1) if scalar is Scalar.BOOL else scalar.bounds

    def draw(*bounds: Number) -> Number:
        low, high = (
            numbers.counted(numbers.as_integer(n, "integers()"), frame.widths) for n in bounds
        )
        symbol = ">" if is_closed else ">="
        _refuse(frame, low, symbol, high, f"integers(): low {symbol} high")
        outside = f"integers(): the bounds do not fit {scalar}"
        if arithmetic.bounds(low)[0] < lowest:
            _refuse(frame, low, "<", frame.weak(lowest), outside)
        if arithmetic.bounds(high)[1] > highest + (not is_closed):
            _refuse(frame, high, ">", frame.weak(highest + (not is_closed)), outside)
        number = _between(frame, self, low, high, is_closed)
        if is_int:
            return numbers.runtime(number.spell(Scalar.INT), Strength.WEAK)
        return numbers.typed(number, scalar)

    return _each(frame, draw, size, *((frame.weak(0), low) if is_none(high) else (low, high)))


def _between(frame: Frame, rng: Value, low: Number, high: Number, is_closed: bool) -> Number:
    """Only a range that may need 64 bits gets the code for them."""
    (lowest, _), (_, highest) = arithmetic.bounds(low), arithmetic.bounds(high)
    is_narrow = highest - lowest + is_closed < 2**32
    is_int = highest - min(lowest, 0) < 2**63
    held = Scalar.INT if is_int else Scalar.UINT64
    first, end = (numbers.convert(n if is_int else _wrapped(n, "bound"), held) for n in (low, high))
    function = generators.next_below if is_narrow else generators.next_up_to
    limit = end if first.value == 0 else arithmetic.binary(frame, "-", end, first)
    if is_narrow == is_closed:  # the one takes a count, and the other the last offset
        limit = arithmetic.binary(frame, "+" if is_narrow else "-", limit, frame.weak(1))
    limit = numbers.typed(limit, Scalar.UINT32 if is_narrow else Scalar.UINT64)
    offset = _next(frame, function, rng, numbers.runtime(limit.expr))
    return primitives.plus(frame.widths, first, numbers.convert(offset, held))
