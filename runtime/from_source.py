"""Kernels from text, for where Python keeps no source."""

from __future__ import annotations

import linecache
import math
import sys
import textwrap
import types

import numpy as np

from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.kernel import Kernel, kernel
from polykern.transpiler.errors import CompileError, Span


def kernel_from_source(text: str, name: str) -> Kernel:
    """Runs `text` as a module, and gives its function `name` as a kernel.

    The text sees `pk`, `np` and `math` without importing them. It is ordinary Python, so pass only
    text that you trust.
    """
    if not isinstance(text, str) or not isinstance(name, str):
        raise CompileError(
            "pk.kernel_from_source() takes two strings",
            hint="pass the text of a module, then the name of a function in it",
        )
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = textwrap.dedent(lines) + "\n"
    file = f"<source {digest(lines)[:8]}>"
    try:
        code = compile(lines, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise _unreadable(error, file) from None
    # With no time of change, `linecache` never drops the entry. Tracebacks read it too.
    linecache.cache[file] = len(lines), None, [f"{line}\n" for line in lines.split("\n")], file
    names = {"__name__": file, "pk": sys.modules["polykern"], "np": np, "math": math}
    exec(code, names)

    found = names.get(name)
    if isinstance(found, Kernel):
        return found
    if not isinstance(found, types.FunctionType):
        defined = [k for k, v in names.items() if isinstance(v, Kernel | types.FunctionType)]
        raise CompileError(
            f"the text defines no function `{name}`",
            hint=f"it has {', '.join(defined)}" if defined else f"write `def {name}(...):` in it",
        )
    return kernel(found)


def _unreadable(error: SyntaxError | ValueError, file: str) -> CompileError:
    span = None
    if isinstance(error, SyntaxError) and error.lineno and error.text:
        column = (error.offset or 1) - 1
        span = Span(file, error.lineno, column, column + 1, error.text.rstrip("\n"))
    reason = error.msg if isinstance(error, SyntaxError) else error
    return CompileError(f"the text is not Python: {reason}", span, "correct the text")
