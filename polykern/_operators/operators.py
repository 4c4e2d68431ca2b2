"""`@pk.op`, and all about an operator that is the same in every framework."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
import types
import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern import _lazy
from polykern._operators.patterns import (
    PLAIN_TYPES,
    Hole,
    Pattern,
    Structure,
    as_arguments,
    flat_call,
    flatten,
    is_array,
    is_container,
    leaves_like,
    unflatten,
)
from polykern.runtime.launch.arguments import describe
from polykern.runtime.reloading import follow_reloads
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.source.wrappers import Wrapper

# A framework's module, its class of arrays, and the module here that serves it.
FRAMEWORKS = (
    ("torch", "Tensor", "pytorch.library"),
    ("torch.fx", "Proxy", "pytorch.library"),
    ("jax", "Array", "xla.calls"),
)

Apply = Callable[["Operator", tuple[Any, ...], dict[str, Any], list[Any]], Any]

# The latest of each name, for a saved graph that calls it.
BY_NAME: weakref.WeakValueDictionary[str, Operator] = weakref.WeakValueDictionary()

_HOLE = Hole.ARRAY  # which is quicker to find
_appliers: dict[type, Apply] = {}  # for each class of a framework's arrays that has been met


class Operator(Wrapper):
    """A function that launches kernels, and that frameworks can trace. `@pk.op` makes one."""

    def __init__(self, function: types.FunctionType) -> None:
        super().__init__(function)
        self._backward: Operator | None = None
        self._name = f"{function.__module__}.{function.__qualname__}"
        BY_NAME[self._name] = self
        follow_reloads(Operator)

    def _start(self) -> None:
        self._bindings: dict[Structure, tuple[Structure, list[Any] | None]] = {}
        self._is_vetted = False  # a call has shown that it writes to no tensor that it is given

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays, apply = [], None
        for value in (*args, *kwargs.values()) if kwargs else args:
            if (kind := type(value)) in PLAIN_TYPES:
                continue
            if (own := _appliers.get(kind)) and (own is apply or apply is None):
                apply = own
                arrays.append(value)
            elif is_array(value) or is_container(kind):
                apply = None
                break
        if apply is None:
            _, arrays = Pattern.of((args, kwargs))
            apply = self._applier(arrays)
        return apply(self, args, kwargs, arrays)

    def backward(self, function: Callable[..., Any], /) -> Operator:
        """Gives this operator its gradient, as a decorator.

        The function takes a gradient for each result, and then the operator's arguments. It returns
        a gradient or None for each array among those. It becomes an operator too, whose own
        `backward` gives second derivatives.
        """
        backward = self._backward = function if isinstance(function, Operator) else op(function)
        if backward.__name__ in ("_", "<lambda>"):  # which neither a graph nor an error can name
            backward.__name__ = f"{self.__name__}_backward"
            backward._name = f"{self._name}.backward"
            BY_NAME[backward._name] = backward
        return backward

    def torch_call(self, /, *args: Any, **kwargs: Any) -> tuple[Any, tuple[Any, ...]]:
        """The `torch.library` operator that this call becomes, and its arguments.

        For example, `torch.library.opcheck(*f.torch_call(x))`.
        """
        library = _lazy.load("_operators.pytorch.library")
        target, arguments = library.library_call(*Call.of(self, args, kwargs))
        return target, arguments

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        BY_NAME.setdefault(self._name, self)

    def __repr__(self) -> str:
        return f"<polykern operator {self.__qualname__}>"

    def _bound(self, arguments: Pattern) -> tuple[Structure, list[Any]]:
        """The same arguments in the order of the parameters, with the defaults, and with a
        `_Numbered` for each array."""
        structure, given = arguments
        structure, sources = self._bindings.get(structure) or self._bind(structure)
        places = map(_Numbered, itertools.count())
        leaves = [next(places) if leaf is _HOLE else leaf for leaf in given]
        if sources is None:
            return structure, leaves
        return structure, [leaves[each] if type(each) is _Numbered else each for each in sources]

    def _bind(self, given: Structure) -> tuple[Structure, list[Any] | None]:
        """Also gives a default or the place of a given leaf for each leaf; None if none moves."""
        args, kwargs = unflatten(given, map(_Numbered, itertools.count()))
        bound = inspect.signature(self.__wrapped__).bind(*args, **kwargs)
        bound.apply_defaults()
        sources: list[Any] = []
        structure = flatten((bound.args, bound.kwargs), sources)
        return self._bindings.setdefault(
            given, (structure, None if structure == given else sources)
        )

    def _applier(self, arrays: Sequence[Any]) -> Apply:
        found: dict[str, Apply] = {}
        for array in arrays:
            for library, name, module in FRAMEWORKS:
                if isinstance(array, getattr(sys.modules.get(library), name, ())):
                    if type(array) not in _appliers:
                        _appliers[type(array)] = _lazy.load(f"_operators.{module}").apply
                    found[module] = _appliers[type(array)]
        if len(found) > 1:
            raise LaunchError(f"{self.__name__}() is given the arrays of two frameworks")
        return found.popitem()[1] if found else _plain()


class Call(NamedTuple):
    """A call of an operator, without its arrays."""

    operator: Operator
    arguments: Pattern  # of the positional ones and the keywords, as a pair

    @staticmethod
    def of(
        operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Call, list[Any]]:
        """Also gives the arrays."""
        leaves, arrays = [], []
        for value in (*args, *kwargs.values()) if kwargs else args:
            if (kind := type(value)) in _appliers:
                arrays.append(value)
                leaves.append(_HOLE)
            elif kind in PLAIN_TYPES:
                leaves.append(value)
            else:
                arguments, arrays = Pattern.of((args, kwargs))
                break
        else:
            arguments = tuple.__new__(Pattern, (flat_call(len(args), *kwargs), tuple(leaves)))
        return tuple.__new__(Call, (operator, arguments)), arrays

    def filled(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional arguments and the keywords."""
        (structure, leaves), rest = self.arguments, iter(arrays)
        return as_arguments(structure, [next(rest) if leaf is _HOLE else leaf for leaf in leaves])

    def gradients(
        self, of_results: Sequence[Any], arrays: Sequence[Any], numbers: Container[int] = ()
    ) -> list[Any]:
        """A gradient or None for each of the call's arrays, given one for each array it returned.

        The backward function is called as an operator, so whatever is tracing sees it. It may leave
        out the arrays at the places in `numbers`, which a tracer has made of Python's numbers.
        """
        operator = self.operator
        if operator._backward is None:
            raise no_gradient(operator.__name__)
        structure, leaves = operator._bound(self.arguments)
        filled = [arrays[leaf] if type(leaf) is _Numbered else leaf for leaf in leaves]
        args, kwargs = as_arguments(structure, filled)
        answer = operator._backward(*of_results, *args, **kwargs)
        try:
            returned = leaves_like(answer, structure)
        except KeyError as error:
            raise self._wrong(f"returns the keys {error.args}, which no argument has") from None
        gradients: list[Any] = [None] * len(arrays)
        for leaf, gradient in zip(
            self._answered(leaves, returned, numbers), returned, strict=False
        ):
            if gradient is None or (
                type(leaf) is not _Numbered and is_array(leaf)
            ):  # an array that is a default needs none
                continue
            if type(leaf) is not _Numbered:
                raise self._wrong(f"returns a gradient for {describe(leaf)}, which is no array")
            if gradient.shape != (shape := arrays[leaf].shape):
                raise self._wrong(
                    f"returns a gradient of shape {tuple(gradient.shape)} "
                    f"for an array of shape {tuple(shape)}"
                )
            gradients[leaf] = gradient
        return gradients

    def _answered(
        self, leaves: list[Any], returned: list[Any], numbers: Container[int]
    ) -> list[Any]:
        """The arguments that the gradients are for: the arrays, perhaps with the optional ones
        that are None, or else all."""
        arrays = [leaf for leaf in leaves if type(leaf) is _Numbered or is_array(leaf)]
        if len(arrays) == len(returned):
            return arrays
        optional = [x for x in leaves if x is None or type(x) is _Numbered or is_array(x)]
        proper = [leaf for leaf in arrays if not (type(leaf) is _Numbered and leaf in numbers)]
        for answered in (proper, optional, leaves):
            if len(answered) == len(returned):
                return answered
        # Which of several Nones are optional arrays matters only if an array follows one.
        is_clear = not any(leaf is None for leaf in optional[: len(arrays)])
        if is_clear and len(arrays) < len(returned) < len(optional):
            return optional
        raise self._wrong(
            f"must return a gradient or None for each of its {len(arrays)} array arguments, "
            f"but returns {len(returned)}"
        )

    def _wrong(self, problem: str) -> LaunchError:
        return LaunchError(f"the backward function of {self.operator.__name__}() {problem}")


