"""What a kernel uses of an AMD GPU."""

from __future__ import annotations

import functools

from polykern.runtime.devices.hip.backend import BACKEND
from polykern.runtime.devices.hip.compiler import Hiprtc
from polykern.runtime.devices.hip.occupancy import occupancy
from polykern.runtime.tools.compiled import Compiled
from polykern.targets.emitted import Emitted
from polykern.targets.gpu.launches import fullest_group
from polykern.transpiler.errors import DeviceError

_FIGURES = (
    ".vgpr_count",
    ".sgpr_count",
    ".group_segment_fixed_size",
    ".vgpr_spill_count",
    ".private_segment_fixed_size",
)
_REGISTER_BYTES = 4


def report(emitted: Emitted, arch: str | None, group_items: int | None) -> Compiled:
    arch = _default_architecture() if arch is None else arch
    compiler = Hiprtc(arch)
    (code,) = compiler.compile([emitted])
    registers, scalars, shared_bytes, spilled, local_bytes = compiler.comgr.figures(code, _FIGURES)
    shared_bytes += emitted.plan.dynamic_shared_bytes
    items = group_items or fullest_group(
        lambda n: occupancy(arch, n, registers, scalars, shared_bytes)
    )
    return Compiled(
        target="hip",
        arch=arch,
        binary=code,
        registers=registers,
        shared_bytes=shared_bytes,
        spill_bytes=spilled * _REGISTER_BYTES,
        local_bytes=local_bytes,
        occupancy=occupancy(arch, items, registers, scalars, shared_bytes),
        _disassemble=functools.partial(compiler.comgr.disassemble, code),
    )


def _default_architecture() -> str:
    try:
        BACKEND.count()
    except DeviceError:
        return "gfx942"
    return BACKEND.architecture(0)
