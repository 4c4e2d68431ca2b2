"""How a driver differs in kind from a GPU's, where `Properties` say only how large its device is.

The runtime never asks which device it has. It asks for the trait that it cares about, and a driver
that declares none, as every plug-in, is taken for a GPU's. All have the same methods.
"""

from __future__ import annotations

from typing import NamedTuple


class Traits(NamedTuple):
    # A buffer is a NumPy array, and kernels use the caller's arrays in place.
    host_memory: bool = False
    # It has no grid and no queue. A launch gives `groups` for each axis of the range, the fastest
    # first, and has finished when it returns. Its launcher follows the warm path's routes.
    has_launcher: bool = False
    # It runs and checks the IR, so its times mean nothing.
    interprets: bool = False
    # One thread runs a whole group, so algorithms take long serial runs in place of tiles.
    serial: bool = False
    # Dropped buffers are used again. If not, each comes new from the driver, and holds zeros.
    pooled: bool = True
    survives_fork: bool = False
