"""What calling a value does, and the built-ins that make and measure sequences."""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
from collections.abc import Sequence
from dataclasses import is_dataclass, replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import mathematics, random_numbers, vendor_code
from polykern.transpiler.frontend.builtins.rule_table import Rule, lowers, rule_for
from polykern.transpiler.frontend.containers import dicts, lists
from polykern.transpiler.frontend.core import conversions, numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import call_function, is_library
from polykern.transpiler.frontend.core.values import (
    Array,
    Closure,
    Column,
    Dict,
    Generator,
    Iteration,
    List,
    Method,
    MismatchError,
    Number,
    Small,
    Static,
    Tuple,
    Value,
    View,
    children,
    describe,
)
from polykern.transpiler.frontend.fusion import typing_rules
from polykern.transpiler.frontend.fusion.likes import rule_like
from polykern.transpiler.frontend.fusion.plans import FusedFunction, Stage
from polykern.transpiler.frontend.operators import masks, members, quotients, sequences
from polykern.transpiler.frontend.structs import struct_calls
from polykern.transpiler.native import NativeFunction
from polykern.transpiler.specialisation import Step

_ALLOCATE = "use np.zeros(shape), pk.private(shape, dtype) or pk.shared(shape, dtype)"
_INSTEAD: dict[str, str] = {
    **dict.fromkeys(["dict", "set", "bytearray"], _ALLOCATE),
    "gammaln": "use math.lgamma",
    "expit": "write 1 / (1 + math.exp(-x))",
    "ndtr": "write math.erfc(-x / math.sqrt(2)) / 2",
    **dict.fromkeys(
        ["nonzero", "flatnonzero", "argwhere"],
        "take np.argmax(mask) for the first, write np.where(mask, a, b), or loop and test each",
    ),
    **dict.fromkeys(["meshgrid", "ix_"], "broadcast instead: rows[:, None] and columns[None, :]"),
    "bincount": "its length varies; for n bins, write (v[:, None] == np.arange(n)).sum(axis=0)",
    "vander": "write x[:, None] ** np.arange(n)[::-1]",
    "correlate": "write np.convolve(a, v[::-1], 'valid')",
    "fill_diagonal": "loop over it: for k in range(len(m)): m[k, k] = v",
    "unravel_index": "take the index apart with divmod(k, columns)",
    "reduce": "write a loop that updates a variable, or use sum, min or max",
    "filter": "write a generator with an `if`, as in sum(v for v in items if v > 0)",
    **dict.fromkeys(
        ["combinations", "permutations"],
        "nest loops, as in `for a in range(n):` and `for b in range(a + 1, n):`",
    ),
    "type": "use `.dtype`, or pk.typeof(v)",
    **dict.fromkeys(["format", "str", "repr"], 'print an f-string: print(f"x is {x}")'),
}
_LARGEST_FOLDED_COUNT = 1000  # factorial and its like take time that grows with their argument


