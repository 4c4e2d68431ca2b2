"""Brings what a kernel prints, through C's `stdout`, into Python's `sys.stdout` and in order."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from typing import TextIO

from polykern.runtime.locks import COMPILING

_STDOUT = 1


@contextlib.contextmanager
def in_order() -> Iterator[None]:
    """For a launch that has printed by the end of the block."""
    stream = sys.stdout
    try:
        if not stream or getattr(stream, "closed", False):
            yield
        elif _descriptor(stream) == _STDOUT:
            stream.flush()
            yield
        else:  # a notebook's, or that of `redirect_stdout`
            with COMPILING, _forwarded_to(stream):
                yield
    finally:
        _flush()


@contextlib.contextmanager
def _forwarded_to(stream: TextIO) -> Iterator[None]:
    import tempfile

    _flush()
    with tempfile.TemporaryFile() as file:
        original = os.dup(_STDOUT)
        try:
            os.dup2(file.fileno(), _STDOUT)
            yield
        finally:
            _flush()
            os.dup2(original, _STDOUT)
            os.close(original)
            file.seek(0)
            stream.write(file.read().decode(errors="replace"))


def _descriptor(stream: TextIO) -> int | None:
    try:
        return stream.fileno()
    except (AttributeError, OSError):
        return None


def _flush() -> None:
    ctypes.CDLL(None).fflush(None)
