import pytest

from polykern.runtime import devices
from tests.targets import opencl


@pytest.fixture
def on_opencl(monkeypatch):
    """Sends every launch through the emitted OpenCL."""
    monkeypatch.setattr(devices, "driver_for", lambda device: opencl.DRIVER)
