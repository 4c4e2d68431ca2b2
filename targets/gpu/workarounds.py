"""Ways round the miscompilations of OpenCL's runtimes for CPUs, for launches and exports alike.

Intel's runtime also serves SYCL. Nothing here moves a line, so a compiler's log fits the text.
"""

from __future__ import annotations

import itertools
import re

from polykern.targets.emitted import Features, LaunchPlan

# Intel's runtime turns the tests of an id that open a kernel into the bounds of its loop over
# work-items, and gets some wrong: under `if (n - i <= 4)`, no work-item runs. It leaves alone
# whatever follows a side effect.
INTEL_OPENING = " volatile int __polykern_opening = 0;"

# Its vectoriser gets about one random kernel in a thousand wrong. It passes over a kernel that
# claims to be written in vectors already, and then emulates that kernel's subgroups.
INTEL_ATTRIBUTE = "__attribute__((vec_type_hint(float4))) "
VECTORISER_SETTING = "CL_CONFIG_USE_VECTORIZER"
VECTORISER_ON = ("True", "true", "1")

# Even then it vectorises loops within a work-item, and in `a[k % 2] += x[k]` it loses updates. It
# leaves alone a loop with a side effect. A pragma would do for OpenCL, but SPIR-V drops it.
INTEL_ROUND = " volatile int __polykern_round = 0;"
_LOOP_HEAD = re.compile(r"^ +(for \([^;{}]*;[^;{}]*;|while \()[^;{}]*\) \{", re.MULTILINE)

# Vectorised or not, it can hang or go wrong where a group's subgroups take different ways to a
# shuffle. Such a kernel gets polykern's own subgroups.
INTEL_FEATURES = Features(diverging_subgroups=False)

# PoCL's usual way of cutting a kernel at its barriers can give wrong results, or hang.
# From version 7, a loop with barriers and two exits makes it choose its other way, which is sound.
POCL_CHOOSES_FROM = 7
_POCL_OPENING = (
    " for (volatile int __polykern_never = 0; __polykern_never;) {"
    " barrier(CLK_LOCAL_MEM_FENCE); if (__polykern_never) break; barrier(CLK_LOCAL_MEM_FENCE); }"
)

# A kernel, up to the brace that opens it, as the targets write it. No comment can match.
OPENCL_HEAD = re.compile(r"^__kernel void (?s:.*?)^\{", re.MULTILINE)
SYCL_HEAD = re.compile(r"^[^/\n]*\[=\]\(sycl::nd_item<[^{]*\{", re.MULTILINE)


def around_loops(text: str) -> list[str]:
    """The text, cut after the brace that opens each loop."""
    cuts = [head.end() for head in _LOOP_HEAD.finditer(text)]
    return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]


def with_scalar_loops(text: str) -> str:
    return INTEL_ROUND.join(around_loops(text))


def with_sycl_opening(text: str) -> str:
    return SYCL_HEAD.sub(lambda head: head[0] + INTEL_OPENING, text)


def pocl_opening(text: str) -> str:
    """For PoCL 7 and later."""
    return _POCL_OPENING if re.search(r"\bbarrier\(|\b(work|sub)_group_\w+\(", text) else ""


def pocl_options(plan: LaunchPlan) -> str:
    """For earlier versions, which go wrong once clang has optimised a tangled kernel."""
    return "-cl-opt-disable" if plan.tangled else ""


def around_head(text: str) -> tuple[str, str, str]:
    """OpenCL C, cut where an attribute goes and where an opening statement goes."""
    head = OPENCL_HEAD.search(text)
    assert head
    return text[: head.start()], head[0], text[head.end() :]
