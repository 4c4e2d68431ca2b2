"""Compiling emitted SYCL, many kernels in one run of icpx."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from polykern.runtime.compile import cache
from polykern.runtime.compile.fingerprints import digest, own_digest
from polykern.runtime.devices.opencl import intel_cpu
from polykern.runtime.devices.sycl import unvectorised
from polykern.runtime.devices.sycl.icpx import HERE, Icpx, progress, stored, stored_or_built
from polykern.runtime.threads import in_background
from polykern.targets.emitted import Emitted, LaunchPlan
from polykern.targets.gpu.workarounds import with_scalar_loops, with_sycl_opening
from polykern.targets.sycl.flags import sycl_flags

ENTRIES = "polykern_entries"  # a library's array of entry.hpp's `Entry`

_INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
_MEMBER = b"member of a batch\n"


class Located(NamedTuple):
    library: bytes
    position: int  # among its entries


def options(fast_math: bool, for_cpu: bool = False) -> list[str]:
    return [
        *("-fsycl", "-O2", "-fno-sycl-id-queries-fit-in-int"),
        "-fsycl-device-code-split=per_kernel",  # so that a device builds only those that it runs
        *sycl_flags(fast_math, for_cpu),
    ]


class SyclCompiler:
    """A binary is a shared library. In a batch, it is the name of one that the cache holds once."""

    def __init__(
        self, icpx: Icpx, for_cpu: bool = False, meanwhile: Callable[[], object] = lambda: None
    ) -> None:
        self._icpx, self._for_cpu, self._meanwhile = icpx, for_cpu, meanwhile
        self._batches: dict[str, bytes] = {}
        self._unvectorised = for_cpu and not intel_cpu.may_vectorise()
        flags = options(False, for_cpu), options(True, for_cpu)
        self.identity = digest(icpx.identity, for_cpu, self._unvectorised, flags)

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]:
        binaries: dict[int, bytes] = {}
        with progress(_subject(sources)):
            meanwhile = in_background(self._meanwhile)
            for kind in set(map(_arithmetic, sources)):
                batch = {n: s for n, s in enumerate(sources) if _arithmetic(s) == kind}
                binaries.update(zip(batch, self._binaries(list(batch.values())), strict=True))
            meanwhile.exception()  # waits; if it has failed, it fails again when it is needed
        return [binaries[position] for position in range(len(sources))]

    def locate(self, binary: bytes, plan: LaunchPlan) -> Located:
        if not binary.startswith(_MEMBER):
            return Located(binary, 0)
        key, position, text = json.loads(binary.removeprefix(_MEMBER))
        if library := self._batches.get(key) or stored(key):
            return Located(self._batches.setdefault(key, library), position)
        alone = [Emitted(text, (), plan)]  # the cache has dropped the batch
        return Located(stored_or_built(self._key(alone), lambda: self._build(alone)), 0)

    def _binaries(self, batch: Sequence[Emitted]) -> list[bytes]:
        library = self._build(batch)
        if len(batch) == 1:
            return [library]
        key = self._key(batch)
        self._batches[key] = library
        cache.write(key, "library", library)
        return [_MEMBER + json.dumps([key, n, s.text]).encode() for n, s in enumerate(batch)]

    def _key(self, batch: Sequence[Emitted]) -> str:
        sources = [(source.text, source.plan.fast_math) for source in batch]
        return digest(own_digest(), self.identity, sources)

    def _build(self, batch: Sequence[Emitted]) -> bytes:
        text = _joined(batch, self._key(batch))
        flags = options(batch[0].plan.fast_math, self._for_cpu)
        if self._for_cpu:
            text = with_sycl_opening(with_scalar_loops(text))
        if not self._unvectorised:
            return self._icpx.build(text, flags, _subject(batch))
        library = self._icpx.build(unvectorised.with_placeholders(text), flags, _subject(batch))
        return unvectorised.with_hints(library, len(batch))


def _arithmetic(source: Emitted) -> tuple[bool, bool]:
    """What a batch must share. The pragma of `fma=False` holds to the end of the file."""
    return source.plan.fast_math, source.plan.fma


def _joined(batch: Sequence[Emitted], key: str) -> str:
    """Each text in a namespace of its own.

    SYCL knows a kernel by its name alone, in whichever library, so no two may ever share one.
    """
    includes = (line for source in batch for line in _INCLUDE.findall(source.text))
    parts = [*dict.fromkeys(includes), _entry_header()]
    entries = []
    for position, source in enumerate(batch):
        scope, plan = f"kernel{position}_{key}", source.plan
        parts.append(f"namespace {scope} {{\n{source.text}\n}}\n")
        submit = f"polykern::submit<{scope}::{plan.entry}, {len(plan.parameters)}>"
        entries.append(f'    {{"{scope}", {submit}}},')
    parts += ["#ifndef __SYCL_DEVICE_ONLY__", f'extern "C" const polykern::Entry {ENTRIES}[] = {{']
    return "\n".join([*parts, *entries, "};", "#endif", ""])


def _entry_header() -> str:
    return (HERE / "entry.hpp").read_text(encoding="utf-8")


def _subject(sources: Sequence[Emitted]) -> str:
    return sources[0].plan.entry if len(sources) == 1 else f"{len(sources)} kernels"