class _Numbered(int):
    """Stands for the array with this place among a call's."""


def results_of(operator: Operator, returned: Any) -> tuple[Pattern, list[Any]]:
    """What an operator's function has returned, checked. NumPy's scalars become 0-D arrays."""
    leaves: list[Any] = []
    structure = flatten(returned, leaves)
    arrays = [np.asarray(x) if isinstance(x, np.generic) else x for x in leaves if x is not None]
    for array in arrays:
        if not is_array(array):
            raise LaunchError(
                f"{operator.__name__}() returns {describe(array)}, "
                "but an operator returns only arrays, or None in the place of one"
            )
    return Pattern(structure, tuple([x if x is None else Hole.ARRAY for x in leaves])), arrays


def no_gradient(name: str) -> LaunchError:
    return LaunchError(f"{name}() has no gradient: give it one with `@{name}.backward`")


@functools.cache
def _plain() -> Apply:
    apply: Apply = _lazy.load("_operators.plain").apply
    return apply


def op(function: Callable[..., Any], /) -> Operator:
    """Makes an operator of a function that allocates results, launches kernels and returns them.

    It takes NumPy's arrays, `pk.Array`s and the frameworks' own, also under their autograd, their
    compilers and `vmap`. It must leave its arguments unchanged. `@f.backward` gives its gradient.
    """
    if not isinstance(function, types.FunctionType):
        raise LaunchError(f"@pk.op takes a Python function that launches kernels, not {function!r}")
    return Operator(function)
