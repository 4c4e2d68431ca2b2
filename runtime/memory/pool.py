"""Device memory, which is slow to allocate and to free, and so is used again.

A block returns to the pool as soon as its last array goes, along with its `Usage`. So whatever
uses it next is ordered after the work that is still queued on it, and the host never waits.
"""

from __future__ import annotations

import contextlib
import gc
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from polykern.runtime.devices.queues import Usage
from polykern.runtime.sizes import round_up
from polykern.transpiler.errors import OutOfMemoryError

if TYPE_CHECKING:
    from polykern.runtime.devices.context import Context

GRAIN = 512  # bytes
MIN_SPARE = 256 << 20  # unused bytes that a pool may always keep

_T = TypeVar("_T")


class Block(NamedTuple):
    buffer: Any  # the driver's
    size: int
    usage: Usage


class Pool:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._spare: dict[int, list[Block]] = {}  # by size
        self._growing = threading.RLock()
        # In use or spare. Held here, or the collector could finalise a buffer with its array.
        self._blocks: dict[int, Block] = {}
        self._total = 0  # their bytes
        self._peak = 0  # the most in use at once

    def block_sizes(self, size: int) -> tuple[int, int]:
        """One that many sizes share, and one for when memory is short. Both are whole words."""
        exact = round_up(max(size, 1), GRAIN)
        return round_up(exact, 1 << exact.bit_length() - 4), exact  # larger by at most an eighth

    def take(self, size: int) -> Block:
        driver = self._context.driver
        rounded, exact = self.block_sizes(size)
        for fit in (rounded, exact):
            try:
                return self._reclaim(self._spare[fit].pop())
            except LookupError:
                continue
        with self._growing:
            spare = sum(fit * len(blocks) for fit, blocks in list(self._spare.items()))
            self._peak = max(self._peak, self._total - spare)
            if spare > max(MIN_SPARE, self._peak):
                self.release()
            try:
                block = Block(driver.allocate(rounded), rounded, Usage())
            except MemoryError:
                block = Block(self.last_try(driver.allocate, exact), exact, Usage())
            self._blocks[id(block)] = block
            self._total += block.size
            return block

    def give(self, block: Block) -> None:
        """Takes no lock and calls no driver, as the collector may call it anywhere."""
        if not block.usage.is_captured:
            self._spare.setdefault(block.size, []).append(block)

    def release(self) -> None:
        """Frees the spare blocks, each once the work that uses it has finished."""
        with self._growing:
            for blocks in list(self._spare.values()):
                with contextlib.suppress(IndexError):
                    while True:
                        self._free(blocks.pop())

    def last_try(self, allocate: Callable[[int], _T], size: int) -> _T:
        """Allocates after giving back all that can be."""
        gc.collect()
        self._context.drain()
        self.release()
        try:
            return allocate(size)
        except MemoryError as error:
            raise out_of_memory(self._context.name, size, error) from None

    def _free(self, block: Block) -> None:
        with self._context.lock:
            conflicts = list(self._reclaim(block).usage.conflicts(0, block.size, written=True))
        for queue, _ in conflicts:
            queue.drain()
        del self._blocks[id(block)]
        self._total -= block.size

    def _reclaim(self, block: Block) -> Block:
        """Ends a loan to another library, whose work so far may still use the block."""
        if lender := block.usage.lender:
            with self._context.lock:
                lender.advance()
                block.usage.add(lender, 0, block.size, written=True)
                block.usage.lender = None
        return block


def out_of_memory(device: str, size: int, cause: Exception) -> OutOfMemoryError:
    detail = f" ({cause})" if str(cause) else ""
    return OutOfMemoryError(f"out of memory: {device} cannot allocate {size:,} bytes{detail}")
