"""The flags that HIP's text is written for, at run time and for hipcc alike.

The defaults are IEEE's: subnormals are kept, and division and roots correctly rounded.
"""

from __future__ import annotations

from polykern.targets.emitted import LaunchPlan


def hip_flags(plan: LaunchPlan) -> list[str]:
    """`fma=False` is a pragma in the text."""
    # The first alone makes every test for an infinity or a NaN false.
    return ["-ffast-math", "-fno-finite-math-only"] if plan.fast_math else []
