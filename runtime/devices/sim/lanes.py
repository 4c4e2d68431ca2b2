"""A value has one element for each lane that computes it, in a NumPy array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polykern.transpiler.checks import Check
from polykern.transpiler.errors import Span
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Scalar, Type, as_struct

Values: TypeAlias = Any  # a 1-D array
Lanes = np.ndarray[Any, np.dtype[np.intp]]  # positions in a batch of work-items, ascending


class Fault(Exception):
    """Something wrong in one of the lanes that are computing; `position` is among those."""

    def __init__(
        self,
        problem: str,
        position: int,
        hint: str | None = None,
        related: Sequence[tuple[str, Span]] = (),
        check: Check | None = None,
    ) -> None:
        self.problem, self.position, self.hint = problem, position, hint
        self.related, self.check = related, check


def forbid(wrong: Values, problem: Callable[[int], str], hint: str | None = None) -> None:
    """`problem` describes the first position that is wrong."""
    if wrong.any():
        position = int(wrong.argmax())
        raise Fault(problem(position), position, hint)


class Among:
    """Around work on the `chosen` positions only, so that a fault's position is still right."""

    def __init__(self, chosen: slice | Values) -> None:
        self._chosen = chosen

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: object, traceback: object) -> None:
        if isinstance(fault, Fault) and not isinstance(self._chosen, slice):
            fault.position = int(self._chosen[fault.position])


class Leaf(NamedTuple):
    """One of the real scalars that an element is made of."""

    path: tuple[str, ...]
    type: Scalar
    offset: int

    def of(self, values: Values) -> Values:
        return functools.reduce(lambda owner, name: owner[name], self.path, values)


@functools.lru_cache(maxsize=256)
def leaves(type: Data) -> tuple[Leaf, ...]:
    if not (struct := as_struct(type)):
        assert isinstance(type, Scalar)
        return (Leaf((), type, 0),)
    return tuple(
        Leaf((member.name, *leaf.path), leaf.type, member.offset + leaf.offset)
        for member in struct.members
        for leaf in leaves(member.type)
    )


@functools.lru_cache(maxsize=256)
def dtype_of(type: Type) -> np.dtype[Any]:
    """Of values. A pointer is an integer, and a complex number a struct."""
    if isinstance(type, Pointer | Buffer):
        return np.dtype(np.int64)
    if struct := as_struct(type):
        return np.dtype([(member.name, dtype_of(member.type)) for member in struct.members])
    return type.dtype


def bits(values: Values) -> Values:
    return values.view(f"u{values.itemsize}")


def union(*parts: Lanes) -> Lanes:
    """Of sets with no lane in common."""
    filled = [part for part in parts if len(part)]
    if len(filled) > 1:
        return np.sort(np.concatenate(filled), kind="stable")
    return filled[0] if filled else np.empty(0, np.intp)


def starts(keys: Values) -> Values:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
