"""NumPy's arithmetic on arrays of bools. In a kernel, a bool only counts as 0 or 1.

Likewise its shift of a Python int by an array, which in a kernel would keep 64 bits.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from polykern.transpiler.errors import CompileError

_UFUNCS: dict[object, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    abs: np.absolute,
    divmod: np.divmod,
    pow: np.power,
}
_LOGICAL: dict[object, Any] = {
    np.add: operator.or_,
    np.multiply: operator.and_,
    np.absolute: operator.truth,
    np.conjugate: operator.truth,  # as the method, which keeps bools
}


class UndefinedError(CompileError):
    """NumPy raises a `TypeError` for this operation on bools."""


def is_shift(function: Any) -> bool:
    return _UFUNCS.get(function, function) in (np.left_shift, np.right_shift)


def adapted(function: Any, dtypes: Sequence[Any]) -> tuple[Any, np.dtype[Any] | None]:
    """What a kernel calls to do as NumPy does, and the dtype to give its operands first, if any.

    `dtypes` are those of the operands, with `int` for one of Python's.
    """
    ufunc = _UFUNCS.get(function, function)
    kinds = {"i" if dtype is int else dtype.kind for dtype in dtypes}
    applies = isinstance(ufunc, np.ufunc) and ufunc.nin == len(dtypes)
    shifts_int = is_shift(function) and [dtype is int for dtype in dtypes] == [True, False]
    if not (applies and ("b" in kinds or shifts_int) and kinds <= set("biu")):
        return function, None
    try:
        result = ufunc.resolve_dtypes((*dtypes, *[None] * ufunc.nout))[ufunc.nin]
    except TypeError:
        hint = "combine them with &, |, ^ and ~, or convert them with `.astype(int)`"
        raise UndefinedError("NumPy does not define this for bools", hint=hint) from None
    if ufunc in _LOGICAL and all(dtype is not int and dtype.kind == "b" for dtype in dtypes):
        return _LOGICAL[ufunc], None
    return function, result if result.kind in "iu" else None
