"""Compiles a workload's loop with numba, without the handicaps that a careful user would avoid."""

import functools
import types

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.with_numba import OPTIONS

# Only `prange` starts threads: clearing or adding up a few small arrays is faster without them.
_SERIAL = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")


@intrinsic(prefer_literal=True)
def _on_stack(_, length, dtype):
    """The address of room for a constant number of elements, in the caller's frame."""

    def generate(context, builder, *_):
        element = context.get_data_type(dtype.instance_type)
        return cgutils.alloca_once(builder, element, size=length.literal_value)

    return numba.types.CPointer(dtype.instance_type)(length, dtype), generate


@numba.njit(inline="always")
def _private(length, dtype):
    return numba.carray(_on_stack(length, dtype), length)


@functools.cache
class Numba:
    """Python's floats become `default_float`. Left alone, numba would compute in `float64`."""

    def __init__(self, default_float: type) -> None:
        pk = types.ModuleType("pk")
        pk.private = _private
        self.names = {"prange": numba.prange, "pk": pk, "int": np.int64}
        self.float = default_float

    def helper(self, function):
        return numba.njit(function, forceinline=True, **OPTIONS)

    def loop(self, function):
        return numba.njit(function, parallel=dict.fromkeys(_SERIAL, False), **OPTIONS)
