"""What a checked build and its launch agree on. Light to import."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from polykern.transpiler.errors import Span
from polykern.transpiler.specialisation import MAX_RANK, Reference

FAULT = Reference("<fault>")  # a further argument: zeroed words, where the first fault is told


class Word(IntEnum):
    """Positions in that argument. From `INDEX` on, a number takes two: its low bits come first."""

    CHECK = 0  # the position of the check that failed, counting from 1
    FAILED = 1
    BAD_VIEW = 2  # a view was made with a bad index, so no view can be trusted
    INDEX = 3
    EXTENT = 5
    ITEM = 7  # the global id on each axis
    END = ITEM + 2 * MAX_RANK


class Check(NamedTuple):
    span: Span
    subject: str  # an array, or the message of an assert
    axis: int | None = None  # None for an assert
    signed: bool = True
