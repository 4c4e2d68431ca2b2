"""What each instruction means, by NVIDIA's PTX ISA. A new family is one more module here."""

from tests.emulators.ptx.instructions import (
    comparisons,
    control,
    conversions,
    floats,
    integers,
    memory,
    warps,
)

__all__ = ["comparisons", "control", "conversions", "floats", "integers", "memory", "warps"]
