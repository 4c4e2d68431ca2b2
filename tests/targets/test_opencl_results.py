"""The emitted OpenCL of the corpus, launched from its plan, gives NumPy's results."""

import pytest

from polykern.conformance._kernels import CASES


@pytest.mark.needs("opencl")
@pytest.mark.usefixtures("on_opencl")
@pytest.mark.parametrize("name", CASES)
def test_corpus(name):
    CASES[name].check()
