"""The flags that OpenCL's text is written for, at run time and in exports alike.

Fast math leaves out `-cl-unsafe-math-optimizations`, which loses infinities and NaN: with it,
NVIDIA takes `x * 0` for 0, and a CPU's `1 / sqrt(x)` is NaN for 0 and for infinity.
"""

from __future__ import annotations

OPENCL_ROUNDING = "-cl-fp32-correctly-rounded-divide-sqrt"  # an error on a device without it
OPENCL_FAST_MATH = "-cl-mad-enable -cl-no-signed-zeros"
