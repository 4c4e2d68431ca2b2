"""What a kernel uses of an NVIDIA GPU."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from polykern.runtime.compiled import Compiled
from polykern.runtime.sizes import round_up
from polykern.runtime.vendors.cuda import BACKEND
from polykern.runtime.vendors.cuda_compiler import Nvrtc, toolkit
from polykern.targets.emitted import Emitted
from polykern.transpiler.errors import DeviceError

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


def report(emitted: Emitted, arch: str | None, group_items: int) -> Compiled:
    arch = _default_architecture() if arch is None else arch
    cubin, ptx, log = Nvrtc(arch).build(
        emitted.text, emitted.plan.fast_math, ["--ptxas-options=--verbose"]
    )
    registers = _total(r"Used (\d+) registers", log)
    shared_bytes = _total(r"(\d+) bytes smem", log) + emitted.plan.dynamic_shared_bytes
    return Compiled(
        target="cuda",
        arch=arch,
        binary=cubin,
        ptx=ptx,
        registers=registers,
        shared_bytes=shared_bytes,
        spill_bytes=_total(r"(\d+) bytes spill stores", log),
        occupancy=occupancy(arch, group_items, registers, shared_bytes),
        _disassemble=functools.partial(_disassemble, cubin),
    )


def occupancy(arch: str, group_items: int, registers: int, shared_bytes: int) -> float | None:
    most = MULTIPROCESSORS.get(arch.rstrip("af"))
    if most is None:
        return None
    warps = round_up(group_items, _WARP) // _WARP
    partition_warps = _PARTITION_REGISTERS // round_up(registers * _WARP, _REGISTER_UNIT)
    blocks = min(most.blocks, most.warps // warps, _PARTITIONS * partition_warps // warps)
    if shared := round_up(shared_bytes + most.reserved_bytes, most.shared_unit):
        blocks = min(blocks, most.shared_kilobytes * 1024 // shared)
    return blocks * warps / most.warps


def _default_architecture() -> str:
    try:
        BACKEND.count()
    except DeviceError:
        return "sm_90"
    return BACKEND.architecture(0)


def _total(pattern: str, log: str) -> int:
    """ptxas reports on the kernel, and on each function that it has not inlined."""
    return sum(map(int, re.findall(pattern, log)))


def _disassemble(cubin: bytes) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        command = [_find_nvdisasm(), "--print-code", file.name]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise DeviceError(f"{command[0]} cannot read this cubin: {done.stderr}")
    return done.stdout


def _find_nvdisasm() -> str:
    wheels = [str(path) for root in sys.path if root for path in Path(root).glob("nvidia/*/bin")]
    folders = [*wheels, f"{toolkit()}/bin", *os.get_exec_path()]
    if program := shutil.which("nvdisasm", path=os.pathsep.join(folders)):
        return program
    raise DeviceError("showing SASS needs nvdisasm: run `pip install nvidia-cuda-nvdisasm`")
