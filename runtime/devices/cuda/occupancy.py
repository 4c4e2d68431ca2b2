"""How much of an NVIDIA GPU's multiprocessor a kernel can keep busy."""

from __future__ import annotations

from typing import NamedTuple

from polykern.runtime.sizes import round_up

_WARP = 32
_PARTITIONS = 4  # of a multiprocessor; a warp's registers lie in one
_PARTITION_REGISTERS = 16 * 1024
_REGISTER_UNIT = 256


class Multiprocessor(NamedTuple):
    """The most that one holds at a time."""

    warps: int
    blocks: int
    shared_kilobytes: int
    reserved_bytes: int = 1024  # of shared memory, for each block
    shared_unit: int = 128


# From arch_traits.h in NVIDIA's CCCL, and cuda_occupancy.h.
MULTIPROCESSORS = {
    "sm_70": Multiprocessor(64, 32, 96, 0, 256),
    "sm_75": Multiprocessor(32, 16, 64, 0, 256),
    "sm_80": Multiprocessor(64, 32, 164),
    "sm_86": Multiprocessor(48, 16, 100),
    "sm_87": Multiprocessor(48, 16, 164),
    "sm_88": Multiprocessor(48, 16, 100),
    "sm_89": Multiprocessor(48, 24, 100),
    "sm_90": Multiprocessor(64, 32, 228),
    "sm_100": Multiprocessor(64, 32, 228),
    "sm_103": Multiprocessor(64, 32, 228),
    "sm_110": Multiprocessor(48, 24, 228),
    "sm_120": Multiprocessor(48, 24, 100),
    "sm_121": Multiprocessor(48, 24, 100),
}


def occupancy(arch: str, group_items: int, registers: int, shared_bytes: int) -> float | None:
    most = MULTIPROCESSORS.get(arch.rstrip("af"))
    if most is None:
        return None
    warps = round_up(group_items, _WARP) // _WARP
    partition_warps = _PARTITION_REGISTERS // round_up((registers or 1) * _WARP, _REGISTER_UNIT)
    blocks = min(most.blocks, most.warps // warps, _PARTITIONS * partition_warps // warps)
    if shared := round_up(shared_bytes + most.reserved_bytes, most.shared_unit):
        blocks = min(blocks, most.shared_kilobytes * 1024 // shared)
    return blocks * warps / most.warps
