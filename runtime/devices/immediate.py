"""The streams of a device whose work has finished when it is queued. An event is only a time."""

from __future__ import annotations

import time


class ImmediateStreams:
    def create_stream(self, priority: int) -> None:
        pass

    def synchronize(self, stream: None) -> None:
        pass

    def record(self, stream: None) -> float:
        return time.perf_counter()

    def wait(self, stream: None, event: float) -> None:
        pass

    def has_happened(self, event: float) -> bool:
        return True

    def wait_for(self, event: float) -> None:
        pass

    def elapsed(self, start: float, end: float) -> float:
        return end - start
