"""Functions that do more on the host than the one that they stand for in a kernel."""

from __future__ import annotations

from typing import Any


class Alias:
    """A kernel sees `original` in its place. Its type and its `__name__` must identify that."""

    def __init__(self, original: Any) -> None:
        self.original = original
