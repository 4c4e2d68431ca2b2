"""Queuing the copies that a driver makes itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from polykern.runtime.devices.queues import Access, Queue
from polykern.runtime.memory.storage import View

if TYPE_CHECKING:
    from polykern.runtime.devices.contract import Address, Bytes


def upload(queue: Queue, target: View, source: Bytes, host: Sequence[Access] = ()) -> None:
    with queue.submitting([target._access(written=True), *host], source) as stream:
        queue.context.driver.upload(address(target), source, stream)


def download(queue: Queue, target: Bytes, source: View, host: Sequence[Access] = ()) -> None:
    read = source._access(written=False)
    if not host:  # a driver may block until earlier work has finished, so wait without the lock
        with queue.submitting([read]):
            pass
        queue.drain()
    with queue.submitting([read, *host], target) as stream:
        queue.context.driver.download(target, address(source), stream)


def copy(queue: Queue, target: View, source: View) -> None:
    with queue.submitting([target._access(written=True), source._access(written=False)]) as stream:
        size = target.size * target.itemsize
        queue.context.driver.copy(address(target), address(source), size, stream)


def copy_strided(queue: Queue, target: View, source: View) -> None:
    driver: Any = queue.context.driver
    shape, strides = (*target.shape, target.itemsize), [(*v.strides, 1) for v in (target, source)]
    with queue.submitting([target._access(written=True), source._access(written=False)]) as stream:
        driver.copy_strided(address(target), address(source), shape, strides, stream)


def clear(queue: Queue, target: View) -> None:
    driver: Any = queue.context.driver
    if size := target.size * target.itemsize:
        with queue.submitting([target._access(written=True)]) as stream:
            driver.clear(address(target), size, stream)


def address(view: View) -> Address:
    from polykern.runtime.devices.contract import (
        Address,  # `import polykern` does without the contract
    )

    return Address(view._memory.buffer, view._window.offset)
