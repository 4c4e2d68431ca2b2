"""The names that mean something inside a kernel, as Python sees them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, Union

import numpy as np

from polykern.transpiler import structs
from polykern.transpiler.errors import Error
from polykern.transpiler.frozen import Frozen
from polykern.transpiler.ir.types import Data


class ArrayAnnotation(Frozen):
    """`Array2D[float32]`, or the bare `Array2D` for any dtype. `Array2D[float32][:, 3]` also
    fixes a length."""

    ndim: int
    element: Data | None = None
    lengths: tuple[int | None, ...] = ()

    def __getitem__(self, dtype: Any) -> ArrayAnnotation:
        if self.element and isinstance(dtype, int | slice | tuple):
            return self._with_lengths(dtype if isinstance(dtype, tuple) else (dtype,))
        element = structs.of_dtype(structs.dtype(dtype))
        if element is None:
            raise Error(f"kernels have no arrays of {np.dtype(dtype)}")
        return ArrayAnnotation(self.ndim, element, self.lengths)

    def _with_lengths(self, axes: tuple[Any, ...]) -> ArrayAnnotation:
        lengths = tuple(n if type(n) is int and 0 < n <= 1 << 30 else None for n in axes)
        if len(axes) != self.ndim or axes != tuple(n or slice(None) for n in lengths):
            raise Error(f"{self} takes a `:`, or a length from 1 to 2**30, for each of its axes")
        return ArrayAnnotation(self.ndim, self.element, lengths if any(lengths) else ())

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007 (this is what defines `|`)

    def __ror__(self, other: Any) -> Any:
        return self | other

    def __repr__(self) -> str:
        axes = ", ".join(str(n or ":") for n in self.lengths)
        parts = "".join(f"[{part}]" for part in (self.element, axes) if part)
        return f"Array{self.ndim}D{parts}"


if TYPE_CHECKING:
    from polykern.transpiler.annotations import Array1D as Array1D
    from polykern.transpiler.annotations import Array2D as Array2D
    from polykern.transpiler.annotations import Array3D as Array3D
    from polykern.transpiler.annotations import Array4D as Array4D

    constexpr = Any
else:
    Array1D, Array2D, Array3D, Array4D = (ArrayAnnotation(ndim) for ndim in (1, 2, 3, 4))

    class constexpr:
        """Annotates a parameter whose value is compiled into the kernel."""


def _only_in_kernels(name: str) -> NoReturn:
    raise Error(f"pk.{name}() works only inside a kernel: decorate the function with @pk.kernel")


def global_id(axis: int | None = None) -> Any:
    """This work-item's position in the launch: an int on one axis, else a tuple."""
    _only_in_kernels("global_id")


def global_size(axis: int | None = None) -> Any:
    """The number of work-items in the launch."""
    _only_in_kernels("global_size")


def local_id(axis: int | None = None) -> Any:
    """This work-item's position in its group."""
    _only_in_kernels("local_id")


def local_linear_id() -> Any:
    """This work-item's position in its group, counted in row-major order."""
    _only_in_kernels("local_linear_id")


def group_id(axis: int | None = None) -> Any:
    """This group's position in the launch."""
    _only_in_kernels("group_id")


def group_size(axis: int | None = None) -> Any:
    """The number of work-items in a group, a compile-time constant."""
    _only_in_kernels("group_size")


def num_groups(axis: int | None = None) -> Any:
    """The number of groups in the launch."""
    _only_in_kernels("num_groups")


def subgroup_size() -> Any:
    """The number of lanes in a full subgroup: the device's own, from 8 to 64."""
    _only_in_kernels("subgroup_size")


def subgroup_id() -> Any:
    """This subgroup's position in its group."""
    _only_in_kernels("subgroup_id")


def num_subgroups() -> Any:
    """The number of subgroups in a group. The last one may be partial."""
    _only_in_kernels("num_subgroups")


def lane_id() -> Any:
    """This work-item's position in its subgroup."""
    _only_in_kernels("lane_id")


def shared(shape: Any, dtype: Any) -> Any:
    """An uninitialised array that the work-items of a group share.

    Its shape may be computed from constants, scalar arguments and the shapes of arrays.
    """
    _only_in_kernels("shared")


def private(shape: Any, dtype: Any, fill: Any = None) -> Any:
    """This work-item's own array of constant shape, uninitialised unless it is filled."""
    _only_in_kernels("private")


def barrier() -> None:
    """Waits for the whole group, and orders its shared and global accesses."""
    _only_in_kernels("barrier")


def subgroup_barrier() -> None:
    """Waits for the whole subgroup, and orders its shared and global accesses."""
    _only_in_kernels("subgroup_barrier")


def fence() -> None:
    """Keeps this work-item's earlier accesses before its later ones, for the whole device."""
    _only_in_kernels("fence")


def shuffle(v: Any, lane: Any) -> Any:
    """The `v` of that lane of the subgroup, or this lane's own if there is none."""
    _only_in_kernels("shuffle")


def shuffle_up(v: Any, delta: Any) -> Any:
    """The `v` of lane `lane_id() - delta`, or this lane's own if there is none."""
    _only_in_kernels("shuffle_up")


