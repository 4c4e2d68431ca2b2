"""The devices that the array library is tested on, and hypothesis's settings."""

import pytest
from hypothesis import HealthCheck, settings

GPU_FORMS = ("sim:8", "sim")

# A first example compiles, so none has a deadline.
settings.register_profile(
    "arrays",
    deadline=None,
    derandomize=True,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
examples = settings.get_profile("arrays")  # `@examples`, or `@settings(examples, max_examples=9)`


# For a test of the sizes around a subgroup, which always takes both widths.
every_width = pytest.mark.parametrize("device", ["cpu", *GPU_FORMS], scope="session")


@pytest.fixture(
    params=["cpu", "sim", pytest.param("sim:8", marks=pytest.mark.slow)], scope="session"
)
def device(request):
    """The serial form and the GPU form; with `--slow`, that at a second subgroup width."""
    return request.param


@pytest.fixture(params=GPU_FORMS, scope="session")
def gpu_form(request):
    return request.param
