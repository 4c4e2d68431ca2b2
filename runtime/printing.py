"""Brings what a kernel prints, through C's `stdout`, into Python's `sys.stdout` and in order."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator

from polykern.runtime.locks import COMPILING

_STDOUT = 1


@contextlib.contextmanager
def in_order() -> Iterator[None]:
    """For a launch that has printed by the end of the block."""
    stream = sys.stdout
    if not stream or getattr(stream, "closed", False):
        yield
    elif _descriptor(stream) == _STDOUT:
        stream.flush()
        yield
    else:  # a notebook's, or that of `redirect_stdout`
        with COMPILING, tempfile.TemporaryFile() as file:
            with _diverted(file.fileno()):
                yield
            file.seek(0)
            stream.write(file.read().decode(errors="replace"))
    _flush()


@contextlib.contextmanager
def _diverted(descriptor: int) -> Iterator[None]:
    _flush()
    original = os.dup(_STDOUT)
    try:
        os.dup2(descriptor, _STDOUT)
        yield
    finally:
        _flush()
        os.dup2(original, _STDOUT)
        os.close(original)


def _descriptor(stream: object) -> int | None:
    try:
        number: int = stream.fileno()  # type: ignore[attr-defined]
    except (AttributeError, OSError):
        return None
    return number


def _flush() -> None:
    ctypes.CDLL(None).fflush(None)
