"""What other packages add. Entry points are slow to read, so that waits for a need."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from polykern.transpiler.errors import Error

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from polykern.targets.contract import Target

CONTRACT_VERSION = 1  # of targets and devices alike
TARGETS, DEVICES = "polykern.targets", "polykern.devices"


@functools.cache
def entry_points(group: str) -> Mapping[str, Sequence[EntryPoint]]:
    """By name. Nothing is imported."""
    from importlib import metadata

    found = defaultdict(list)
    for point in metadata.entry_points(group=group):
        found[point.name].append(point)
    return dict(sorted(found.items()))


def only(points: Sequence[EntryPoint], subject: str, error: type[Error]) -> EntryPoint:
    if len(points) > 1:
        packages = " and ".join(sorted(map(package, points)))
        raise error(f"{subject} comes from both {packages}: uninstall one")
    return points[0]


def package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def check_version(version: object, subject: str, error: type[Error]) -> None:
    if version != CONTRACT_VERSION:
        raise error(
            f"{subject} is written for version {version!r} of the back-end contract, and this "
            f"polykern has version {CONTRACT_VERSION}: install releases that match"
        )


@functools.cache
def load_target(name: str) -> Target:
    from polykern.targets.contract import Target

    point = only(entry_points(TARGETS)[name], f"the target {name!r}", Error)
    subject = f"the target {name!r} of {package(point)}"
    try:
        target = point.load()
    except Exception as error:
        raise Error(f"{subject} failed to load: {type(error).__name__}: {error}") from error
    check_version(getattr(target, "contract_version", CONTRACT_VERSION), subject, Error)
    if not isinstance(target, Target):
        raise Error(f"{subject} must be a polykern.backend.Target, not {type(target).__name__}")
    return target
