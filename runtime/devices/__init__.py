"""The devices that kernels run on.

A `Device` (`registry.py`) is the user's handle. Behind it is a `Context`, with the queues and the
pool of memory that polykern keeps, and behind that a driver, which meets `contract.py` and has a
folder of its own here. A driver knows nothing of kernels' calls or of other devices.
"""

from polykern.runtime.devices.registry import (
    CPU,
    SIM,
    Device,
    device,
    devices,
    opened,
    statuses,
    synchronize,
)

__all__ = ["CPU", "SIM", "Device", "device", "devices", "opened", "statuses", "synchronize"]
