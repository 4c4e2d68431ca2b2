"""The flags that CUDA's text is written for, at run time and for nvcc alike.

The defaults are IEEE's: subnormals are kept, and division and roots correctly rounded.
"""

from __future__ import annotations

from polykern.targets.emitted import LaunchPlan


def cuda_flags(plan: LaunchPlan) -> list[str]:
    if plan.fast_math:
        return ["--use_fast_math", "--ftz=false"]  # the first alone flushes subnormals
    return [] if plan.fma else ["--fmad=false"]
