"""The targets that other packages add. Entry points are slow to read, so that waits for a need."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from polykern.targets.contract import CONTRACT_VERSION, Target
from polykern.transpiler.errors import Error

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@functools.cache
def entry_points() -> Mapping[str, Sequence[EntryPoint]]:
    """By name. Nothing is imported."""
    from importlib import metadata

    found = defaultdict(list)
    for point in metadata.entry_points(group="polykern.targets"):
        found[point.name].append(point)
    return dict(sorted(found.items()))


@functools.cache
def load(name: str) -> Target:
    point, *rivals = entry_points()[name]
    if rivals:
        packages = " and ".join(sorted(map(_package, (point, *rivals))))
        raise Error(f"the target {name!r} comes from both {packages}: uninstall one")
    origin = f"the target {name!r} of {_package(point)}"
    try:
        target = point.load()
    except Exception as error:
        raise Error(f"{origin} failed to load: {type(error).__name__}: {error}") from error
    version = getattr(target, "contract_version", CONTRACT_VERSION)
    if version != CONTRACT_VERSION:
        raise Error(
            f"{origin} is written for version {version!r} of the back-end contract, and this "
            f"polykern has version {CONTRACT_VERSION}: install releases that match"
        )
    if not isinstance(target, Target):
        raise Error(f"{origin} must be a polykern.backend.Target, not {type(target).__name__}")
    return target


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module
