"""The contract between polykern and a package that adds a target or a device."""

from polykern.runtime.devices.backends import register_device
from polykern.runtime.devices.contract import (
    Address,
    Backend,
    Bytes,
    Compiler,
    Dimensions,
    Driver,
    Interoperable,
    Program,
    Properties,
)
from polykern.targets.contract import Dialect, Target
from polykern.targets.emitted import Emitted, LaunchPlan, PlannedParameter
from polykern.targets.registry import CONTRACT_VERSION
from polykern.transpiler.errors import DeviceError, InternalError, UnsupportedError

__all__ = [
    "CONTRACT_VERSION",
    "Address",
    "Backend",
    "Bytes",
    "Compiler",
    "DeviceError",
    "Dialect",
    "Dimensions",
    "Driver",
    "Emitted",
    "InternalError",
    "Interoperable",
    "LaunchPlan",
    "PlannedParameter",
    "Program",
    "Properties",
    "Target",
    "UnsupportedError",
    "register_device",
]
