"""Reads `--args`, `--group-size` and `--name`."""

from __future__ import annotations

import ast
import builtins
import re
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import click
import numpy as np

import polykern
from polykern._cli.user_files import look_up
from polykern.runtime.launch.arguments import is_scalar_type
from polykern.runtime.launch.geometry import Geometry
from polykern.transpiler.errors import Error, LaunchError
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.language import ArrayAnnotation

EXAMPLE = "--args 'float32, float32[:], int32[:,:]'"

_LONGEST_NAME = 200

# These come before the file's own names, and NumPy's other names for dtypes after them.
_TYPES = {str(s): s.dtype.type for s in Scalar} | {
    "bool": bool,
    "int": int,
    "float": float,
    "complex": complex,
}


def parse_group_size(text: str) -> tuple[int, ...]:
    axes = re.split(r"[,x]", text.strip("() ").removesuffix(","))
    if not all(re.fullmatch(r" *[0-9]{1,9} *", axis) for axis in axes):
        raise click.BadParameter(f"write a number for each axis, as in 256 or 16,16, not {text!r}")
    size = tuple(map(int, axes))
    try:
        Geometry.parse(None, None, size)
    except LaunchError as error:
        raise click.BadParameter(str(error)) from None
    return size


def parse_name(text: str) -> str:
    from polykern.targets.names import legal

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text):
        raise click.BadParameter(
            f"write a letter and then letters, digits and `_`, all in ASCII, not {text!r}"
        )
    if len(text) > _LONGEST_NAME:
        raise click.BadParameter(f"it names files too, so use at most {_LONGEST_NAME} characters")
    if legal(text) != text or "__" in text or text.lower().startswith("polykern_"):
        raise click.BadParameter(
            f"`{text}` is reserved by a target's language, its library or polykern: choose another"
        )
    return text


def parse_arguments(text: str, names: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """What `Kernel.source` takes, by position and by keyword. The text is read, never run."""
    try:
        call = ast.parse(f"kernel({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        call = None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise _bad(f"cannot read {text!r}")
    modules = {"np": np, "pk": polykern}
    scope = ChainMap[str, Any](_TYPES, dict(names), modules, vars(builtins), np.sctypeDict)
    keywords = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in keywords:
            raise _bad(f"`{ast.unparse(keyword)}` must name one parameter, once")
        keywords[keyword.arg] = _value(keyword.value, scope)
    return [_value(node, scope) for node in call.args], keywords


def _value(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    match node:
        case ast.Tuple():
            return tuple(_value(item, scope) for item in node.elts)
        case ast.Name() | ast.Attribute():
            try:
                return look_up(ast.unparse(node), scope)
            except (KeyError, AttributeError):
                raise _bad(
                    f"`{ast.unparse(node)}` is neither a type ({', '.join(_TYPES)}) "
                    "nor a name in the file"
                ) from None
        case ast.Subscript():
            return _array(node, scope)
        case ast.Constant():
            return node.value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    raise _bad("an argument is a type, a literal, a name, or a tuple of them")


def _array(node: ast.Subscript, scope: Mapping[str, Any]) -> ArrayAnnotation:
    element = _value(node.value, scope)
    axes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if not isinstance(element, ArrayAnnotation):
        array = _of_dtype(ArrayAnnotation(len(axes)), element, node)
    elif not (array := element).element:  # as in an annotation: pk.Array2D[float32]
        return _of_dtype(array, _value(node.slice, scope), node)
    lengths = [slice(None) if ast.unparse(axis) == ":" else _length(axis, scope) for axis in axes]
    try:
        return array[tuple(lengths)]
    except Error:
        raise _bad(f"`{ast.unparse(node)}` must have a `:` or a length for each axis") from None


def _of_dtype(array: ArrayAnnotation, element: Any, node: ast.expr) -> ArrayAnnotation:
    if not is_scalar_type(element):
        raise _bad(f"the elements of `{ast.unparse(node)}` must be a dtype")
    return array[element]


def _length(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    return None if isinstance(node, ast.Slice) else _value(node, scope)


def _bad(problem: str) -> Error:
    return Error(f"in --args, {problem}\nhint: give one type for each parameter, as in {EXAMPLE}")
