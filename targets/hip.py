"""HIP for hipcc and hiprtc: CUDA, but for these differences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from polykern.targets.cuda import CUDA, CudaWriter
from polykern.targets.dialect import Form, Precedence
from polykern.targets.emitted import Adaptations, Emitted
from polykern.transpiler import ir, limits

HIP = replace(
    CUDA,
    templates=(*CUDA.templates, "hip.jinja"),
    forms={
        **CUDA.forms,
        # These are unsigned here.
        "popcount.uint32": Form("(int)__popc({0})", Precedence.UNARY),
        "popcount.uint64": Form("(int)__popcll({0})", Precedence.UNARY),
    },
)


class HipWriter(CudaWriter):
    title = "HIP"
    language = HIP
    shared_limit = 64 * 1024
    static_shared_limit = math.inf
    deepest_block = limits.GROUP_ITEMS

    def build_notes(self) -> Sequence[str]:
        return ["Compile with -ffast-math."] if self.kernel.fast_math else []

    def includes(self) -> Sequence[str]:
        return ["#ifndef __HIPCC_RTC__", "#include <hip/hip_runtime.h>", "#endif"]


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return HipWriter(kernel, adaptations).emit()
