"""What a checked build and its launch agree on. Light to import."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, NamedTuple

from polykern.transpiler.errors import Span
from polykern.transpiler.specialisation import MAX_RANK, Reference

FAULT = Reference("<fault>")  # a further argument: zeroed words, where the first fault is told
# A `uint32` that is never 0, and new at each launch. Only a kernel that may spin takes it.
STAMP = Reference("<stamp>")


class Word(IntEnum):
    """Positions in that argument. From `VALUE` on, a number takes two: its low bits come first."""

    CHECK = 0  # the position of the check that failed, counting from 1
    FAILED = 1  # the stamp of the latest launch to fail, if the kernel takes one
    VALUE = 2
    EXTENT = 4
    ITEM = 6  # the global id on each axis
    END = ITEM + 2 * MAX_RANK


# What an integer may be tested for, besides being an index. A "presumed" fit is never tested: it
# is proven, or else the kernel is lowered again without it.
Requirement = Literal["divisor", "step", "shift", "exponent", "fit", "presumed"]


class Check(NamedTuple):
    """One test. A kernel tells which has failed, the value that it found, and an index's extent."""

    span: Span
    kind: Literal["index", "assert"] | Requirement
    subject: str = ""  # an array, all that an `ir.Assert` has to say, or the type to fit
    signed: bool = True  # the value
    axis: int = 0
    further: int = 0  # as in `ir.Bounded`
    survivable: bool = False  # a work-item that went on after failing it would stay in bounds


def unassigned(name: str) -> str:
    return f"`{name}` is read, but is unassigned on the path that was taken"
