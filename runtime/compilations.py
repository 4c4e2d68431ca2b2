"""Finding the compilation that suits a launch: in memory, on disk, or by compiling."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import NamedTuple

from polykern import targets
from polykern.runtime import cache
from polykern.runtime.driver import Driver, Program
from polykern.runtime.entries import Entry
from polykern.runtime.fingerprints import argument_key, digest, fingerprint, own_digest
from polykern.runtime.locks import COMPILING
from polykern.runtime.manifest import Lookups, Manifest, first_change, manifest_of
from polykern.targets.emitted import LaunchPlan
from polykern.transpiler.specialisation import Reference, Specialisation

MAX_LOADED = 2048


class Compilation(NamedTuple):
    manifest: Manifest
    plan: LaunchPlan
    program: Program


# Keys hold only text and types, so kernels made from the same code share compilations, and
# nothing that a kernel captured is kept alive. Read without the lock; newest variant first.
_loaded: dict[object, tuple[Compilation, ...]] = {}
_load_order: collections.deque[object] = collections.deque()


def find(
    driver: Driver,
    specialisation: Specialisation,
    lookups: Lookups,
    on_change: Callable[[Reference], None],
) -> Compilation:
    """`on_change` hears of a captured value that made every loaded compilation stale."""
    arguments = tuple(map(argument_key, specialisation.arguments))
    fields = vars(specialisation) | {"arguments": arguments}
    key = (driver.compiler.identity, fingerprint(lookups.function), *fields.values())

    def current() -> Compilation | None:
        return next(
            (c for c in _loaded.get(key, ()) if not first_change(c.manifest, lookups)), None
        )

    if found := current():
        return found
    with COMPILING:
        if found := current():  # another thread has just compiled it
            return found
        if key in _loaded and (name := first_change(_loaded[key][0].manifest, lookups)):
            on_change(name)
        stored = digest(own_digest(), key)
        manifest, plan, binary = _read(stored, lookups) or _compile(
            stored, driver, specialisation, lookups
        )
        found = Compilation(manifest, plan, driver.binding.load(binary, plan))
        _remember(key, found)
        return found


def _read(key: str, lookups: Lookups) -> Entry | None:
    for variant, data in cache.read(key):
        entry = Entry.decode(data)
        if not first_change(entry.manifest, lookups):
            cache.mark_used(key, variant)
            return entry
    return None


def _compile(key: str, driver: Driver, specialisation: Specialisation, lookups: Lookups) -> Entry:
    with driver.binding.preparing():
        from polykern.transpiler.pipeline import room_to_recurse, transpile

        transpiled = transpile(lookups.function, specialisation)
        lookups.update((capture.reference, capture.value) for capture in transpiled.captures)
        manifest = manifest_of(transpiled.captures)
        with room_to_recurse():
            emitted = targets.emit(transpiled.kernel, driver.target)
        (binary,) = driver.compiler.compile([emitted])
    entry = Entry(manifest, emitted.plan, binary)
    cache.write(key, digest(manifest), entry.encode())
    return entry


def _remember(key: object, compilation: Compilation) -> None:
    known = _loaded.get(key, ())
    _loaded[key] = (compilation, *known[: cache.MAX_VARIANTS - 1])
    if len(_loaded[key]) > len(known):
        _load_order.append(key)
    if len(_load_order) > MAX_LOADED:
        oldest = _load_order.popleft()
        _loaded[oldest] = _loaded[oldest][:-1]
        if not _loaded[oldest]:
            del _loaded[oldest]
