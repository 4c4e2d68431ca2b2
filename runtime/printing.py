"""Keeps what a kernel prints in order with what Python does. Python and C each have a buffer."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def in_order() -> Iterator[None]:
    """For a launch that has printed, through C's `stdout`, by the end of the block."""
    if sys.stdout and not getattr(sys.stdout, "closed", False):
        sys.stdout.flush()
    yield
    ctypes.CDLL(None).fflush(None)
