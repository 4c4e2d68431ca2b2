"""Applying a function to each element."""

from __future__ import annotations

from typing import Any

import polykern as pk
from polykern._arrays.shapes import Local, broadcast_to, merged
from polykern.runtime.devices import Device
from polykern.runtime.kernel import kernel


@kernel
def copy_elements(target, source):  # type: ignore[no-untyped-def]
    target[pk.global_id()] = source[pk.global_id()]


def assign(target: Local, source: Any, device: Device) -> None:
    """`target[...] = source`, broadcast and converted. They may not overlap."""
    target, source = merged(target, broadcast_to(source, target.shape))
    copy_elements(target, source, ndrange=target.shape, device=device)
