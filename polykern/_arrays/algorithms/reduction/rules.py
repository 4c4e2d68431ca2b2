"""What each reduction computes, and in which types."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.callables import as_op
from polykern._arrays.dtypes import DType, accumulator, is_tuple, requested, widened
from polykern._arrays.errors import ArrayOverflowError, ArrayTypeError
from polykern._arrays.inference import captured_arrays, result_dtype
from polykern._arrays.kernels import combiners
from polykern._arrays.kernels.elementwise import select
from polykern._arrays.operands import Call, is_scalar
from polykern.runtime import recording
from polykern.runtime.launch.arguments import describe
from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError

_BOOL, _BYTE, _INT64, _FLOAT32 = map(np.dtype, ("?", "u1", "i8", "f4"))
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
_ARITHMETIC = (np.add, np.multiply)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_EXTREMES = (np.minimum, np.maximum)
_UFUNCS: dict[object, np.ufunc] = {
    operator.add: np.add,
    operator.mul: np.multiply,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    min: np.minimum,
    max: np.maximum,
}


class Rule(NamedTuple):
    op: Any
    kind: DType  # of what `op` combines
    result: DType
    empty: Any = None  # the result for no elements, if there is one
    cast: DType | None = None  # what an element is converted to before `kind`
    init: Any = None
    finish: Any = None  # from the total to the result
    ordered: bool = False
    pair: Any = None  # joins an element and its position, if that matters
    position: DType | None = None
    screen: Rule | None = None  # finds the value whose position is wanted
    captured: Sequence[Any] = ()  # the arrays that `op` reads


class Terms(NamedTuple):
    """What is reduced."""

    dtype: DType
    length: int  # how many make one result
    has_doubles: bool  # whether the device does
    out: DType | None = None


Recipe = Callable[[Terms], Rule]


def named(name: str, dtype: Any = None, initial: Any = None) -> Recipe:
    """The reduction that NumPy knows by this name."""
    wanted = None if dtype is None else _number_dtype(dtype)

    def rule(terms: Terms) -> Rule:
        if terms.dtype.names is not None:
            raise ArrayTypeError(
                f"pk.{name}() takes numbers, not structs or tuples: pass one field, as in "
                "`x['mass']`, or combine them with pk.reduce"
            )
        found = _named(name, terms, wanted)
        if terms.out is not None and terms.out != found.result:
            if found.pair and terms.out.kind not in "iu":
                raise ArrayTypeError(f"positions are integers, but `out` holds {terms.out}")
            if wanted is None and _is_wider(terms.out, found.result, terms):
                found = _named(name, terms, terms.out)
        if initial is None:
            return found
        first = _converted(initial, found.result, "initial")
        return found._replace(init=first, empty=first)

    return rule


@functools.lru_cache(maxsize=1024)
def _named(name: str, terms: Terms, wanted: DType | None) -> Rule:
    match name:
        case "sum":
            return _total(operator.add, 0, terms.dtype, wanted or widened(terms.dtype))
        case "prod":
            return _total(operator.mul, 1, terms.dtype, wanted or widened(terms.dtype))
        case "mean":
            return _mean(terms, wanted)
        case "min" | "max":
            op = _extreme(name == "max", terms.dtype)
            return Rule(op, _computed_as(terms.dtype), terms.dtype)
        case "argmin" | "argmax":
            return _position(name == "argmax", terms)
        case "any":
            return Rule(operator.or_, _BYTE, _BOOL, False, _BOOL)
        case "all":
            return Rule(operator.and_, _BYTE, _BOOL, True, _BOOL)
    assert name == "count_nonzero"
    counter = np.dtype(np.uint32) if terms.length < 1 << 32 else _INT64
    return Rule(operator.add, counter, _INT64, 0, _BOOL)


def _total(op: Any, neutral: int, element: DType, result: DType) -> Rule:
    """Integers are combined without their signs, so that they wrap as NumPy's do."""
    if result == _BOOL:
        op = operator.and_ if neutral else operator.or_
    kind = _BYTE if result == _BOOL else accumulator(result)
    cast = None if result in (kind, element) else result
    zero = 0 if op is operator.add and kind.kind in "fc" else None  # a sum is never -0.0
    return Rule(op, kind, result, neutral, cast, zero)


def _extreme(greatest: bool, dtype: DType) -> Any:
    if dtype.kind in "biu":
        return max if greatest else min
    if dtype.kind == "c":
        return combiners.greatest_complex if greatest else combiners.least_complex
    return combiners.greatest if greatest else combiners.least


