"""IR to text. Private. Each target is a module with an `emit` function."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from polykern.targets.emitted import Adaptations, Emitted

if TYPE_CHECKING:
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


_USUAL = Adaptations()


def emit(kernel: ir.Kernel, target: str, adaptations: Adaptations = _USUAL) -> Emitted:
    module = importlib.import_module(f"{__name__}.{target}")
    has_grid = target not in ("cpu", "python")
    emitted: Emitted = module.emit(kernel, adaptations) if has_grid else module.emit(kernel)
    return emitted
