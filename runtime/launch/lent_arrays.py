"""PyTorch's and CuPy's arrays in a warm launch on a GPU. Each is only an address there.

The launch runs on their library's current stream. That library reuses memory in the order of its
streams, so nothing about the array is noted or kept, just as for the library's own kernels.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from polykern.runtime.devices.contract import Address
from polykern.runtime.devices.queues import Queue, Usage
from polykern.runtime.launch.rechecks import Registers
from polykern.runtime.launch.routes import NoFastPath
from polykern.runtime.launch.scalars import data_of
from polykern.runtime.memory.interop import lenders
from polykern.runtime.memory.storage import View
from polykern.targets.emitted import joins_arrays
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.launch.preparing import Launch

Span = tuple[int, int, int, bool]  # an array's register and bytes; if it is written


class Lent(NamedTuple):
    """The registers for one such array."""

    array: int
    address: int
    shape: int
    strides: int
    stride_bytes: int  # in their unit; this is no register


class LentArrays:
    def __init__(self, launch: Launch, arrays: Mapping[Reference, tuple[Lent, View]]) -> None:
        self._context = context = launch.device._context
        self._driver: Any = context.driver
        self._disjoint = launch.disjoint
        is_alike = len({array.dtype for array in launch.arrays.values()}) == 1
        if not (launch.disjoint or is_alike):  # then it matters which of them overlap
            raise NoFastPath
        if joins_arrays(self._driver.target) or not context.properties.pointer_offsets:
            raise NoFastPath
        # Each is by the register with the array's address.
        self.places: dict[int, int] = {}  # among the kernel's arguments
        self._facts: dict[int, tuple[int, int, Any]] = {}
        finders: dict[object, Any] = {}  # by their code, so there is one for each library
        for name, (lent, view) in arrays.items():
            usage: Any = view._memory.usage
            find = finders.setdefault(usage.find_stream.__code__, usage.find_stream)
            self._facts[lent.address] = lent.array, data_of(name, view.dtype).alignment, find

    def pass_on(
        self,
        values: Registers,
        lent: list[Span],
        own: list[Span],
        arguments: Registers,
        accesses: list[Any],
        queue: Queue | None,
    ) -> Queue | None:
        """Adds their pointers, and any accesses to order. Gives the queue, or None to decline."""
        spans, asked, home = [], None, None
        for register, start, end, written in lent:
            address, (array, alignment, find_stream) = values[register], self._facts[register]
            if not address or address % alignment:
                return None
            if find_stream is not asked:
                asked, home = find_stream, lenders.adopted(self._context, *find_stream())
                queue = queue or home
            if home is not queue:
                accesses.append((Usage(values[array], home), start, end, written))
            buffer = self._driver.adopt(address + start, end - start, None)
            arguments[self.places[register]] = tuple.__new__(Address, (buffer, -start))
            spans.append((address + start, address + end, written))
        for register, start, end, written in own:
            address = values[register]._memory.address
            spans.append((address + start, address + end, written))
        return queue if _are_disjoint(spans) == self._disjoint else None


def _are_disjoint(spans: list[tuple[int, int, bool]]) -> bool:
    for span in spans:
        start, end, written = span
        for other in spans if written else ():
            if other[0] < end and start < other[1] and other is not span:
                return False
    return True
