"""`@pk.fuse`: runs the plan that `polykern.transpiler.frontend.fusion` makes of a function."""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern import targets
from polykern._arrays.algorithms.reduction import rules, running
from polykern._arrays.conversion import from_python, values_of
from polykern._arrays.elementwise import mapping
from polykern._arrays.elementwise.fusion_plans import KnownPlan, find_plan
from polykern._arrays.errors import ArrayError, ArrayIndexError, ArrayTypeError, named
from polykern._arrays.operands import Call, is_scalar
from polykern._arrays.shapes import common_shape
from polykern.runtime.devices import Device
from polykern.runtime.launch.arguments import describe, is_scalar_type
from polykern.runtime.launch.scalars import WEAK
from polykern.runtime.locks import COMPILING
from polykern.runtime.memory.windows import Axes
from polykern.runtime.options import flag
from polykern.runtime.reloading import follow_reloads
from polykern.runtime.tools import notebook
from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError, FitError, Span
from polykern.transpiler.frontend.fusion.plans import (
    Applied,
    FusedFunction,
    Measure,
    Reduction,
    Sources,
)
from polykern.transpiler.language import ArrayAnnotation
from polykern.transpiler.source.wrappers import Wrapper
from polykern.transpiler.specialisation import ARRAYS, Reference

if TYPE_CHECKING:
    from polykern.runtime.tools.compiled import Compiled
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile

_EXAMPLE_SIZE = 1 << 20  # of the array that a type stands for; its memory is never touched


def fuse(function: Callable[..., Any] | None = None, *, check: bool = True) -> Any:
    """Makes a function of elementwise array operations one kernel, with no temporary arrays.

    It may end in a reduction such as `pk.sum(x * y)`. A call also takes `device=` and `out=`.
    `@pk.fuse(check=False)` drops the tests of its indices, divisors and asserts.
    """
    check = flag("check", check)
    if function is None:
        return functools.partial(fuse, check=check)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(fuse(function.__func__, check=check))
    if isinstance(function, Fused):
        return function if function._check == check else Fused(function.__wrapped__, check)
    if not isinstance(function, types.FunctionType):
        raise CompileError(
            f"@pk.fuse takes a Python function, not {describe(function)}",
            hint="write it with `def` or `lambda`",
        )
    return Fused(function, check)


