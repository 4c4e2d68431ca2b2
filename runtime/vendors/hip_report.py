"""What a kernel uses of an AMD GPU."""

from __future__ import annotations

import functools
import re

from polykern.runtime.compiled import Compiled
from polykern.runtime.vendors.hip import BACKEND
from polykern.runtime.vendors.hip_compiler import Hiprtc
from polykern.targets.emitted import Emitted
from polykern.transpiler.errors import DeviceError

_FIGURES = (".vgpr_count", ".group_segment_fixed_size", ".vgpr_spill_count")
_REGISTER_BYTES = 4
# The most waves on a SIMD, as LLVM has them.
_MOST_WAVES = {
    r"gfx90a|gfx94.|gfx950": 8,
    r"gfx[89]..": 10,
    r"gfx101.": 20,
    r"gfx1(03|1.|20).": 16,
}


def report(emitted: Emitted, arch: str | None, group_items: int) -> Compiled:
    """The occupancy is the compiler's own figure, which `group_items` has no part in."""
    arch = _default_architecture() if arch is None else arch
    compiler = Hiprtc(arch)
    code, log = compiler.build(
        emitted.text, emitted.plan.fast_math, ["-Rpass-analysis=kernel-resource-usage"]
    )
    registers, shared_bytes, spilled = compiler.comgr.figures(code, _FIGURES)
    return Compiled(
        target="hip",
        arch=arch,
        binary=code,
        registers=registers,
        shared_bytes=shared_bytes + emitted.plan.dynamic_shared_bytes,
        spill_bytes=spilled * _REGISTER_BYTES,
        occupancy=_occupancy(arch, log),
        _disassemble=functools.partial(compiler.comgr.disassemble, code),
    )


def _occupancy(arch: str, log: str) -> float | None:
    name = arch.partition(":")[0]
    most = next((n for family, n in _MOST_WAVES.items() if re.fullmatch(family, name)), None)
    waves = re.search(r"remark: +Occupancy \[waves/SIMD\]: (\d+)", log)
    return int(waves[1]) / most if waves and most else None


def _default_architecture() -> str:
    try:
        BACKEND.count()
    except DeviceError:
        return "gfx942"
    return BACKEND.architecture(0)
