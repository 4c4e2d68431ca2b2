"""The driver of `sim`: an `InterpretingDriver`, whose work has finished when it is queued."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import numpy as np

from polykern.runtime.devices.contract import Address, Bytes, InterpretingDriver, Properties
from polykern.runtime.devices.immediate import ImmediateStreams
from polykern.runtime.devices.sim.memory import Storage
from polykern.runtime.devices.sim.program import Program
from polykern.runtime.devices.traits import Traits
from polykern.runtime.launch.geometry import MAX_ITEMS
from polykern.runtime.memory.storage import View, on_host
from polykern.transpiler import limits
from polykern.transpiler.ir.types import Scalar

if TYPE_CHECKING:
    from polykern.transpiler.ir import nodes as ir


class SimDriver(ImmediateStreams, InterpretingDriver):
    target = "sim"
    # Memory that was used before would not seem uninitialised.
    _traits = Traits(interprets=True, pooled=False, survives_fork=True)

    def __init__(self, width: int) -> None:
        self.properties = Properties(
            description=f"the checker, with subgroups of {width}",
            max_group_size=limits.GROUP_ITEMS,
            max_group_shape=(limits.GROUP_ITEMS,) * 3,
            max_groups=(MAX_ITEMS,) * 3,
            subgroup_size=width,
            shared_bytes=limits.SHARED_BYTES,
            argument_bytes=sys.maxsize,
            dtypes=frozenset(scalar.value for scalar in Scalar),
            is_gpu=False,
        )

    def interpret(self, kernel: ir.Kernel) -> Program:
        return Program(kernel, self.properties.subgroup_size)

    def allocate(self, size: int) -> Storage:
        return Storage(size)

    def allocate_pinned(self, size: int) -> Bytes:
        return np.zeros(size, np.uint8)

    def upload(self, target: Address, source: Bytes, stream: None) -> None:
        storage, start = target
        storage.bytes[start : start + len(source)] = source
        storage.written[start : start + len(source)] = True

    def download(self, target: Bytes, source: Address, stream: None) -> None:
        storage, start = source
        target[:] = storage.bytes[start : start + len(target)]

    def copy(self, target: Address, source: Address, size: int, stream: None) -> None:
        to, of = (slice(address.offset, address.offset + size) for address in (target, source))
        target.buffer.bytes[to] = source.buffer.bytes[of]
        target.buffer.written[to] = source.buffer.written[of]

    def copy_strided(self, target: View, source: View) -> None:
        """Unlike a kernel, a copy may move what is uninitialised, which stays so."""
        element = np.dtype((np.void, target.itemsize))
        for layer in ("bytes", "written"):
            to, of = (
                on_host(getattr(view._memory.buffer, layer), element, view._window)
                for view in (target, source)
            )
            to[...] = of

    def clear(self, view: View) -> None:
        view._memory.buffer.written[:] = True  # new storage is zero
