"""What a SYCL or OpenCL kernel uses of an Intel GPU."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from polykern.runtime.compile.rejection import rejected
from polykern.runtime.devices.intel.ocloc import Ocloc, Rejected
from polykern.runtime.devices.opencl.features import INTEL_WIDTH, LANGUAGE
from polykern.runtime.devices.sycl import compiler as sycl
from polykern.runtime.devices.sycl.icpx import Icpx
from polykern.runtime.tools.compiled import Compiled
from polykern.targets import extension, lacking
from polykern.targets.emitted import Adaptations, Emitted, Features
from polykern.targets.opencl.flags import OPENCL_FAST_MATH, OPENCL_ROUNDING
from polykern.transpiler.ir import nodes as ir

_EXTENSIONS = ("cl_khr_fp64", "cl_khr_fp16", "cl_khr_int64_extended_atomics")
_TO_SPIRV = (
    *("-fsycl-device-only", "-fsycl-device-obj=spirv"),
    # That pass loads a part of an id's vector through a cast, at which ocloc 22.43 crashes.
    *("-mllvm", "-disable-vector-combine"),
)


class Usage(NamedTuple):
    """Of one kernel in a binary."""

    name: str
    simd_width: int
    registers: int
    shared_bytes: int
    spill_bytes: int
    local_bytes: int


def has_float64(arch: str) -> bool:
    return _extensions(Ocloc(arch).program, arch)[0]


def adaptations(kernel: ir.Kernel, arch: str) -> Adaptations:
    """As a launch on that GPU would have them. Refuses a kernel that needs what it lacks."""
    has_doubles, has_halves, has_wide_atomics = _extensions(Ocloc(arch).program, arch)
    if not has_doubles:
        lacking.refuse(kernel, arch, {"float64"})
    if not has_wide_atomics:
        lacking.refuse(kernel, arch, {"64-bit atomics"})
    features = Features(
        subgroup_size=INTEL_WIDTH, half_arithmetic=has_halves, wide_atomics=has_wide_atomics
    )
    return Adaptations(features=features)


def report(emitted: Emitted, target: str, arch: str) -> Compiled:
    ocloc = Ocloc(arch)
    binary, (usage,) = build(ocloc, emitted, target)
    return Compiled(
        target=target,
        arch=arch,
        binary=binary,
        simd_width=usage.simd_width,
        registers=usage.registers,
        # A SYCL launch asks for its own, and the compiler may add some for a group's operations.
        shared_bytes=usage.shared_bytes + emitted.plan.shared_bytes * (target == "sycl"),
        spill_bytes=usage.spill_bytes,
        local_bytes=usage.local_bytes,
        _disassemble=functools.partial(ocloc.disassemble, binary, usage.name),
    )


def build(ocloc: Ocloc, emitted: Emitted, target: str) -> tuple[bytes, list[Usage]]:
    plan = emitted.plan
    source: str | bytes = emitted.text
    options = [OPENCL_FAST_MATH if plan.fast_math else OPENCL_ROUNDING]
    if target == "sycl":
        source = Icpx.find().build(
            emitted.text, [*sycl.options(plan.fast_math), *_TO_SPIRV], plan.entry
        )
    else:
        options.append("-cl-std=CL{}.{}".format(*(3, 0) if plan.newest_language else LANGUAGE))
    try:
        binary, log = ocloc.build(source, " ".join(options))
    except Rejected as error:
        raise rejected("ocloc", f"source{extension(target)}", emitted.text, str(error)) from None
    return binary, list(_usages(binary, log, ocloc.architecture))


@functools.cache
def _extensions(program: str, arch: str) -> list[bool]:
    """The compiler tells which it has by the kernels that it keeps."""
    ocloc = Ocloc(arch)
    ocloc.check()
    probes = (f"#ifdef {name}\nkernel void has_{name}(void) {{}}\n#endif\n" for name in _EXTENSIONS)
    try:
        binary, log = ocloc.build("".join(probes) + "kernel void always(void) {}\n", "")
    except Rejected as error:
        raise ocloc.broken(error) from None
    kept = {usage.name for usage in _usages(binary, log, arch)}
    return [f"has_{name}" in kept for name in _EXTENSIONS]


def _usages(binary: bytes, log: str, arch: str) -> Iterator[Usage]:
    """From the section `.ze_info`, which is YAML. It counts memory for a hardware thread."""
    kernels = re.search(rb"\nkernels:\n(( .*\n)+)", binary)
    assert kernels
    for entry in re.split(r"(?m)^  - name: +", kernels[1].decode())[1:]:
        name = entry.partition("\n")[0].strip("'")
        if name == "Intel_Symbol_Table_Void_Program":  # the compiler's own
            continue
        width = _number("simd_size", entry)
        buffers = entry.partition("per_thread_memory_buffers:")[2].split("- type:")[1:]
        local_bytes = sum(
            _number("size", buffer) / (1 if re.search("is_simt_thread: +true", buffer) else width)
            for buffer in buffers
        )
        spilled = _number("spill_size", entry) or _logged_spill(name, log, arch)
        yield Usage(
            name,
            width,
            _number("grf_count", entry),
            _number("slm_size", entry),
            math.ceil(spilled / width),
            math.ceil(local_bytes),
        )


def _number(key: str, text: str) -> int:
    """A key is left out where it is 0."""
    found = re.search(rf"\b{key}: +(\d+)", text)
    return int(found[1]) if found else 0


def _logged_spill(name: str, log: str, arch: str) -> int:
    """Older versions only warn, and count registers. Of their GPUs, one has wider ones."""
    found = re.search(rf"kernel {re.escape(name)} .* spilled around (\d+)", log)
    return int(found[1]) * (64 if arch.startswith("pvc") else 32) if found else 0