def call(
    frame: Frame, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    if arguments and masks.parts(arguments[0]) and (own := masks.method_for(callee, False)):
        callee, arguments = members.attribute(frame, arguments[0], own), ()
        if isinstance(callee, Number):  # its size
            return callee
    match callee:
        case Method(_, (Generator() as rng, draw)):
            return call(frame, draw, [rng, *arguments], keywords)
        case Method(name, (owner,)) if isinstance(owner, Array) or masks.parts(owner):
            from polykern.transpiler.frontend.small_arrays.table import METHODS

            return _apply(frame, METHODS[name], f"{name}()", [owner, *arguments], keywords)
    match callee:
        case Method("partial", (inner, Tuple((Tuple(given), Tuple(values, fields=names))))):
            fixed = dict(zip(names, values, strict=True))
            return call(frame, inner, [*given, *arguments], fixed | keywords)
        case Method("at", (Static(np.ufunc()) as ufunc,)):
            from polykern.transpiler.frontend.rows import scatters

            return _apply(frame, functools.partial(scatters.at, ufunc), "at()", arguments, keywords)
        case Method(name, (List() as owner,)):
            on_list = functools.partial(lists.METHODS[name], owner)
            return _apply(frame, on_list, f"{name}()", arguments, keywords)
        case Method(name, (Dict() as owner,)):
            return _apply(
                frame,
                functools.partial(dicts.METHODS[name], owner),
                f"{name}()",
                arguments,
                keywords,
            )
        case Static(held) if type(held) is functools.partial:
            return call(frame, _captured_partial(frame, callee), arguments, keywords)
    if (made := struct_calls.call(frame, callee, arguments, keywords)) is not None:
        return made
    if isinstance(callee, Closure):
        return call_function(frame, callee, arguments, keywords)
    if not (isinstance(callee, Static) and (callable(callee.value) or _is_dtype(callee))):
        raise CompileError(
            f"{describe(callee)} cannot be called",
            hint="index arrays and tuples with [...]; check that no variable hides a function",
        )
    function: Any = callee.value
    name = f"{getattr(function, '__name__', type(function).__name__)}()"
    if function is np.where and len(arguments) == 1 and not keywords:
        raise CompileError("np.where(mask) gives a length that varies", hint=_INSTEAD["nonzero"])
    if function is bool and len(arguments) == 1 and not isinstance(arguments[0], Number | Array):
        return members.truth_of(frame, arguments[0])
    if rule := _rule_for_arrays(frame, function, [*arguments, *keywords.values()]):
        return _apply(frame, rule, name, arguments, keywords)
    if not keywords and (made := _of_a_long_row(frame, function, arguments)):
        return made
    if rule := rule_for(function):
        if mathematics.takes_numbers(function):
            for argument in (*arguments, *keywords.values()):
                numbers.as_number(argument, name)
        rule = typing_rules.adapted(function, rule) if frame.is_fused else rule
        folded = None if keywords else _folded_by_python(frame, function, arguments)
        return folded or _apply(frame, rule, name, arguments, keywords)
    if frame.program.captures.is_fusing and (rule := rule_like(function)):
        return _apply(frame, rule, name, arguments, keywords)
    if _is_dtype(callee):
        return _apply(frame, functools.partial(_cast, callee), name, arguments, keywords)
    if conversions.is_about_dtypes(function):
        return _about_dtypes(frame, function, [*arguments, *keywords.values()])
    random_numbers.refuse_other_generators(function, name)
    if isinstance(function, MethodType):
        method, owner = (
            frame.program.captures.follow(callee, Step("attribute", part), frame.receive)
            for part in ("__func__", "__self__")
        )
        return call(frame, method, [owner, *arguments], keywords)
    if isinstance(function, FunctionType) and not is_library(function):
        return call_function(frame, callee, arguments, keywords)
    if isinstance(function, NativeFunction):
        return vendor_code.call(frame, callee, arguments, keywords)
    if isinstance(function, Stage):
        from polykern.transpiler.frontend.fusion import stages  # only fused functions need it

        return stages.call(frame, callee, arguments)
    if isinstance(function, FusedFunction):
        plain = frame.program.captures.follow(
            callee, Step("attribute", "__wrapped__"), frame.receive
        )
        return call(frame, plain, arguments, keywords)
    if hasattr(function, "__wrapped__") and not is_library(function):
        raise CompileError(
            f"{name} is decorated, and a kernel can call only plain functions",
            hint="move its body to a function with no decorator, and call that",
        )
    if isinstance(type(function).__call__, FunctionType) and not is_library(type(function)):
        bound = frame.program.captures.follow(callee, Step("attribute", "__call__"), frame.receive)
        return call(frame, bound, arguments, keywords)
    raise CompileError(
        f"{name} cannot be called in a kernel", hint=_instead_of(function, name[:-2])
    )


def _instead_of(function: object, name: str) -> str:
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return "use np.sum, np.prod, np.min, np.max or np.cumsum, or broadcast a[:, None] with b"
    if is_dataclass(function):
        return "make it before the launch; one that a kernel makes must be a NamedTuple"
    if (own := getattr(math, name, None)) and own is not function and rule_for(own):
        return f"use math.{name}"
    if _module_of(function) == "polykern" and hasattr(np, name):
        from polykern.transpiler.frontend.small_arrays import functions  # as below

        if functions.rule_for(getattr(np, name)):
            pythons = f", or Python's own {name}" * hasattr(builtins, name)
            return f"pk.{name} is for the host; in a kernel, use np.{name}{pythons}"
    usual = "call it before the launch, or write it as a plain function of numbers"
    return _INSTEAD.get(name, usual)


def _rule_for_arrays(frame: Frame, function: Any, given: Sequence[Value]) -> Rule | None:
    """Fused code is written for whole arrays too, but sees one element of each."""
    is_numpys = isinstance(function, np.ufunc) or _module_of(function).startswith("numpy")
    is_on_numbers = mathematics.takes_numbers(function) or conversions.is_dtype(function)
    if is_on_numbers or function is np.clip:
        applies = any(isinstance(value, Array | Tuple) for value in given)
    else:
        applies = is_numpys or function is operator.matmul
    if not applies or frame.program.captures.is_fusing:
        return None
    from polykern.transpiler.frontend.small_arrays import functions  # only some kernels need it

    return functions.rule_for(function)


def _of_a_long_row(frame: Frame, function: Any, arguments: Sequence[Value]) -> Value | None:
    is_fold = any(function is each for each in (sum, min, max, any, all, math.prod, math.dist))
    if not (is_fold and arguments and isinstance(arguments[0], Array)):
        return None
    from polykern.transpiler.frontend.rows import folds

    return folds.call(frame, function, arguments)


@lowers(Small)
def _copy_of_view(frame: Frame, view: View | Column) -> Value:
    """For `holders.conformed`, which is below all that can read one."""
    from polykern.transpiler.frontend.small_arrays import operands

    small = operands.as_small(frame, view, "a view that meets a small array")
    return replace(small, shares=operands.shared_by(view), is_ordered=operands.is_ordered(view))


def _module_of(function: object) -> str:
    return getattr(function, "__module__", None) or ""


def _is_dtype(callee: Static) -> bool:
    return conversions.is_dtype(callee.value)


@functools.lru_cache(maxsize=512)
def _signature(rule: Rule) -> inspect.Signature:
    return inspect.signature(rule)


def _apply(
    frame: Frame, rule: Rule, name: str, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    _check_arguments(frame, rule, name, arguments, keywords)
    return rule(frame, *arguments, **keywords)


def check_arguments(
    frame: Frame, function: Any, arguments: Sequence[Value], keywords: dict[str, Value]
) -> None:
    """That a built-in takes so many arguments, and these keywords."""
    if rule := rule_for(function):
        _check_arguments(frame, rule, f"{function.__name__}()", arguments, keywords)


def _check_arguments(
    frame: Frame, rule: Rule, name: str, arguments: Sequence[Value], keywords: dict[str, Value]
) -> None:
    signature = _signature(rule)
    try:
        signature.bind(frame, *arguments, **keywords)
    except TypeError as error:
        expected = ", ".join(list(signature.parameters)[1:])
        raise CompileError(f"{name}: {error}", hint=f"in a kernel it takes ({expected})") from None


def _folded_by_python(frame: Frame, function: Any, arguments: Sequence[Value]) -> Value | None:
    """`math` on weak constants is exactly Python's, except where Python raises."""
    operands = [a for a in arguments if isinstance(a, Number) and a.weak and a.value is not None]
    own = getattr(function, "__module__", None) in ("math", "cmath") or function is round
    if not own or len(operands) != len(arguments):
        return None
    values: list[Any] = [operand.value for operand in operands]
    counts = function in (math.factorial, math.perm, math.comb)
    if (counts or function is round) and abs(values[-1] if values else 0) > _LARGEST_FOLDED_COUNT:
        return None
    try:
        result = frame.program.captures.fixed(function(*values))
    except (ArithmeticError, ValueError, TypeError):
        return None
    named = any(operand.named for operand in operands)
    return replace(result, named=named) if isinstance(result, Number) else result


def _cast(dtype: Static, frame: Frame, value: Value, /) -> Value:
    scalar = conversions.as_scalar_type(frame, dtype, "a cast")
    number = numbers.as_number(value, f"a cast to {scalar}")
    return numbers.typed(quotients.for_type(frame, number, scalar), scalar)


def _about_dtypes(frame: Frame, function: Any, arguments: Sequence[Value]) -> Value:
    dtypes = [
        (
            a.value
            if isinstance(a, Static) and _is_dtype(a)
            else conversions.as_scalar_type(frame, a, f"{function.__name__}()").dtype
        )
        for a in arguments
    ]
    try:
        return frame.program.captures.fixed(conversions.about_dtypes(function, dtypes))
    except (TypeError, ValueError) as error:
        raise CompileError(f"{function.__name__}(): {error}", hint="check the dtype") from None


@lowers(functools.partial)
def _partial(frame: Frame, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    if frame.program.captures.is_fusing:
        raise CompileError("a fused function cannot use partial()", hint="write a lambda")
    named = Tuple(tuple(keywords.values()), fields=tuple(keywords))
    return Method("partial", (function, Tuple((Tuple(arguments), named))))


def _captured_partial(frame: Frame, callee: Static) -> Value:
    function, arguments, keywords = (
        members.attribute(frame, callee, name) for name in ("func", "args", "keywords")
    )
    assert isinstance(arguments, Tuple) and isinstance(keywords, Dict)
    return _partial(frame, function, *arguments.items, **dicts.by_name(frame, keywords))


@lowers(range)
def _range(
    frame: Frame, start: Value, stop: Value | None = None, step: Value | None = None, /
) -> Value:
    return sequences.make_range(frame, [bound for bound in (start, stop, step) if bound])


@lowers(enumerate)
def _enumerate(frame: Frame, iterable: Value, start: Value | None = None) -> Value:
    first = numbers.as_integer(start, "enumerate()") if start else frame.weak(0)
    return Iteration("enumerate", (sequences.as_iterable(iterable), first))


@lowers(zip)
def _zip(frame: Frame, /, *iterables: Value, strict: Value | None = None) -> Value:
    if strict and numbers.constant_integer(strict, "`strict`"):
        problem = "zip() is strict, but the lengths differ"
        lengths = [sequences.length(frame, iterable) for iterable in iterables]
        if len({length.value for length in lengths} - {None}) > 1:
            raise CompileError(problem, hint="pass equal lengths")
        for iterable in iterables[1:]:
            sequences.check_length(frame, iterable, lengths[0], problem)
    return Iteration("zip", tuple(map(sequences.as_iterable, iterables)))


@lowers(map)
def _map(frame: Frame, function: Value, iterable: Value, /, *others: Value) -> Value:
    rows = sequences.all_items(frame, _zip(frame, iterable, *others), "map()")
    effects = frame.effects
    results = [call(frame, function, children(row), {}) for row in rows]
    if frame.effects != effects:
        raise CompileError("map() takes only a function that changes nothing", hint="write a loop")
    return Iteration("map", (Tuple(tuple(results)),))


lowers(reversed)(lambda frame, sequence, /: sequences.make_reversed(frame, sequence))


@lowers(len)
def _len(frame: Frame, sequence: Value, /) -> Value:
    if isinstance(sequence, Number | Static | Closure) and not isinstance(sequence, Dict):
        raise MismatchError(
            f"{describe(sequence)} has no len()", hint="len() takes an array or a tuple"
        )
    return sequences.length(frame, sequence)


@lowers(tuple)
def _tuple(frame: Frame, iterable: Value | None = None, /) -> Value:
    items = tuple(sequences.all_items(frame, iterable, "tuple()")) if iterable else ()
    return Tuple(items, labels=iterable.labels if isinstance(iterable, Tuple) else ())


@lowers(list)
def _list(frame: Frame, iterable: Value | None = None, /) -> Value:
    return List(tuple(sequences.all_items(frame, iterable, "list()")) if iterable else ())
