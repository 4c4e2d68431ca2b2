"""What emitting a kernel gives. Light to import: the cache stores these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from polykern.transpiler.checks import Check
from polykern.transpiler.conditions import Condition
from polykern.transpiler.errors import Span
from polykern.transpiler.formulas import Formula
from polykern.transpiler.frozen import Frozen
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.shared_arrays import SharedArray
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.transpiler.ir import nodes as ir

GRID_RANK = 3  # the dimensions of a GPU's grid
MAX_TOTALS = 64  # of a kernel on `cpu`, where each has a bit
USUAL_WIDTH = 32  # of emulated subgroups


def grid_axes(rank: int) -> tuple[range, ...]:
    """The launch's axes that a GPU's x, y and z cover. Past three, z covers the leading ones."""
    leading = max(1, rank - GRID_RANK + 1)
    return (*(range(axis, axis + 1) for axis in reversed(range(leading, rank))), range(leading))


class Features(Frozen):
    """What a device has of the optional parts of SYCL and OpenCL. The default has them all."""

    subgroups: bool = True  # if not, they are emulated
    subgroup_size: int | None = None  # the width to ask for, or to emulate
    half_arithmetic: bool = True  # if not, a `float16` is only stored
    wide_atomics: bool = True  # of 64 bits
    fences: bool = True  # that order memory across the whole device
    diverging_subgroups: bool = True  # if not, they are emulated where they may go different ways


def joins_arrays(target: str) -> bool:
    """Whether a kernel must take the arrays that share a buffer through one parameter.

    Metal's parameters may not overlap, even to be read, and one is bound with no length.
    """
    return target == "metal"


class Adaptations(Frozen):
    """Rare needs of a launch on a GPU. Each makes another text, so the usual one stays plain."""

    offsets: bool = False  # an array is the start of its buffer and an offset in elements
    split: bool = False  # the launch may come in pieces
    features: Features = Features()
    coarse: bool = False  # each thread runs several work-items


USUAL = Adaptations()

ArgumentPart = Literal["value", "pointer", "offset", "byte_offset", "shape", "stride"]
GridPart = Literal["global_size", "num_groups", "first_item", "first_group"]


class PlannedParameter(Frozen):
    """One parameter of the entry point, and what to pass for it."""

    name: str
    part: ArgumentPart | GridPart
    type: Data  # of a pointer, its element's
    reference: Reference | None  # None for a part of the grid
    axis: int = 0
    written: bool = False


def merging_name(entry: str) -> str:
    """Of the function that merges a copy of one of a `cpu` kernel's totals."""
    return f"polykern_merge_{entry}"


class LaunchPlan(Frozen):
    """All that a driver needs to know of a kernel.

    The `cpu` entry point is `int entry(const slot* arguments, const long long* extent,
    long long begin, long long end, unsigned long long owned)`.
    Each 8-byte slot starts with one parameter in its own type. `extent` has the launch's
    work-items (plain) or groups (cooperative) on each axis, and the call runs those from `begin`
    to `end` in row-major order. It returns 0, or 1 if it could not get its memory. Bit k of
    `owned` says that no other thread touches the kth of `totals`.

    A GPU's entry point takes the parameters in order, but for Metal's: there the pointers are
    buffers 0, 1, ..., and the rest are the fields of one struct, in the buffer after those.
    """

    entry: str
    parameters: tuple[PlannedParameter, ...]
    rank: int
    group_size: tuple[int, ...] | None  # None for a plain kernel
    index_type: Scalar
    shared_bytes: int
    fits: tuple[tuple[Reference, Scalar], ...]  # weak arguments, and types that they must fit
    fast_math: bool
    cost: int | None = None  # rough operations for a work-item; None where a loop is unbounded
    split: bool = False  # whether it may be launched in pieces
    dynamic_shared_bytes: int = 0  # the part of `shared_bytes` that a launch must ask for
    flat_group: bool = False  # whether all of a group's work-items lie along x
    tangled: bool = False  # it has barriers, and masks or a loop that only some work-items enter
    newest_language: bool = False  # whether it needs more than its language's oldest version
    prints: bool = False
    checks: tuple[Check, ...] = ()  # what a checked build may report
    fma: bool = True  # if not, the compiler must keep multiplies and adds apart
    conditions: tuple[Condition, ...] = ()  # it is right only for launches that meet them all
    sure_bounds: tuple[Condition, ...] = ()  # a launch that fails one is out of bounds
    has_coarse: bool = False  # a large range is better run by its `coarse` adaptation
    coarse: bool = False  # this is that one
    formulas: tuple[Formula, ...] = ()  # for the parameters that the host computes
    inputs: tuple[PlannedParameter, ...] = ()  # with formulas: all that they may read, in order
    shared_arrays: tuple[SharedArray, ...] = ()  # that the launch sizes, beyond `shared_bytes`
    is_idle: bool = False  # it writes no array, prints nothing, and has no assert or vendor code
    grain: int = 1  # on `cpu`, the work-items or groups that are best run together
    atomics: int | None = 0  # on `cpu`, the most that a work-item makes; None if unknown
    # On `cpu`, the parameters that only atomics touch, and whether copies of each can be merged.
    totals: tuple[tuple[int, bool], ...] = ()

    def shared_lengths(self) -> dict[int, int]:
        """Where their lengths are among the parameters, and the bytes in an element of each.

        OpenCL and Metal take memory in place of a length. CUDA and HIP take them all as one block
        of dynamic shared memory, and are not passed the last length, which ends the parameters.
        """
        sizes = {array.length: array.itemsize for array in self.shared_arrays}
        pairs = enumerate(parameter.reference for parameter in self.parameters)
        return {k: sizes[reference] for k, reference in pairs if reference in sizes}

    def grid(self, extent: Sequence[int]) -> tuple[int, ...]:
        """A size for each of the launch's axes, as a GPU's x, y and z. SYCL takes them reversed."""
        return tuple(math.prod(extent[axis] for axis in axes) for axes in grid_axes(self.rank))

    def group(self) -> tuple[int, ...]:
        """Likewise, the size of a cooperative kernel's groups."""
        assert self.group_size
        sizes = self.grid(self.group_size)
        return (math.prod(sizes), *[1] * (len(sizes) - 1)) if self.flat_group else sizes


Slowness = Literal["runs lane by lane", "gathers", "is not vectorised"]


class Remark(Frozen):
    """A line of Python that the `cpu` target runs more slowly than whole vectors would."""

    file: str
    line: int
    source: str  # the line's text, without its margin
    what: Slowness
    reason: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}: {self.source}"

    def __str__(self) -> str:
        return f"{self.place}\n  {self.what}: {self.reason}"


class Emitted(Frozen):
    text: str
    source_map: tuple[tuple[str, int] | None, ...]  # the Python file and line of each line
    plan: LaunchPlan
    remarks: tuple[Remark, ...] = ()
    _natives: tuple[tuple[str, Span], ...] = ()  # the functions whose code is the user's own
    _kernel: ir.Kernel | None = None  # for `sim`, in place of text
