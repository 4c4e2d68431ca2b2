"""What `cpu` and `sim` share. Their work has finished when it is queued, so an event is only a
time, and their buffers are in the host's memory."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from polykern.runtime.devices.contract import Address, Bytes


class ImmediateDriver(ABC):
    @abstractmethod
    def bytes_of(self, buffer: Any) -> Bytes: ...

    def allocate_pinned(self, size: int) -> Bytes:
        return np.zeros(size, np.uint8)

    def upload(self, target: Address, source: Bytes, stream: None) -> None:
        self.bytes_of(target.buffer)[span(target, len(source))] = source

    def download(self, target: Bytes, source: Address, stream: None) -> None:
        target[:] = self.bytes_of(source.buffer)[span(source, len(target))]

    def copy(self, target: Address, source: Address, size: int, stream: None) -> None:
        self.download(self.bytes_of(target.buffer)[span(target, size)], source, stream)

    def create_stream(self, priority: int) -> None:
        return None

    def synchronize(self, stream: None) -> None:
        return None

    def record(self, stream: None) -> float:
        return time.perf_counter()

    def wait(self, stream: None, event: float) -> None:
        return None

    def has_happened(self, event: float) -> bool:
        return True

    def wait_for(self, event: float) -> None:
        return None

    def elapsed(self, start: float, end: float) -> float:
        return end - start


def span(start: Address, size: int) -> slice:
    return slice(start.offset, start.offset + size)
