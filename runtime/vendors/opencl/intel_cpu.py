"""A way round a miscompilation in Intel's CPU runtime, which serves both OpenCL and SYCL.

It turns the tests of an id that open a kernel into the bounds of its loop over work-items, and
gets some wrong: under `if (n - i <= 4)`, no work-item runs. It leaves alone whatever follows a
side effect.
"""

import re

_SIDE_EFFECT = " volatile int __polykern_opening = 0;"
# Up to the brace that opens the kernel, as the targets write it. No comment can match.
_OPENING = re.compile(
    r"^__kernel void (?s:.*?)^\{|^[^/\n]*\[=\]\(sycl::nd_item<[^{]*\{", re.MULTILINE
)


def protected(text: str) -> str:
    """The kernel with a side effect at its start, and every line where it was."""
    return _OPENING.sub(lambda opening: opening[0] + _SIDE_EFFECT, text)