class Fused(Wrapper, FusedFunction):
    """A function that is compiled on first use; `@pk.fuse` makes one."""

    def __init__(self, function: types.FunctionType, check: bool) -> None:
        super().__init__(function)
        self._check = check
        follow_reloads(Fused)
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for name in {"device", "out"}.intersection(names):
            raise CompileError(
                f"{function.__name__}() cannot have a parameter called `{name}`: "
                "every fused function takes that keyword itself",
                hint="return the result" if name == "out" else "rename it",
            )
        self._bind = _Binder(function)

    def __call__(
        self, /, *args: Any, out: Any = None, device: str | Device | None = None, **kwargs: Any
    ) -> Any:
        arguments = self._bind(args, kwargs)
        run = _Run(self, arguments, device, out)
        while empty_loops := run.more_empty_loops():
            run = _Run(self, arguments, device, out, empty_loops)
        try:
            return run.results()
        except FitError as error:
            raise named(error, run.name_of) from None

    def source(self, target: str, /, *args: Any, **kwargs: Any) -> str:
        """The kernel in a target's language, for these arguments or types.

        If the function reduces, this is the main kernel of its first reduction.
        """
        translated = self._translate(targets.profile(target), args, kwargs)
        return notebook.Source.of(self.__wrapped__, target, translated)

    def compile(
        self, target: str, /, *args: Any, arch: str | None = None, **kwargs: Any
    ) -> Compiled:
        """Runs a target's compiler on `source`, as a kernel's `compile` does."""
        from polykern.runtime.tools import compiled

        return compiled.of_kernel(lambda p: self._translate(p, args, kwargs), target, arch)

    def _translate(
        self, profile: Profile, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> ir.Kernel:
        errors = []
        for as_numbers in (True, False):  # `pk.float32` may also be the dtype itself
            arguments = self._bind(
                tuple(_example(value, as_numbers) for value in args),
                {name: _example(value, as_numbers) for name, value in kwargs.items()},
            )
            try:
                run = _Run(self, arguments, None, None, runs=False)
                return run.translate(profile)
            except CompileError as error:
                errors.append(error)
        raise errors[0]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<polykern fused function {self.__qualname__}>"


class _Binder:
    def __init__(self, function: types.FunctionType) -> None:
        self._function = function
        code = function.__code__
        is_plain = not (code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS)
        self._positional = code.co_varnames[: code.co_argcount] if is_plain else None
        self._signature: inspect.Signature | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Binder, (self._function,)

    def __call__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if self._positional and len(args) == len(self._positional) and not kwargs:
            return dict(zip(self._positional, args, strict=True))
        function = self._function
        self._signature = self._signature or inspect.signature(function, follow_wrapped=False)
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            call = f"{function.__name__}({', '.join(self._signature.parameters)})"
            raise ArrayTypeError(f"{call}: {error}") from None
        bound.apply_defaults()
        return bound.arguments


class _Run:
    """One call. `operands` has the value of each slot, as far as they are computed."""

    def __init__(
        self,
        fused: Fused,
        arguments: dict[str, Any],
        device: Any,
        out: Any,
        empty_loops: tuple[Any, ...] = (),
        runs: bool = True,
    ) -> None:
        function, self._check = fused.__wrapped__, fused._check
        self._function, self._arguments, self._out = function, arguments, out
        self._known: KnownPlan
        self._known, self._values = find_plan(function, arguments, empty_loops)
        self._plan = self._known.plan
        if runs:
            if isinstance(out, tuple):  # one is enough to tell the device
                out = next((each for each in out if each is not None), None)
            self._call = Call(*self._values, device=device, out=out, scalars=True)
            self.operands = self._call.operands
        else:
            self.operands = [
                v if v is None or is_scalar(v) else mapping.stand_in(v) for v in self._values
            ]

    def more_empty_loops(self) -> tuple[Any, ...]:
        """If a loop has no rounds after all, what to make another plan for."""
        for formula in self._plan.loops:
            try:
                has_rounds = self._evaluated(formula)
            except (ArithmeticError, TypeError, ValueError):  # Python would not get into it either
                has_rounds = False
            if not has_rounds:
                return (*self._known.empty_loops, formula)
        return ()

    def results(self) -> Any:
        plan, call, out = self._plan, self._call, self._out
        closing = None if plan.several else plan.results[0].reduction
        for k in self._known.derived:
            slot = plan.slots[k]
            if isinstance(slot, Measure):
                self.operands[k] = self._measured(slot)
            elif k == closing:
                return self._given(self._reduced(k, out, is_last=True))
            else:
                self.operands[k] = self._reduced(k, None, is_last=False)
        self._check_shapes(len(plan.slots))
        groups = self._groups()
        if len(groups) == 1 and len(groups[0]) == len(plan.results):
            if plan.several and not (out is None or isinstance(out, tuple)):
                raise ArrayTypeError("the function returns a tuple, so `out` must be one too")
            made = mapping.apply(*self._stage(groups[0]), call.device, out)
            is_lone = plan.several and not isinstance(made, tuple)
            return self._given((made,) if is_lone else made)

        results = [r.reduction and self.operands[r.reduction] for r in plan.results]
        for group in groups:
            made = mapping.apply(*self._stage(group), call.device)
            for k, result in zip(group, made if len(group) > 1 else (made,), strict=True):
                results[k] = result
        return self._given(tuple(results)) if out is None else self._stored(results)

    def translate(self, profile: Profile) -> ir.Kernel:
        for k in self._known.derived:
            slot = self._plan.slots[k]
            if isinstance(slot, Reduction):
                recipe, axis, _ = self._options(slot)
                return running.translate(profile, recipe, *self._stage(k), axis)
            assert isinstance(slot, Measure)
            self.operands[k] = self._measured(slot)
        stage, operands = self._stage(self._groups()[0])
        return mapping.translate(profile, stage, *operands)

    def name_of(self, slot: int) -> str:
        return self._plan.slots[slot].name

    def _stage(self, part: int | tuple[int, ...]) -> tuple[Any, list[Any]]:
        """An array that does not reach this stage's result must not widen it, and may still be
        asked for its dtype, so one number stands for it."""
        known = part if isinstance(part, int) else len(self._plan.slots)
        kind = self._known.stage(part, self._rebindings(known), self._check)
        operands = self.operands[: len(kind.names)]
        for k in kind.unread:
            if operands[k].ndim:  # a 0-D one widens nothing, and a branch may depend on it
                operands[k] = np.ones((), operands[k].dtype)[()]
        return kind(self._function, self._arguments, self._values), operands

    def _reduced(self, k: int, out: Any, is_last: bool) -> Any:
        slot = self._plan.slots[k]
        assert isinstance(slot, Reduction)
        self._check_shapes(k)
        (recipe, axis, keepdims), device = self._options(slot), self._call.device
        if axis is None and not (is_last or keepdims):  # so that it stays on the device
            return running.run(recipe, *self._stage(k), None, True, None, device).reshape(())
        result = running.run(recipe, *self._stage(k), axis, keepdims, out, device)
        return result if is_last or isinstance(result, ARRAYS) else np.asarray(result)

    def _evaluated(self, formula: Any) -> Any:
        if isinstance(formula, Reference):
            return formula.resolve(self._function, self._arguments)
        if isinstance(formula, Measure):
            return self._measured(formula)
        if isinstance(formula, Reduction):
            return self._call.scalar(self.operands[self._plan.slots.index(formula)])
        if not isinstance(formula, Applied):
            return tuple(map(self._evaluated, formula)) if isinstance(formula, tuple) else formula
        name, operands = formula.operation, self._evaluated(formula.operands)
        if function := getattr(operator if name.startswith("__") else builtins, name, None):
            return function(*operands)
        return from_python(operands[0], name)[()]

    def _options(self, reduction: Reduction) -> tuple[rules.Recipe, Any, bool]:
        options = {name: self._evaluated(option) for name, option in reduction.options}
        axis, keepdims = options.pop("axis", None), options.pop("keepdims", False)
        if reduction.operation == "reduce":
            return rules.custom(**options), axis, bool(keepdims)
        if reduction.operation.startswith("arg"):
            rules.check_one_axis(axis)
        return rules.named(reduction.operation, **options), axis, bool(keepdims)

    def _measured(self, measure: Measure) -> int | Axes:
        shape, what = self._shape(measure.sources), measure.what
        if isinstance(what, str):
            return shape if what == "shape" else math.prod(shape) if what == "size" else len(shape)
        if not -len(shape) <= what < len(shape):
            raise ArrayIndexError(f"the shape {shape} has no axis {what}\n{measure.span.show()}")
        return shape[what]

    def _shape(self, sources: Sources) -> Axes:
        return common_shape([self.operands[k].shape for k in sources])

    def _check_shapes(self, known: int) -> None:
        """Checks whatever depends only on the first slots."""
        for first, second, span in self._plan.choices:
            if max(first) < known and (a := self._shape(first)) != (b := self._shape(second)):
                if self._takes_planned_shapes(known):
                    break
                raise ArrayError(
                    f"a fused function cannot let a number choose between the shapes {a} and {b}\n"
                    f"{span.show()}\nhint: choose by a bool argument, or give both one shape, as "
                    "starting from np.zeros_like(x) does"
                )
        for before, after, span, rebinds_scalars in self._plan.updates:
            if before != after and max(after) < known:
                a, b = self._shape(before), self._shape(after)
                if a != b and (a or not rebinds_scalars):
                    raise ArrayError(
                        f"an array of the shape {a} cannot take values of the shape {b}\n"
                        f"{span.show()}\nhint: make a new array, as `t = t + v` does"
                    )

    def _takes_planned_shapes(self, known: int) -> bool:
        """A rehearsal tells. It is not repeated while the numbers that it asked for stay."""
        last = self._known.rehearsed.get(known)
        if last and all(repr(self._evaluated(asked)) == heard for asked, heard in last.items()):
            return True
        from polykern.transpiler.frontend.fusion.rehearsal import takes_planned_shapes
        from polykern.transpiler.pipeline import room_to_recurse

        answers: dict[Any, str] = {}

        def evaluate(formula: Any) -> Any:
            value = self._evaluated(formula)
            if not isinstance(formula, Applied):
                answers[formula] = repr(value)
            return value

        given = self._function, self._arguments, self._known.empty_loops
        with COMPILING, room_to_recurse():
            if agrees := takes_planned_shapes(*given, known, evaluate):
                self._known.rehearsed[known] = answers
        return agrees

    def _rebindings(self, known: int) -> frozenset[Span]:
        """The updates whose target is a scalar in NumPy, so that they do not keep its dtype."""
        scalars: set[Span] = set()
        arrays: set[Span] = set()
        for before, _, span, rebinds_scalars in self._plan.updates:
            is_scalar = rebinds_scalars and all(
                k < known and not self.operands[k].ndim for k in before
            )
            (scalars if is_scalar else arrays).add(span)
        return frozenset(scalars - arrays)

    def _groups(self) -> Sequence[tuple[int, ...]]:
        """The results that kernels must still compute, by their shapes."""
        if not self._plan.several:
            return [(0,)]
        groups: dict[Axes, tuple[int, ...]] = {}
        for k, result in enumerate(self._plan.results):
            if result.reduction is None:
                shape = self._shape(result.sources)
                groups[shape] = (*groups.get(shape, ()), k)
        return list(groups.values())

    def _given(self, result: Any) -> Any:
        """As the kind of array that was passed, or a scalar where NumPy would give one."""
        if type(result) is tuple:
            outs = self._out if isinstance(self._out, tuple) else (None,) * len(result)
            return tuple(self._wrapped(*pair) for pair in zip(result, outs, strict=True))
        return self._wrapped(result, self._out)

    def _wrapped(self, result: Any, out: Any) -> Any:
        if out is not None or not isinstance(result, ARRAYS):
            return result
        if not result.ndim and self._known.reduces:
            return self._call.give_scalar(result)
        wrapped = self._call.wrap(result)
        if isinstance(wrapped, np.ndarray) and not wrapped.ndim:
            return values_of(wrapped, "a result that is one number")[()]
        return wrapped

    def _stored(self, results: list[Any]) -> tuple[Any, ...]:
        """Only now, since an `out` may be an operand of any kernel."""
        outs = self._out
        if not isinstance(outs, tuple) or len(outs) != len(results):
            raise ArrayError(f"`out` must be a tuple of {len(results)}, one for each result")
        calls = [
            Call(x, device=self._call.device, out=o) for x, o in zip(results, outs, strict=True)
        ]
        for call, result in zip(calls, results, strict=True):
            call.result(result.shape, result.dtype, strided=True)  # refuses a wrong `out`
        return tuple(
            self._wrapped(result, None) if out is None else call.give(call.operands[0])
            for call, result, out in zip(calls, results, outs, strict=True)
        )


def _example(value: Any, as_number: bool) -> Any:
    """A value for a type."""
    if isinstance(value, ArrayAnnotation):
        if value.element is None:
            raise ArrayTypeError(f"an array's type needs a dtype, as in pk.{value}[pk.float32]")
        side = 1 << (_EXAMPLE_SIZE.bit_length() - 1) // max(value.ndim, 1)
        return np.empty((side,) * value.ndim, structs.to_dtype(value.element))
    if type(value) is tuple:
        return tuple(_example(item, as_number) for item in value)
    if not (as_number and is_scalar_type(value)):
        return value
    is_weak = isinstance(value, type) and value in WEAK
    return value(1) if is_weak else np.ones((), structs.dtype(value))[()]
