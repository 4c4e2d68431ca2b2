"""The flags that OpenCL's text is written for, at run time and in exports alike.

Fast math does not assume that numbers are finite. A CPU gets less of it: there, compilers estimate
`1 / sqrt(x)` in a way that gives NaN for 0 and for infinity.
"""

from __future__ import annotations

OPENCL_ROUNDING = "-cl-fp32-correctly-rounded-divide-sqrt"  # an error on a device without it


def opencl_fast_math(on_cpu: bool) -> str:
    return "-cl-mad-enable -cl-no-signed-zeros" if on_cpu else "-cl-unsafe-math-optimizations"
