"""The flags that CUDA's and HIP's text is written for, at run time and for nvcc and hipcc alike.

Both vendors' defaults are IEEE's: subnormals are kept, and division and roots correctly rounded.
"""

from __future__ import annotations

from polykern.targets.emitted import LaunchPlan


def cuda_flags(plan: LaunchPlan) -> list[str]:
    if plan.fast_math:
        return ["--use_fast_math", "--ftz=false"]  # the first alone flushes subnormals
    return [] if plan.fma else ["--fmad=false"]


def hip_flags(plan: LaunchPlan) -> list[str]:
    """`fma=False` is a pragma in the text."""
    # The first alone makes every test for an infinity or a NaN false.
    return ["-ffast-math", "-fno-finite-math-only"] if plan.fast_math else []
