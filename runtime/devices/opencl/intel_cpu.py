"""The user's settings for the vectoriser of Intel's CPU runtime, which serves OpenCL and SYCL."""

import os

from polykern.targets.gpu.workarounds import VECTORISER_ON, VECTORISER_SETTING


def may_vectorise() -> bool:
    return os.environ.get(VECTORISER_SETTING) in VECTORISER_ON


def fixes_width() -> bool:
    """If so, the runtime refuses a kernel that requires a width for its subgroups."""
    turned_off = VECTORISER_SETTING in os.environ and not may_vectorise()
    return turned_off or os.environ.get("CL_CONFIG_CPU_VECTORIZER_MODE", "0") != "0"