def _position(greatest: bool, terms: Terms) -> Rule:
    pair = combiners.greatest_first if greatest else combiners.least_first
    position = np.dtype(np.uint32 if terms.length <= 1 << 32 else np.uint64)
    kind = result_dtype(pair, terms.dtype, position)
    op = combiners.first_ranked if kind.names else min
    rule = Rule(op, kind, _INT64, finish=combiners.position_in, pair=pair, position=position)
    if terms.dtype.kind == "c" or _computed_as(terms.dtype).itemsize != terms.dtype.itemsize:
        return rule
    return rule._replace(screen=_named("max" if greatest else "min", terms, None))


def _mean(terms: Terms, wanted: DType | None) -> Rule:
    real = np.dtype(np.float64) if terms.has_doubles else _FLOAT32
    result = wanted or (real if terms.dtype.kind in "biu" else terms.dtype)
    if result.kind in "biu":
        raise ArrayTypeError(f"a mean cannot be computed in {result}: give a float as `dtype`")
    rule = _total(operator.add, 0, terms.dtype, result)
    return rule._replace(empty=np.nan, finish=combiners.dividing_by(float(terms.length)))


def check_one_axis(axis: Any) -> None:
    if isinstance(axis, tuple | list):
        raise ArrayTypeError(f"a position is along one axis or in the whole array, not {axis}")


def custom(op: Any, init: Any = None, commutative: bool = False) -> Recipe:
    """A reduction by a user's function."""
    op = as_op(op)
    if getattr(init, "shape", None) == () and not isinstance(init, np.generic):
        call = Call(init)
        init = call.scalar(*call.operands)
    if init is not None and not _is_value(init):
        raise ArrayTypeError(f"`init` must be a number, a tuple or a struct, not {describe(init)}")
    ufunc = op if type(op) is np.ufunc else _UFUNCS.get(op) if type(op) is type(min) else None

    def rule(terms: Terms) -> Rule:
        result = _BOOL if ufunc in _LOGICAL else _settled(op, terms.dtype, init, terms.has_doubles)
        empty = None if init is None or terms.length else _converted(init, result, "init")
        if ufunc is None or result.names is not None:
            found = Rule(op, result, result, empty, init=init, ordered=not commutative)
            return found._replace(captured=captured_arrays(op, result, result))
        commutes = ufunc in (*_ARITHMETIC, *_BITWISE, *_LOGICAL, *_EXTREMES)
        faster = _extreme(ufunc is np.maximum, result) if ufunc in _EXTREMES else op
        kind = _computed_as(result) if ufunc in _ARITHMETIC and result != _BOOL else result
        if init is None and ufunc.identity is not None:
            empty = np.array(ufunc.identity).astype(result)[()]
        return Rule(faster, kind, result, empty, init=init, ordered=not (commutes or commutative))

    return rule


def _settled(op: Any, element: DType, init: Any, has_doubles: bool) -> DType:
    """The least type that holds the elements, `init`, and what `op` makes of those."""
    if structs.of_value(init) is not None:
        return structs.dtype(type(init))
    if element.names is not None and not is_tuple(element):
        return element
    kind = element if init is None else _joined(element, init, "`init`", has_doubles)
    while (made := result_dtype(op, kind, kind, has_doubles=has_doubles)) != kind:
        wider = _joined(kind, made, "the result of `op`", has_doubles)
        if wider == kind:
            break
        kind = wider
    return kind


def _joined(element: DType, other: Any, name: str, has_doubles: bool) -> DType:
    try:
        return result_dtype(select, _BOOL, element, other, has_doubles=has_doubles)
    except CompileError as error:
        raise ArrayTypeError(
            f"{name} must be like the values that are reduced, but {error.message}"
        ) from None


def _is_value(value: object) -> bool:
    if type(value) is tuple:
        return bool(value) and all(map(_is_value, value))
    return is_scalar(value)


def _is_wider(out: DType, result: DType, terms: Terms) -> bool:
    """Whether to compute in the type of `out`, as NumPy does."""
    usable = terms.has_doubles or out not in (np.float64, np.complex128)
    return usable and out.isnative and out.kind in "fc" and np.can_cast(result, out)


def _computed_as(dtype: DType) -> DType:
    """Unlike `accumulator`, it keeps an integer's sign."""
    return _BYTE if dtype == _BOOL else dtype if dtype.kind == "i" else accumulator(dtype)


def _number_dtype(dtype: Any) -> DType:
    found = requested(dtype)
    if found.names is not None:
        raise ArrayTypeError(f"`dtype` must be a type of number, not {found}")
    return found


def _converted(value: Any, dtype: DType, name: str) -> Any:
    if isinstance(value, np.ndarray):
        recording.refuse(f"an array as `{name}`")
    try:
        return np.array(value, dtype).reshape(())[()]
    except OverflowError:
        raise ArrayOverflowError(f"`{name}` is {value}, which {dtype} cannot hold") from None
    except (TypeError, ValueError):
        raise ArrayTypeError(f"`{name}` must be one {dtype}, not {value!r}") from None
