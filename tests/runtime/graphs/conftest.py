import pytest

import tests.emulators  # noqa: F401 (registers the devices)

EMULATED = [
    pytest.param(name, marks=pytest.mark.needs("clang")) for name in ("cuda-emu", "metal-emu")
]


@pytest.fixture(params=["cpu", "sim", *EMULATED])
def device(request):
    return request.param
