"""Values that may hold arrays: tuples, lists, dicts and dataclasses, to any depth.

Dynamo follows `flatten` and `unflatten` when it compiles a call, so they stay plain Python.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from polykern.runtime.memory.interop.borrowing import is_foreign
from polykern.runtime.memory.storage import View

# None for a leaf; or else a container's class, its keys if it has any, and each item's structure.
Structure = tuple[type, tuple[Any, ...], tuple[Any, ...]] | None


class Hole(enum.Enum):
    ARRAY = enum.auto()


PLAIN_TYPES = frozenset((int, float, bool, types.NoneType, str))
_HOLE = Hole.ARRAY  # which is quicker to find


class Pattern(NamedTuple):
    """A value without its arrays. It can be hashed if all else in the value can."""

    structure: Structure
    leaves: tuple[Any, ...]  # with `Hole.ARRAY` for each array

    @staticmethod
    def of(value: object) -> tuple[Pattern, list[Any]]:
        """Also gives the arrays."""
        leaves: list[Any] = []
        structure, arrays = flatten(value, leaves, _is_known_container), []
        for k, leaf in enumerate(leaves):
            if is_array(leaf):
                arrays.append(leaf)
                leaves[k] = _HOLE
        return tuple.__new__(Pattern, (structure, tuple(leaves))), arrays

    def filled(self, arrays: Iterable[Any]) -> Any:
        rest = iter(arrays)
        if self.structure is None and self.leaves[0] is _HOLE:
            return next(rest)
        leaves = [next(rest) if leaf is _HOLE else leaf for leaf in self.leaves]
        return unflatten(self.structure, iter(leaves))


def is_array(value: object) -> bool:
    if (kind := type(value)) in PLAIN_TYPES:
        return False
    return hasattr(kind, "__dlpack__") or isinstance(value, View) or is_foreign(value)


def is_container(kind: type) -> bool:
    if kind is np.ndarray:  # of which Dynamo cannot follow `hasattr`
        return False
    if issubclass(kind, tuple) or kind is list or kind is dict:
        return True
    return hasattr(kind, "__dataclass_fields__") and not kind.__module__.startswith("polykern.")


_is_known_container: Callable[[Any], bool] = functools.lru_cache(maxsize=256)(is_container)


def leaves_like(value: object, model: Structure) -> list[Any]:
    """With each dict's in the order of the model's next one that has its keys, or a `KeyError`."""
    if type(value) is tuple and not any(map(_is_known_container, map(type, value))):
        return list(value)
    orders = _keys_of_dicts(model)

    def within(value: Any) -> list[Any]:
        if not _is_known_container(type(value)):
            return [value]
        keys, items = _parts(value)
        if type(value) is dict and keys:
            if (order := next(filter(lambda own: set(keys) <= set(own), orders), None)) is None:
                raise KeyError(*keys)
            items = [value[key] for key in order if key in value]
        return [leaf for item in items for leaf in within(item)]

    return within(value)


def _keys_of_dicts(structure: Structure) -> Iterator[tuple[Any, ...]]:
    if structure:
        kind, keys, children = structure
        if kind is dict:
            yield keys
        for child in children:
            yield from _keys_of_dicts(child)


@functools.lru_cache(maxsize=256)
def flat_call(count: int, *keywords: str) -> Structure:
    """Of so many positional arguments and these keywords, when none is a container."""
    return flatten(((None,) * count, dict.fromkeys(keywords)), [])


def as_arguments(structure: Any, leaves: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`unflatten` for a call, which is quicker if no argument is a container."""
    (_, _, positional), (_, keywords, named) = structure[2]
    if any(positional) or any(named):
        return unflatten(structure, iter(leaves))  # type: ignore[no-any-return]
    if not keywords:
        return tuple(leaves), {}
    count = len(positional)
    return tuple(leaves[:count]), dict(zip(keywords, leaves[count:], strict=True))


def flatten(
    value: Any, leaves: list[Any], holds: Callable[[Any], bool] = is_container
) -> Structure:
    """Appends the value's leaves."""
    kind = type(value)
    if not holds(kind):
        leaves.append(value)
        return None
    keys, items = _parts(value)
    children: list[Structure] = []
    for item in items:
        if holds(type(item)):
            children.append(flatten(item, leaves, holds))
        else:
            children.append(None)
            leaves.append(item)
    return kind, keys, tuple(children)


def _parts(container: Any) -> tuple[tuple[Any, ...], Iterable[Any]]:
    """Its keys, if it has any, and its items."""
    if isinstance(container, (tuple, list)):
        return (), container
    if type(container) is dict:
        return tuple(container), container.values()
    fields = [field.name for field in dataclasses.fields(container)]
    keys = tuple(getattr(container, "__dict__", fields))
    return keys, [getattr(container, key) for key in keys]


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = []
    for child in children:
        items.append(next(leaves) if child is None else unflatten(child, leaves))
    if kind is tuple or kind is list:
        return kind(items)
    if kind is dict:
        return dict(zip(keys, items, strict=True)) if keys else {}
    if issubclass(kind, tuple):
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    value: Any = object.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(value, key, item)
    return value
