"""Whether a device can run a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from polykern.runtime.devices import Device
from polykern.runtime.launch.geometry import Axes, show
from polykern.targets.emitted import LaunchPlan
from polykern.transpiler import conditions, shared_arrays
from polykern.transpiler.conditions import Condition, Given
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.ir.types import Scalar

if TYPE_CHECKING:
    from polykern.transpiler.ir import nodes as ir

POINTER_BYTES = 8


def check_kernel(kernel: ir.Kernel, device: Device) -> None:
    """Before emitting, since a target refuses some of this without knowing the device."""
    from polykern.targets import lacking
    from polykern.targets.plan import total_shared_bytes

    _check_group(kernel.group_size, device)
    check_shared(total_shared_bytes(kernel), device)
    dtypes = device._context.properties.dtypes
    lacking.refuse(kernel, device.name, {scalar.value for scalar in Scalar} - dtypes)


def check_plan(plan: LaunchPlan, device: Device) -> None:
    _check_group(plan.group_size, device)
    check_shared(plan.shared_bytes, device)
    size, limit = 0, device._context.properties.argument_bytes
    for parameter in plan.parameters:
        width = POINTER_BYTES if parameter.part == "pointer" else parameter.type.dtype.itemsize
        size += -size % width + width
    if size > limit:
        raise LaunchError(
            f"the kernel's arguments take {size} bytes, and {device} allows {limit}: "
            "pass many numbers as one array"
        )


def check_shared(size: int, device: Device) -> None:
    if size > device.shared_bytes:
        raise LaunchError(_too_much(size, device))


def shared_requirements(plan: LaunchPlan, device: Device) -> tuple[Condition, ...]:
    """Of the shared arrays that the launch sizes."""
    return shared_arrays.requirements(plan.shared_arrays, device.shared_bytes - plan.shared_bytes)


def check_shared_shapes(plan: LaunchPlan, device: Device, value_of: Callable[[Given], int]) -> None:
    if all(conditions.holds(each, value_of) for each in shared_requirements(plan, device)):
        return
    size, shown = plan.shared_bytes, []
    for array in plan.shared_arrays:
        shapes = [tuple(n if isinstance(n, int) else value_of(n) for n in s) for s in array.shapes]
        if min(least := min(shapes, key=min)) < 0:
            raise LaunchError(f"the shared array `{array.name}` cannot have the shape {least}")
        largest = max(shapes, key=math.prod)
        size += shared_arrays.room(math.prod(largest) * array.itemsize)
        shown.append(f"`{array.name}` has the shape {largest}")
    raise LaunchError(f"{_too_much(size, device)}: in this launch {' and '.join(shown)}")


def _too_much(size: int, device: Device) -> str:
    return (
        f"the kernel needs {size} bytes of shared memory, "
        f"and {device} has {device.shared_bytes} for a group"
    )


def check_registers(plan: LaunchPlan, limit: int, device: Device) -> None:
    if plan.group_size and math.prod(plan.group_size) > limit:
        raise LaunchError(
            f"`group_size` {show(plan.group_size)} is too large: "
            f"on {device}, a group of this kernel has at most {limit} work-items"
        )


def _check_group(size: Axes | None, device: Device) -> None:
    if size is None:
        return
    if math.prod(size) > device.max_group_size:
        raise LaunchError(
            f"`group_size` {show(size)} is too large: "
            f"on {device}, a group has at most {device.max_group_size} work-items"
        )
    longest = tuple(device._context.properties.max_group_shape)[: len(size)][::-1]
    if any(n > most for n, most in zip(size, longest, strict=True)):
        raise LaunchError(
            f"`group_size` {show(size)} is too long on an axis: "
            f"on {device}, a group's axes are at most {show(longest)}"
        )
