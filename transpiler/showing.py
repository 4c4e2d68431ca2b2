"""The text that `print` gives for a typed number."""

from __future__ import annotations

from typing import Any

import numpy as np


def shown(
    number: np.generic, specification: str | None = None, *, complex_part: bool = False
) -> str:
    """A float has the fewest digits that tell it from its neighbours, laid out as Python does."""
    value: Any = number.item()
    if number.itemsize == 1 and isinstance(value, float):  # 448 would be 450
        number = np.float32(value)
    if specification:
        return format(value, specification)
    if isinstance(value, complex):
        real, imag = (float(shown(part)) for part in np.array([number]).view(number.real.dtype))
        return str(complex(real, imag))
    if not isinstance(value, float):
        return str(value)
    rounded = (float(f"{value:.{digits}e}") for digits in range(17))
    with np.errstate(over="ignore"):
        text = str(next((r for r in rounded if number.dtype.type(r) == number), value))
    return text.removesuffix(".0") if complex_part else text
