"""The flags that OpenCL's and SYCL's text is written for, at run time and in exports alike.

Neither kind of fast math assumes that numbers are finite. A CPU gets less of it: there, compilers
estimate `1 / sqrt(x)` in a way that gives NaN for 0 and for infinity.
"""

from __future__ import annotations

OPENCL_ROUNDING = "-cl-fp32-correctly-rounded-divide-sqrt"  # an error on a device without it
SYCL_ROUNDING = ("-foffload-fp32-prec-div", "-foffload-fp32-prec-sqrt")


def opencl_fast_math(on_cpu: bool) -> str:
    return "-cl-mad-enable -cl-no-signed-zeros" if on_cpu else "-cl-unsafe-math-optimizations"


def sycl_flags(fast_math: bool, on_cpu: bool = False) -> list[str]:
    if not fast_math:
        return ["-fp-model=precise", *SYCL_ROUNDING]
    if on_cpu:
        return [
            "-fp-model=precise",
            "-ffp-contract=fast",
            "-fassociative-math",
            "-fno-signed-zeros",
        ]
    return ["-fp-model=fast", "-fno-finite-math-only"]
