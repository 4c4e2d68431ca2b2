"""The type that a function returns for given types of arguments, found without running it."""

from __future__ import annotations

import types

import numpy as np

from polykern.transpiler import language, structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.kernel import lower_kernel
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Data, Scalar
from polykern.transpiler.pipeline import room_to_recurse
from polykern.transpiler.profile import Profile
from polykern.transpiler.specialisation import Argument, Capture, Specialisation


def result_type(
    f: Argument, operands: Argument, index: Scalar, profile: Profile
) -> tuple[Data, list[Capture]]:
    """The type of `f(*operands)` in a kernel, where an array stands for one of its elements.

    The captures that it depends on have the roots "f" and "operands".
    """
    assert isinstance(_calling, types.FunctionType)
    try:
        with room_to_recurse():
            lowered = lower_kernel(
                _calling, Specialisation((f, operands), 1, index_type=index), profile
            )
    except CompileError as error:
        here = _calling.__code__.co_filename  # which the user did not write
        error.related = [(caption, span) for caption, span in error.related if span.file != here]
        if error.span and error.span.file == here:
            error.span = None
            error.message = error.message.replace("pk.typeof()", "the function's result")
            error.args = (error.message,)
        raise
    holder = [s.var.type for s in lowered.kernel.function.body if isinstance(s, ir.Allocate)][-1]
    assert isinstance(holder, Buffer)
    captures = lowered.program.captures.recorded.values()
    return holder.element, [capture for capture in captures if capture.reference.root]


def _calling(f, operands):  # type: ignore[no-untyped-def]
    """The least kernel that makes the call, and declares something of the result's type."""
    language.private(
        1, structs.typeof(f(*tuple(x[0] if isinstance(x, np.ndarray) else x for x in operands)))
    )
