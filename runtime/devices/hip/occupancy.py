"""How much of an AMD GPU's compute unit a kernel can keep busy."""

from __future__ import annotations

import re
from typing import NamedTuple

from polykern.runtime.sizes import round_up

_SIMDS = 4
_WAVES_BY_SCALARS = {80: 10, 88: 9, 100: 8}  # on a 64-lane SIMD, and 7 with more


class ComputeUnit(NamedTuple):
    """The most that one holds at a time; on RDNA, a pair of them."""

    lanes: int
    waves: int  # on each SIMD, like the registers
    registers: int
    register_unit: int
    barriers: int  # a group of several waves takes one
    shared_kilobytes: int
    shared_unit: int


# As LLVM's AMDGPU target has them.
_COMPUTE_UNITS = {
    r"gfx8..|gfx90[^a]": ComputeUnit(64, 10, 256, 4, 16, 64, 512),
    r"gfx90a|gfx94.": ComputeUnit(64, 8, 512, 8, 16, 64, 512),
    r"gfx950": ComputeUnit(64, 8, 512, 8, 16, 160, 1280),
    r"gfx101.": ComputeUnit(32, 20, 1024, 8, 32, 128, 512),
    r"gfx103.|gfx110[23]|gfx115[023]": ComputeUnit(32, 16, 1024, 16, 32, 128, 1024),
    r"gfx110[01]|gfx1151|gfx120[01]": ComputeUnit(32, 16, 1536, 24, 32, 128, 1024),
}


def occupancy(
    arch: str, group_items: int, registers: int, scalars: int, shared_bytes: int
) -> float | None:
    name = arch.partition(":")[0]
    most = next((u for names, u in _COMPUTE_UNITS.items() if re.fullmatch(names, name)), None)
    if most is None:
        return None
    on_simd = min(most.waves, most.registers // round_up(registers or 1, most.register_unit))
    if most.lanes == 64:
        on_simd = min(on_simd, next((n for s, n in _WAVES_BY_SCALARS.items() if scalars <= s), 7))
    waves = round_up(group_items, most.lanes) // most.lanes
    groups = _SIMDS * on_simd // waves
    if waves > 1:
        groups = min(groups, most.barriers)
    if shared := round_up(shared_bytes, most.shared_unit):
        groups = min(groups, most.shared_kilobytes * 1024 // shared)
    return groups * waves / (_SIMDS * most.waves)
