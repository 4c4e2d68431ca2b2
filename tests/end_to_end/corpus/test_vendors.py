"""Each vendor's compiler takes the whole corpus without a warning."""

import pytest

from tests.end_to_end.corpus.sources import source, sources
from tests.support.vendors import CHECKS, EVERY_CHECK, complaints

# NVRTC's warnings already fail the conformance suite on `cuda-ptx`. This adds an older GPU.
SLOW = {"nvrtc": [pytest.mark.slow]}


@pytest.mark.parametrize(
    "check", [p._replace(marks=[*p.marks, *SLOW.get(p.values[0], ())]) for p in EVERY_CHECK]
)
def test_compiles_cleanly(check):
    logs = complaints(check, sources(CHECKS[check].target))
    if logs:
        pytest.fail("\n".join(f"--- {name}\n{log}" for name, log in logs.items()), pytrace=False)


@pytest.mark.needs("icpx")
def test_sycl_names_compile_outside_a_namespace():
    """A batch's namespaces would hide a clash with a name of the C library."""
    assert complaints("icpx", {"alone": source("reserved_words", "sycl")}) == {}
