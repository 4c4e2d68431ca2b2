"""The cache of what is made from a function: compilations, result types and plans of fusion.

A *key* holds what is known before the function is read: its code, and the types of its arguments.
What the function captures is known only afterwards, so one key has several *variants*, each with
the manifest of what it assumed. To find one is to try their manifests, newest first.

Keys and manifests hold only text and types. So functions made from the same code share variants,
and nothing that they captured is kept alive.
"""

from __future__ import annotations

import collections
from typing import Generic, TypeVar

from polykern.runtime.compile import cache
from polykern.runtime.compile.entries import Entry
from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.compile.manifest import Lookups, Manifest, Watch


class Variant:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.watch = Watch(manifest)


V = TypeVar("V", bound=Variant)


class Variants(Generic[V]):
    """Those in memory. They are read without a lock, and added while `COMPILING` is held."""

    def __init__(self, limit: int = 2048) -> None:
        self._limit = limit
        self.by_key: dict[object, tuple[V, ...]] = {}
        self._order: collections.deque[object] = collections.deque()  # a key for each variant

    def add(self, key: object, variant: V) -> None:
        """The oldest makes room."""
        known = self.by_key.get(key, ())
        self.by_key[key] = (variant, *known[: cache.MAX_VARIANTS - 1])
        if len(known) < cache.MAX_VARIANTS:
            self._order.append(key)
        if len(self._order) > self._limit:
            oldest = self._order.popleft()
            self.by_key[oldest] = self.by_key[oldest][:-1]
            if not self.by_key[oldest]:
                del self.by_key[oldest]


def read(key: str, lookups: Lookups) -> Entry | None:
    """The variant on disk whose manifest holds. A key there includes `own_digest`, so that no
    other version's entry is ever decoded."""
    for name, data in cache.read(key):
        entry = Entry.decode(data)
        if not Watch(entry.manifest).first_broken(lookups):
            cache.mark_used(key, name)
            return entry
    return None


def write(key: str, entry: Entry) -> None:
    cache.write(key, digest(entry.manifest), entry.encode())
