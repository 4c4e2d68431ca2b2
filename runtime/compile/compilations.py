"""Finding the compilation that suits a launch: in memory, on disk, or by compiling.

Translating comes first, and compiling only on demand, because a plan can show that its launch
needs another text, and because a compiler may be far quicker with many sources at once.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import importlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from polykern import targets
from polykern.runtime.compile import capabilities, variants
from polykern.runtime.compile.entries import Entry
from polykern.runtime.compile.fingerprints import argument_key, digest, fingerprint, own_digest
from polykern.runtime.compile.manifest import Assumption, Lookups, Manifest, manifest_of
from polykern.runtime.compile.rejection import blaming_vendor_code
from polykern.runtime.devices import Device
from polykern.runtime.locks import COMPILING
from polykern.targets.emitted import Adaptations, Emitted, LaunchPlan
from polykern.transpiler.adapters import may_be_adapted
from polykern.transpiler.conditions import Condition
from polykern.transpiler.errors import SharedSizeError
from polykern.transpiler.source.texts import collector_paused
from polykern.transpiler.specialisation import SHORT_LENGTHS, Reference, Specialisation

if TYPE_CHECKING:
    from polykern.runtime.launch.placement import Placement
    from polykern.transpiler.ir import nodes as ir

MAX_SHAPES = 4  # variants for the lengths of axes, with each of `SHORT_LENGTHS` but the last


class Request(NamedTuple):
    specialisation: Specialisation
    adaptations: Adaptations
    lookups: Lookups
    placement: Placement
    on_change: Callable[[Reference], None]  # hears of a capture that made all that is loaded stale
    is_likely: Callable[[LaunchPlan], bool]  # to be run, and so worth compiling before it is sure


class Compilation(variants.Variant):
    def __init__(
        self, device: Device, key: str | None, entry: Entry, source: Emitted | None
    ) -> None:
        super().__init__(entry.manifest)
        self.device = device
        self.key = key  # on disk, if it can be kept there
        self.plan: LaunchPlan = entry.content
        self.binary = entry.binary  # empty until it is built
        self.source = source
        self.program: Any = None  # the driver's, once it is loaded
        self.doubts: list[tuple[Condition, ...]] = []  # of its more careful variants so far

    def store(self) -> None:
        """Even a plan alone saves a later process from translating."""
        if self.key and (self.source or self.binary):
            variants.write(self.key, Entry(self.manifest, self.plan, self.binary))
        self.source = None


# Keys leave out the device, which captured arrays may decide.
_loaded = variants.Variants[Compilation]()


def find_usual(request: Request) -> tuple[Request, Compilation]:
    """With less regard for short axes, if their lengths have already made several variants."""
    for short_length in SHORT_LENGTHS[1:]:
        if found := _current(key := _key(request), request):
            return request, found
        manifests = (compilation.manifest for compilation in _loaded.by_key.get(key, ()))
        lengths = {tuple(each for each in m if each.reference.is_length) for m in manifests}
        if len(lengths) < MAX_SHAPES:
            break
        specialisation = dataclasses.replace(request.specialisation, short_length=short_length)
        request = request._replace(specialisation=specialisation)
    return request, find(request)


def _key(request: Request) -> object:
    arguments = tuple(map(argument_key, request.specialisation.arguments))
    fields = vars(request.specialisation) | {"arguments": arguments, "shapes": None}
    return fingerprint(request.lookups.function), request.adaptations, *fields.values()


def find(request: Request) -> Compilation:
    key, lookups = _key(request), request.lookups
    if found := _current(key, request):
        return found
    with COMPILING:
        if found := _current(key, request):  # another thread has just made it
            return found
        changes = [c.watch.first_broken(lookups) for c in _loaded.by_key.get(key, ())]
        if changes and changes[0] and all(changes) and _is_avoidable(changes[0], request):
            request.on_change(changes[0].reference)
        found = _obtain(key, request, request.placement.device())
        _loaded.add(key, found)
        return found


def _is_avoidable(broken: Assumption, request: Request) -> bool:
    """A passed function may bring other functions, and arrays of other types, as a call may."""
    if broken.reference.is_length:  # a range of lengths has only a few neighbours
        _, least, most = broken.reference.steps[-1].key
        # Until no axis counts as short, this one may be a constant only for speed.
        return least == most and not request.specialisation.short_length
    brings = broken.hidden or broken.same_as or callable(request.lookups.get(broken.reference))
    return broken.reference.root is None or not brings


def set_aside(compilation: Compilation) -> None:
    """Its plan has served only to show which compilation is needed."""
    if compilation.source:
        with COMPILING:
            compilation.store()


def build(wanted: Iterable[tuple[Compilation, Request]]) -> None:
    """Compiles those that lack a binary, in one batch for each device."""
    with COMPILING:
        batches: dict[Device, dict[Compilation, Emitted]] = {}
        for compilation, request in wanted:
            if not (compilation.binary or compilation.program):
                source = compilation.source or _translate(request, compilation.device)[1]
                assert source
                batches.setdefault(compilation.device, {})[compilation] = source
        for device, sources in batches.items():
            batch = list(sources.values())
            with blaming_vendor_code(batch):
                binaries = device._context.driver.compiler.compile(batch)
            for compilation, binary in zip(sources, binaries, strict=True):
                compilation.binary = binary
                compilation.store()


def load(compilation: Compilation, request: Request) -> Any:
    driver = compilation.device._context.driver
    if compilation.program is None:
        with COMPILING:
            if compilation.program is None:
                build([(compilation, request)])
                compilation.program = driver.load(compilation.binary, compilation.plan)
                compilation.binary = b""
    return compilation.program


def _current(key: object, request: Request) -> Compilation | None:
    for compilation in _loaded.by_key.get(key, ()):
        holds = not compilation.watch.first_broken(request.lookups)
        if holds and compilation.device is request.placement.device(compilation.manifest):
            return compilation
    return None


def _obtain(key: object, request: Request, device: Device) -> Compilation:
    """For this device, unless the kernel turns out to capture arrays on another."""
    from polykern.runtime.devices.contract import features

    driver = device._context.driver
    stored = None
    if compiler := driver.compiler.identity:
        identity = (compiler, targets.identity(driver.target), repr(features(driver)))
        stored = digest(own_digest(), identity, sorted(driver.properties.dtypes), key)
    entry = variants.read(stored, request.lookups) if stored else None
    preparing = getattr(driver, "preparing", None)
    with preparing() if preparing else contextlib.nullcontext():
        manifest, source = (entry.manifest, None) if entry else _translate(request, device)
        if (home := request.placement.device(manifest)) is device:
            if source:
                entry = Entry(manifest, source.plan)
            assert entry
            capabilities.check_plan(entry.content, device)
            compilation = Compilation(device, stored, entry, source)
            if preparing and request.is_likely(
                compilation.plan
            ):  # while the driver's own work goes on
                build([(compilation, request)])
            return compilation
    return _obtain(key, request, home)


@functools.cache
def _import_compiler() -> None:
    """Its many objects live for good, so they go straight to the collector's oldest generation.
    Searching them on the way there takes a tenth of a first call."""
    with collector_paused():
        importlib.import_module("polykern.transpiler.pipeline")
        importlib.import_module("polykern.transpiler.source.parse")
        if not gc.get_freeze_count():  # the program's own frozen objects must stay so
            gc.freeze()
            gc.unfreeze()


@collector_paused()
def _translate(request: Request, device: Device) -> tuple[Manifest, Emitted | None]:
    _import_compiler()
    from polykern.runtime.devices.contract import features
    from polykern.transpiler.pipeline import room_to_recurse

    manifest, kernel = _transpile(request, device)
    driver = device._context.driver
    adaptations = dataclasses.replace(request.adaptations, features=features(driver))
    with room_to_recurse():
        return manifest, targets.emit(kernel, driver.target, adaptations) if kernel else None


def _transpile(request: Request, device: Device) -> tuple[Manifest, ir.Kernel | None]:
    """There is no kernel if the launch belongs on another device."""
    from polykern.transpiler.pipeline import room_to_recurse, transpile

    lookups = request.lookups
    doubles = "float64" in device._context.properties.dtypes
    profile = targets.profile(device._context.driver.target, doubles)
    try:
        kernel, captures = transpile(lookups.function, request.specialisation, profile)
    except SharedSizeError as error:
        if not device._context.traits.host_memory:  # its limit may be lower than the language's
            capabilities.check_shared(error.size, device)
        raise
    # What may have been adapted is looked up again, for the route to learn what it was.
    lookups.update((c.reference, c.value) for c in captures if not may_be_adapted(c.value))
    manifest = manifest_of(captures)
    if request.placement.device(manifest) is not device:
        return manifest, None
    with room_to_recurse():
        capabilities.check_kernel(kernel, device)
    return manifest, kernel
