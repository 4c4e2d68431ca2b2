"""IR to text. Private. Each target is a module with `emit(kernel) -> Emitted`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polykern.targets.emitted import Emitted
    from polykern.transpiler import ir

EXTENSIONS = {
    "cuda": ".cu",
    "hip": ".hip",
    "sycl": ".cpp",
    "metal": ".metal",
    "opencl": ".cl",
    "cpu": ".c",
    "python": ".py",  # the normalised form, for reading only
}


def emit(kernel: ir.Kernel, target: str) -> Emitted:
    emitted: Emitted = importlib.import_module(f"{__name__}.{target}").emit(kernel)
    return emitted
