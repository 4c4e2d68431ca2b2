"""The flags that SYCL's text is written for, at run time and in exports alike.

A CPU gets less of fast math, for the reason that `opencl.flags` gives.
"""

from __future__ import annotations

SYCL_ROUNDING = ("-foffload-fp32-prec-div", "-foffload-fp32-prec-sqrt")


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
