"""Operations that C lacks, written once in the kernel language.

Those on real numbers are also plain Python, which is how their constant operands are folded. The
operands of each share one type, unless it says otherwise.
"""

from collections.abc import Callable
from typing import Any

from polykern.transpiler.library.prelude import floats, special
from polykern.transpiler.library.prelude.integers import (
    floor_div,
    floor_mod,
    next_in_range,
    shift_left,
    shift_right,
    wrapping_add,
    wrapping_mul,
    wrapping_sub,
)

# A pass asks for the functions by their operations' names.
__all__ = [
    "STAND_INS",
    "floor_div",
    "floor_mod",
    "next_in_range",
    "shift_left",
    "shift_right",
    "wrapping_add",
    "wrapping_mul",
    "wrapping_sub",
]

# For the operations on `float32` that a target's profile may call `emulated`.
STAND_INS: dict[str, Callable[..., Any]] = {
    **{name: getattr(special, name) for name in ["cbrt", "erf", "erfc", "expm1", "hypot"]},
    **{name: getattr(special, name) for name in ["lgamma", "log1p", "remainder", "tgamma"]},
    "nextafter": floats.next_after,
}
