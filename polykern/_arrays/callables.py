"""The functions that users pass: what is accepted, and where their errors point."""

from __future__ import annotations

import os
import types
from typing import Any

from polykern._arrays.errors import ArrayTypeError
from polykern.runtime.launch.arguments import describe
from polykern.transpiler.aliases import Alias
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.source.texts import file_name, file_text

# As its code names it, which in a frozen program is not where the file is.
_LIBRARY = os.path.dirname((lambda: None).__code__.co_filename) + os.sep


def check_function(f: object) -> None:
    if not callable(f):
        raise ArrayTypeError(f"`f` must be a function, not {describe(f)}")


def as_op(op: Any) -> Any:
    """The function of two values that `op` stands for."""
    if not callable(op):
        raise ArrayTypeError(
            f"`op` must be a function of two values, such as operator.add, not {describe(op)}"
        )
    if isinstance(op, Alias):
        return op.original
    is_ours = isinstance(op, types.FunctionType) and _is_ours(op.__code__.co_filename)
    name = op.__name__ if is_ours else ""
    if name in ("sum", "prod", "any", "all"):
        raise ArrayTypeError(
            f"`op` combines two values, and pk.{name} takes an array: "
            "pass operator.add, operator.mul, np.logical_or or np.logical_and"
        )
    return {"min": min, "max": max}.get(name, op)


def blame(error: CompileError, f: Any) -> None:
    """Takes the library's own lines and parameters out of an error, and points it at `f`."""
    error.message = error.message.partition("; in this launch")[0]
    error.args = (error.message,)
    error.hint = error.hint and error.hint.removeprefix("check the arguments, or ")
    error.related = [(caption, span) for caption, span in error.related if not _is_ours(span.file)]
    if error.span and _is_ours(error.span.file):
        error.span = first_line(f)


def _is_ours(file: str) -> bool:
    return file.startswith(_LIBRARY)


def first_line(f: Any) -> Span | None:
    code = getattr(f, "__code__", None)
    if code is None or _is_ours(code.co_filename):
        return None
    line = code.co_firstlineno
    text = "".join(file_text(f).split("\n")[line - 1 : line]).rstrip()
    margin = len(text) - len(text.lstrip())
    return Span(file_name(f), line, margin, len(text), text) if text else None
