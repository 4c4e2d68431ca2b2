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

from polykern.runtime.devices.cuda.backend import BACKEND
from polykern.runtime.devices.cuda.compiler import Nvrtc, toolkit
from polykern.runtime.devices.cuda.occupancy import occupancy
from polykern.runtime.installation import compiler_environment
from polykern.runtime.tools.compiled import Compiled
from polykern.targets.emitted import Emitted
from polykern.targets.gpu.launches import fullest_group
from polykern.transpiler.errors import DeviceError


def report(emitted: Emitted, arch: str | None, group_items: int | None) -> Compiled:
    arch = _default_architecture() if arch is None else arch
    cubin, ptx, log = Nvrtc(arch).build_kernel(emitted, ["--ptxas-options=--verbose"])
    registers = _total(r"Used (\d+) registers", log)
    shared_bytes = _total(r"(\d+) bytes smem", log) + emitted.plan.dynamic_shared_bytes
    items = group_items or fullest_group(lambda n: occupancy(arch, n, registers, shared_bytes))
    return Compiled(
        target="cuda",
        arch=arch,
        binary=cubin,
        ptx=ptx,
        registers=registers,
        shared_bytes=shared_bytes,
        spill_bytes=_total(r"(\d+) bytes spill stores", log),
        local_bytes=_total(r"(\d+) bytes stack frame", log),
        occupancy=occupancy(arch, items, registers, shared_bytes),
        _disassemble=functools.partial(_disassemble, cubin),
    )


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
        done = subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=compiler_environment(),
        )
    if done.returncode:
        raise DeviceError(f"{command[0]} cannot read this cubin: {done.stderr}")
    return done.stdout


def _find_nvdisasm() -> str:
    wheels = [str(path) for root in sys.path if root for path in Path(root).glob("nvidia/*/bin")]
    folders = [*wheels, f"{toolkit()}/bin", *os.get_exec_path()]
    if program := shutil.which("nvdisasm", path=os.pathsep.join(folders)):
        return program
    raise DeviceError("showing SASS needs nvdisasm: run `pip install nvidia-cuda-nvdisasm`")
