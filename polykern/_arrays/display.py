"""An array as text, as NumPy writes it. Only the elements that are shown are downloaded."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import numpy as np

from polykern._arrays.shapes import restrided
from polykern.runtime.memory.storage import HostArray

if TYPE_CHECKING:
    from polykern._arrays.array import Array

_PREFIX = "pk.Array("


def as_str(array: Array) -> str:
    return _elements(array, " ", "") if array.ndim else str(array.numpy())


def as_repr(array: Array) -> str:
    details = [f"dtype={array.dtype}", f"device={array.device.name!r}"]
    if _is_summarised(array) or (not array.size and array.shape != (0,)):
        details.insert(0, f"shape={array.shape}")
    text, rest = f"{_PREFIX}{_elements(array, ', ', _PREFIX)},", f"{', '.join(details)})"
    fits = len(text.rpartition("\n")[2]) + 1 + len(rest) <= np.get_printoptions()["linewidth"]
    return text + (" " if fits else "\n" + " " * len(_PREFIX)) + rest


def _is_summarised(array: Array) -> bool:
    return bool(array.size > np.get_printoptions()["threshold"])


def _elements(array: Array, separator: str, prefix: str) -> str:
    summarised = _is_summarised(array)
    return np.array2string(
        _corners(array) if summarised else array.numpy(),
        separator=separator,
        prefix=prefix,
        suffix="," if prefix else "",
        threshold=0 if summarised else sys.maxsize,
    )


def _corners(array: Array) -> HostArray:
    """The ends of each long axis, with one element between them for NumPy to leave out."""
    edge = max(np.get_printoptions()["edgeitems"], 1)
    axes, picks = [], []
    for n, stride in zip(array.shape, array.strides, strict=True):
        long = n > 2 * edge
        axes += [(2, (n - edge) * stride), (edge, stride)] if long else [(n, stride)]
        picks.append([*range(edge + 1), *range(edge, 2 * edge)] if long else [*range(n)])
    if not axes:
        return array.numpy()
    ends = restrided(array, *zip(*axes, strict=True)).numpy()
    shown: HostArray = ends.reshape([min(n, 2 * edge) for n in array.shape])[np.ix_(*picks)]
    return shown
