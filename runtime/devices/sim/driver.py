"""The driver of `sim`: its programs interpret the IR, and its buffers know what is written."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from polykern.runtime.devices.contract import Address, Bytes, Properties
from polykern.runtime.devices.immediate import ImmediateDriver, span
from polykern.runtime.devices.sim.memory import Storage
from polykern.runtime.devices.sim.program import Program
from polykern.runtime.devices.traits import Traits
from polykern.runtime.launch.geometry import MAX_ITEMS
from polykern.runtime.memory.storage import on_host
from polykern.runtime.memory.windows import Axes, Window
from polykern.targets.emitted import Emitted, LaunchPlan
from polykern.transpiler import limits
from polykern.transpiler.ir.types import Scalar


class Compiler:
    """A binary is the IR itself, which has the user's classes in it, and so cannot be kept."""

    identity = None

    def compile(self, sources: Sequence[Emitted]) -> list[Any]:
        return [source._kernel for source in sources]


class SimDriver(ImmediateDriver):
    target = "sim"
    compiler = Compiler()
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

    def load(self, binary: Any, plan: LaunchPlan) -> Program:
        return Program(binary, self.properties.subgroup_size)

    def allocate(self, size: int) -> Storage:
        return Storage(size)

    def bytes_of(self, buffer: Storage) -> Bytes:
        return buffer.bytes

    def upload(self, target: Address, source: Bytes, stream: None) -> None:
        super().upload(target, source, stream)
        target.buffer.written[span(target, len(source))] = True

    def copy(self, target: Address, source: Address, size: int, stream: None) -> None:
        super().copy(target, source, size, stream)
        target.buffer.written[span(target, size)] = source.buffer.written[span(source, size)]

    def clear(self, target: Address, size: int, stream: None) -> None:
        target.buffer.bytes[span(target, size)] = 0
        target.buffer.written[span(target, size)] = True

    def copy_strided(
        self, target: Address, source: Address, shape: Axes, strides: Sequence[Axes], stream: None
    ) -> None:
        """Unlike a kernel, a copy may move what is uninitialised, which stays so."""
        for layer in ("bytes", "written"):
            to, of = (
                on_host(getattr(buffer, layer), np.dtype(np.uint8), Window(offset, shape, steps))
                for (buffer, offset), steps in zip((target, source), strides, strict=True)
            )
            to[...] = of
