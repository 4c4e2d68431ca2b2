"""The flags that CUDA's text is written for, at run time and for nvcc alike.

The defaults are IEEE's: subnormals are kept, and division and roots correctly rounded.
"""

from __future__ import annotations

from polykern.targets.emitted import LaunchPlan


def cuda_flags(plan: LaunchPlan) -> list[str]:
    if plan.fast_math:  # with --use_fast_math, dividing by more than 2**126 would give 0
        return ["--prec-div=false", "--prec-sqrt=false"]
    return [] if plan.fma else ["--fmad=false"]
