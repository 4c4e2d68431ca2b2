"""A progress bar on a terminal, for work that turns out to be long."""

from __future__ import annotations

import math
import sys
import time
from typing import Any, Self

PATIENCE = 1.0  # seconds


class Progress:
    def __init__(self, label: str, total: int) -> None:
        self._label, self._total, self._done = label, total, 0
        self._due = time.monotonic() + PATIENCE if sys.stderr and sys.stderr.isatty() else math.inf
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def reach(self, done: int) -> None:
        self._done = done
        self.tick()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done)

    def tick(self) -> None:
        """Cheap enough for an inner loop."""
        if self._bar is None and time.monotonic() >= self._due:
            from rich import console, progress

            self._bar = progress.Progress(
                *progress.Progress.get_default_columns()[:-1],
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(self._label, total=self._total, completed=self._done)
            self._bar.start()
