"""A kernel's parameters, and what their annotations ask for."""

from __future__ import annotations

import contextlib
import inspect
import types
import typing
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from polykern.runtime.launch.scalars import WEAK
from polykern.runtime.locks import COMPILING
from polykern.transpiler import structs
from polykern.transpiler.adapters import adapted
from polykern.transpiler.errors import CompileError, LaunchError, StructError
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.language import ArrayAnnotation, constexpr
from polykern.transpiler.source.texts import function_syntax
from polykern.transpiler.specialisation import LAUNCH_KEYWORDS, ScalarArgument, StructArgument

Wanted = ScalarArgument | StructArgument | ArrayAnnotation | None


class Parameter(NamedTuple):
    name: str
    wanted: Wanted = None
    constant: bool = False
    optional: bool = False  # it takes None, whatever else it wants
    variadic: bool = False


def enclosing_names(function: types.FunctionType) -> dict[str, Any]:
    """The local names that string annotations use, from the running scope that defines them."""
    has_strings = any(isinstance(text, str) for text in function.__annotations__.values())
    frame = inspect.currentframe() if has_strings else None
    while frame and not any(code is function.__code__ for code in frame.f_code.co_consts):
        frame = frame.f_back
    if frame is None or frame.f_locals is frame.f_globals:
        return {}
    return named_in_annotations(function, frame.f_locals)


def named_in_annotations(function: types.FunctionType, names: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `names` that its string annotations use."""
    texts = [text for text in function.__annotations__.values() if isinstance(text, str)]
    words = set("".join(c if f"_{c}".isidentifier() else " " for c in " ".join(texts)).split())
    return {name: value for name, value in names.items() if name in words}


class Signature:
    def __init__(self, function: types.FunctionType, names: Mapping[str, Any]) -> None:
        self._function = function
        self._names = names
        self.python = inspect.signature(function, follow_wrapped=False)
        self.parameters = tuple(map(self._read, self.python.parameters.values()))

    def bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], partial: bool = False
    ) -> dict[str, Any]:
        """The value for each parameter that has one, defaults included."""
        try:
            bound = (self.python.bind_partial if partial else self.python.bind)(*args, **kwargs)
        except TypeError as error:
            call = f"{self._function.__name__}({', '.join(self.python.parameters)})"
            unknown = [name for name in kwargs if name not in self.python.parameters]
            if unknown:
                raise LaunchError(
                    f"{call} has no parameter `{unknown[0]}`; "
                    f"a launch also takes {', '.join(LAUNCH_KEYWORDS)}"
                ) from None
            raise LaunchError(f"{call}: {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def _read(self, parameter: inspect.Parameter) -> Parameter:
        name = parameter.name
        if name in LAUNCH_KEYWORDS:  # before binding, which would call the argument missing
            self._refuse(
                name,
                f"a kernel's parameter cannot be called `{name}`: that is a launch keyword",
                f"rename it, to `{name}_` for example",
            )
        annotation = self._evaluate(name, parameter.annotation)
        optional = parameter.default is None
        if typing.get_origin(annotation) in (typing.Union, types.UnionType):
            choices = [c for c in typing.get_args(annotation) if c is not types.NoneType]
            annotation, optional = choices[0] if len(choices) == 1 else None, True
        if typing.get_origin(annotation) in (typing.Annotated, typing.Final):
            annotation = typing.get_args(annotation)[0]
        if parameter.kind is parameter.VAR_POSITIONAL:
            return Parameter(name, constant=annotation is constexpr, variadic=True)
        return Parameter(name, self._wanted(name, annotation), annotation is constexpr, optional)

    def _wanted(self, name: str, annotation: Any) -> Wanted:
        annotation = adapted(annotation)
        if isinstance(annotation, ArrayAnnotation):
            return annotation
        if isinstance(annotation, np.dtype):
            annotation = annotation.type
        if not isinstance(annotation, type):
            return None
        if structs.is_struct_class(annotation):
            with contextlib.suppress(StructError):  # one that holds arrays is a plain tuple
                return StructArgument(structs.of_class(annotation))
        if annotation in np.sctypeDict.values():
            scalar = Scalar.of(np.dtype(annotation))
            if scalar is None:
                self._refuse(
                    name,
                    f"`{name}` is annotated {annotation.__name__}, which kernels do not take",
                    f"use one of {', '.join(map(str, Scalar))}",
                )
            return ScalarArgument(scalar)
        return WEAK.get(annotation)

    def _evaluate(self, name: str, annotation: Any) -> Any:
        try:
            for _ in range(2):  # `from __future__ import annotations` quotes a string again
                if isinstance(annotation, str):
                    annotation = eval(annotation, self._function.__globals__, self._names)
        except Exception as error:
            self._refuse(
                name,
                f"the annotation of `{name}` cannot be evaluated: {error}",
                "use names that exist when the program runs, or leave the annotation out",
            )
        return annotation

    def _refuse(self, name: str, message: str, hint: str) -> NoReturn:
        with COMPILING:
            syntax = function_syntax(self._function)
        span = next((p.span for p in syntax.parameters if p.name == name), syntax.span)
        raise CompileError(message, span, hint) from None