def shuffle_down(v: Any, delta: Any) -> Any:
    """The `v` of lane `lane_id() + delta`, or this lane's own if there is none."""
    _only_in_kernels("shuffle_down")


def shuffle_xor(v: Any, mask: Any) -> Any:
    """The `v` of lane `lane_id() ^ mask`, or this lane's own if there is none."""
    _only_in_kernels("shuffle_xor")


def ballot(p: Any) -> Any:
    """A `uint64` with a bit set for each lane of the subgroup whose `p` is true."""
    _only_in_kernels("ballot")


def subgroup_reduce(op: Any, v: Any) -> Any:
    """Every lane's `v`, combined in order by the associative function `op`."""
    _only_in_kernels("subgroup_reduce")


def subgroup_scan(op: Any, v: Any, exclusive: Any = False, init: Any = None) -> Any:
    """`init`, then the `v` of each lane up to this one (before it, if exclusive), combined."""
    _only_in_kernels("subgroup_scan")


def group_reduce(op: Any, v: Any) -> Any:
    """Every work-item's `v`, combined in row-major order by the associative function `op`."""
    _only_in_kernels("group_reduce")


def group_scan(op: Any, v: Any, exclusive: Any = False, init: Any = None) -> Any:
    """`init`, then the `v` of each work-item up to this one (before it, if exclusive), combined."""
    _only_in_kernels("group_scan")


def group_broadcast(v: Any, linear_id: Any) -> Any:
    """The `v` of the work-item that has this `local_linear_id`."""
    _only_in_kernels("group_broadcast")


def uniform(v: Any) -> Any:
    """Promises that `v` is the same for every work-item of a group, or of a subgroup if only
    subgroup operations depend on it."""
    return v


def atomic_add(a: Any, index: Any, v: Any) -> Any:
    """Adds `v` to `a[index]` in one step, and gives the old value."""
    _only_in_kernels("atomic_add")


def atomic_sub(a: Any, index: Any, v: Any) -> Any:
    """Subtracts `v` from `a[index]` in one step, and gives the old value."""
    _only_in_kernels("atomic_sub")


def atomic_min(a: Any, index: Any, v: Any) -> Any:
    """Lowers `a[index]` to `v` in one step, and gives the old value."""
    _only_in_kernels("atomic_min")


def atomic_max(a: Any, index: Any, v: Any) -> Any:
    """Raises `a[index]` to `v` in one step, and gives the old value."""
    _only_in_kernels("atomic_max")


def atomic_and(a: Any, index: Any, v: Any) -> Any:
    """Does `a[index] &= v` in one step, and gives the old value."""
    _only_in_kernels("atomic_and")


def atomic_or(a: Any, index: Any, v: Any) -> Any:
    """Does `a[index] |= v` in one step, and gives the old value."""
    _only_in_kernels("atomic_or")


def atomic_xor(a: Any, index: Any, v: Any) -> Any:
    """Does `a[index] ^= v` in one step, and gives the old value."""
    _only_in_kernels("atomic_xor")


def atomic_exchange(a: Any, index: Any, v: Any) -> Any:
    """Replaces `a[index]` with `v` in one step, and gives the old value."""
    _only_in_kernels("atomic_exchange")


def atomic_cas(a: Any, index: Any, expected: Any, v: Any) -> Any:
    """Replaces `a[index]` with `v` if it has the bits of `expected`, and gives the old value."""
    _only_in_kernels("atomic_cas")


def atomic_load(a: Any, index: Any) -> Any:
    """Reads `a[index]` in one step, afresh each time."""
    _only_in_kernels("atomic_load")


def atomic_store(a: Any, index: Any, v: Any) -> None:
    """Writes `v` to `a[index]` in one step."""
    _only_in_kernels("atomic_store")


def load_vec(a: Any, index: Any, n: Any) -> Any:
    """`n` elements along the last axis from `a[index]` on, as a tuple, in one access if it can."""
    _only_in_kernels("load_vec")


def store_vec(a: Any, index: Any, v: Any) -> None:
    """Writes a tuple along the last axis from `a[index]` on, in one access if it can."""
    _only_in_kernels("store_vec")


def unroll(iterable: Any) -> Any:
    """Makes a `for` loop repeat its body for each item, which is then a compile-time constant."""
    return iterable


def target() -> str:
    """The name of the target being compiled for, a compile-time constant."""
    _only_in_kernels("target")


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    _only_in_kernels("fma")


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`."""
    return 1 / np.sqrt(x)


def popcount(v: Any) -> Any:
    """The number of set bits in an integer, as an `int32`."""
    _only_in_kernels("popcount")


def clz(v: Any) -> Any:
    """The number of zero bits above an integer's highest set bit, as an `int32`."""
    _only_in_kernels("clz")


def bitcast(v: Any, dtype: Any) -> Any:
    """The bits of `v`, read as another dtype of the same size."""
    return np.asarray(v).view(dtype)[()]


def cdiv(a: Any, b: Any) -> Any:
    """`a / b` rounded up. Outside a kernel it also divides shapes, axis by axis."""
    if isinstance(a, tuple):
        divisors = b if isinstance(b, tuple) else (b,) * len(a)
        return tuple(cdiv(x, y) for x, y in zip(a, divisors, strict=True))
    return a // b + (a % b != 0)
