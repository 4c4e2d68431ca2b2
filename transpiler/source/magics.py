"""The text of what runs under IPython's `%time` and `%timeit`, which IPython does not keep."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

TIMEIT = "<magic-timeit>"  # which runs its statement inside a function
FILES = ("<timed eval>", "<timed exec>", TIMEIT)


def candidates() -> Iterator[str]:
    """Texts that may have been timed, as Python, the most recent first."""
    ipython: Any = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        yield from map(shell.transform_cell, _running())
        for cell in reversed(shell.history_manager.input_hist_parsed):
            yield from map(shell.transform_cell, _given_to_magics(cell))


def _running() -> Iterator[str]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") == "IPython.core.magics.execution":
            yield from filter(None, map(frame.f_locals.get, ("cell", "stmt", "line")))
        frame = frame.f_back


def _given_to_magics(cell: str) -> Iterator[str]:
    """For a function that outlives its `%time`. IPython has made a call of each magic."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in reversed(list(ast.walk(ast.parse(cell)))) if "_magic(" in cell else ():
            match node:
                case ast.Call(args=[ast.Constant("time"), *_, ast.Constant(str(text))]):
                    yield text
