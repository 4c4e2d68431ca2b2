"""What each contender's module defines: a subclass of this, called `Entry`."""

import abc
from collections.abc import Callable
from typing import Any

import numpy as np


class NotHereError(Exception):
    """The contender does not run on this kind of device."""


class Contender(abc.ABC):
    """It has a method for each workload that it enters."""

    version: str

    def __init__(self, device: str) -> None:
        self.kind, _, index = device.partition(":")
        self.index = int(index or 0)

    def require(self, *kinds: str) -> None:
        if self.kind not in kinds:
            raise NotHereError(f"it does not run on {self.kind}")

    @abc.abstractmethod
    def upload(self, array: np.ndarray) -> Any:
        """A copy on the device."""

    @abc.abstractmethod
    def download(self, array: Any) -> np.ndarray: ...

    @abc.abstractmethod
    def record(self) -> Any:
        """An event on the stream that the contender works on."""

    @abc.abstractmethod
    def milliseconds(self, start: Any, end: Any) -> float:
        """Waits for the events."""

    def seconds(self, call: Callable[[], object], calls: int) -> float:
        call()  # keeps the device busy while the first timed call is queued
        start = self.record()
        for _ in range(calls):
            call()
        return self.milliseconds(start, self.record()) / 1000 / calls
