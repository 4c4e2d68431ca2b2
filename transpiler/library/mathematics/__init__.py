"""C's mathematical functions for `float32` and `float64`, in a form that vectorises.

Each is short straight-line code, for a target whose own library takes one number at a time. Rare
operands take a branch, and there `np.sin` and the like still mean the C library's functions.

Two rules keep the results the same wherever the code is inlined:

- Each fused multiply-add is spelled out, and no other product meets a sum. So a compiler has
  nothing to contract.
- Fast math regroups chains of sums, but does not look into an `fma` or a bitcast. So a difference
  that cancels has one of those on each side of it, and is never a term of another sum.

They go through the front end, but not the passes. So they index nothing at run time, shift with
`plain_shl` and `plain_shr`, and compute nothing at run time in Python's ints.
"""

import importlib
from types import FunctionType

_MODULES = {
    "exponentials": "exp exp2 expm1 sinh cosh tanh",
    "logarithms": "log log2 log10 log1p asinh acosh atanh",
    "powers": "pow cbrt hypot",
    "trigonometry": "sin cos tan asin acos atan atan2",
    "special": "erf erfc",
    "gamma": "lgamma tgamma",
    "exact": "fmin fmax fmod remainder ldexp nextafter",
}
# Constant powers that need no logarithm.
QUICK_POWERS = {
    2: "pow_2",
    0.5: "pow_1_over_2",
    1.5: "pow_3_over_2",
    -0.5: "pow_minus_1_over_2",
    -1.5: "pow_minus_3_over_2",
}
HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
HOMES |= dict.fromkeys(QUICK_POWERS.values(), "powers")


def function(name: str, bits: int) -> tuple[FunctionType, object]:
    """With its first argument. A kernel imports only the modules that it needs."""
    from polykern.transpiler.library.mathematics.formats import FORMATS

    return getattr(importlib.import_module(f"{__name__}.{HOMES[name]}"), name), FORMATS[bits]
