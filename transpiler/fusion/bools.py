"""NumPy's arithmetic on arrays of bools. In a kernel, a bool only counts as 0 or 1."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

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
}
HINT = "combine bools with &, |, ^ and ~, or convert them with `.astype(int)`"


def adapted(function: Any, are_bools: Sequence[bool]) -> tuple[Any, np.dtype[Any] | None]:
    """What a kernel calls to do as NumPy does, and the dtype to give its operands first, if any.

    Each operand is a bool or one of Python's ints. Raises `TypeError` where NumPy does.
    """
    ufunc = _UFUNCS.get(function, function)
    if not isinstance(ufunc, np.ufunc) or ufunc.nin != len(are_bools):
        return function, None
    operands = (np.dtype(bool) if is_bool else int for is_bool in are_bools)
    result = ufunc.resolve_dtypes((*operands, *[None] * ufunc.nout))[-1]
    if result.kind == "b":
        return _LOGICAL.get(ufunc, function), None
    return function, result if result.kind == "i" and ufunc is not np.frexp else None
