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


@pytest.fixture(params=("cpu", *GPU_FORMS), scope="session")
def device(request):
    """The serial form, and the GPU form at two subgroup widths."""
    return request.param


@pytest.fixture(params=GPU_FORMS, scope="session")
def gpu_form(request):
    return request.param
