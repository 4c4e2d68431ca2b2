"""`pk.native`, which checks vendor code when its function is defined."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, NoReturn, TypeVar, cast

from polykern import targets
from polykern.runtime.reloading import follow_reloads
from polykern.transpiler.errors import CompileError
from polykern.transpiler.native import NativeFunction, Placeholder, split
from polykern.transpiler.source import texts

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Headers = str | Iterable[str]
_USAGE = 'write @pk.native(cuda="__expf({x})") above an annotated function'


def native(
    *misplaced: NoReturn, includes: _Headers | Mapping[str, _Headers] = (), **code: str
) -> Callable[[_Function], _Function]:
    """Gives a function an expression or statements for some targets: `cuda="__expf({x})"`.

    `{x}` stands for a parameter. The Python body serves the other targets, and Python itself.
    `includes` are headers, for every target that has code or by the name of the target.
    """

    def decorate(function: _Function) -> _Function:
        if not isinstance(function, FunctionType):
            raise CompileError(
                f"pk.native decorates a plain function, not a {type(function).__name__}",
                hint="put it directly above the `def`, once, with the code for every target",
            )
        texts.remember(function)
        follow_reloads(NativeFunction)
        try:
            parameters = _parameters(function)
            headers = includes if isinstance(includes, Mapping) else dict.fromkeys(code, includes)
            for target in (*code, *headers):
                _check_target(target, code)
            versions = tuple(
                (target, _checked(target, text, parameters), _headers(headers.get(target, ())))
                for target, text in code.items()
            )
        except CompileError as error:
            error.span = texts.function_syntax(function).span
            raise
        return cast(_Function, NativeFunction(function, versions))

    if misplaced or not code:
        raise CompileError("pk.native takes code by the name of its target", hint=_USAGE)
    return decorate


def _parameters(function: FunctionType) -> list[str]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise CompileError(
                f"a native function cannot take `*{name}`", hint="name each of its parameters"
            )
        if parameter.annotation is parameter.empty and name != "self":
            raise CompileError(
                f"the parameter `{name}` of the native function `{function.__name__}` "
                "has no annotation",
                hint=f"vendor code needs its type: `{name}: pk.float32`, or pk.Array1D[pk.float32]",
            )
    return list(parameters)


def _check_target(target: str, code: Mapping[str, str]) -> None:
    if target == "python" or not (target in targets.EXTENSIONS or target in targets.available()):
        known = ", ".join(name for name in targets.available() if name != "python")
        raise CompileError(f"pk.native: unknown target `{target}`", hint=f"the targets are {known}")
    if target not in code:
        raise CompileError(
            f"pk.native has includes for `{target}`, but no code",
            hint=f'add {target}="...", or remove its includes',
        )


def _checked(target: str, text: object, parameters: list[str]) -> str:
    if not isinstance(text, str) or not text.strip():
        raise CompileError(f"the `{target}` code must be a string that is not empty", hint=_USAGE)
    for piece in split(text, parameters):
        if isinstance(piece, Placeholder) and piece.name not in parameters:
            known = ", ".join(f"{{{name}}}" for name in parameters) or "no placeholder"
            raise CompileError(
                f"the `{target}` code has the placeholder {piece}, "
                f"but `{piece.name}` is not a parameter",
                hint=f"use {known}; if the braces are C's, add spaces: {{ {piece.name} }}",
            )
    return inspect.cleandoc(text) if text[0] != "\n" else textwrap.dedent(text).strip()


def _headers(given: _Headers) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) and name and name.isprintable() for name in names):
        raise CompileError(
            "`includes` takes the names of headers",
            hint='write includes=["mma.h"], or includes={"cuda": ["mma.h"]}',
        )
    names = [name.removeprefix("#include").strip() for name in names]
    return tuple(name if name.startswith(("<", '"')) else f"<{name}>" for name in names)
