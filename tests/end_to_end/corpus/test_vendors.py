"""Each vendor's compiler takes the whole corpus without a warning."""

import pytest

from tests.end_to_end.corpus.sources import source
from tests.support import covering
from tests.support.vendors import CHECKS, complaints

# NVRTC's warnings already fail the conformance suite on `cuda-ptx`. This adds an older GPU.
SLOW = {"nvrtc"}
# Between them, these see the whole corpus for each other target. The rest see its cover.
WHOLE = {"hiprtc-rdna", "icpx", "metal", "opencl", "gcc"}


def runs():
    for name, check in CHECKS.items():
        needs, slow = pytest.mark.needs(check.toolchain), pytest.mark.slow
        if name in WHOLE | SLOW:
            yield pytest.param(name, covering.accepted, marks=[needs, *[slow] * (name in SLOW)])
        else:
            yield pytest.param(name, covering.cover, marks=needs)
            yield pytest.param(name, covering.rest, marks=[needs, slow])


@pytest.mark.parametrize(("check", "part"), list(runs()))
def test_compiles_cleanly(check, part):
    target = CHECKS[check].target
    logs = complaints(check, {name: source(name, target) for name in part(target)})
    if logs:
        pytest.fail("\n".join(f"--- {name}\n{log}" for name, log in logs.items()), pytrace=False)


@pytest.mark.needs("icpx")
def test_sycl_names_compile_outside_a_namespace():
    """A batch's namespaces would hide a clash with a name of the C library."""
    assert complaints("icpx", {"alone": source("reserved_words", "sycl")}) == {}
