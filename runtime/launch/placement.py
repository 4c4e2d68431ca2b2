"""Which device a launch runs on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from polykern.runtime import devices
from polykern.runtime.compile.manifest import Lookups, Manifest
from polykern.runtime.devices import Device
from polykern.runtime.devices.streams import WHAT_STREAMS_ARE, AnyStream, Stream, is_foreign
from polykern.runtime.launch.arguments import describe
from polykern.runtime.memory.storage import View
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.specialisation import Reference


class Placement:
    """Its arrays, its stream and its `device=` must agree; with none of them, the default."""

    def __init__(
        self, keywords: Mapping[str, Any], lookups: Lookups, arrays: Iterable[Reference]
    ) -> None:
        self._lookups = lookups
        self._claims: dict[Device, object] = {}  # the first thing that is on each device
        self._add(arrays)
        self.stream: AnyStream | None = keywords.get("stream")
        if isinstance(self.stream, Stream):
            self._claims.setdefault(self.stream.device, "stream")
        elif not (self.stream is None or is_foreign(self.stream)):
            raise LaunchError(f"{WHAT_STREAMS_ARE}, not {describe(self.stream)}")
        if keywords.get("device") is not None:
            self._claims.setdefault(devices.device(keywords["device"]), "device")

    def device(self, manifest: Manifest = ()) -> Device:
        """A manifest that holds tells which arrays the kernel captures."""
        self._add(entry.reference for entry in manifest if entry.hidden)
        if len(self._claims) > 1:
            first, second, *_ = (
                f"`device` is {device}" if name == "device" else f"`{name}` is on {device}"
                for device, name in self._claims.items()
            )
            raise LaunchError(
                f"{first}, but {second}: a launch runs on one device, "
                "and `to_device` copies an array to another"
            )
        return next(iter(self._claims), None) or devices.device()

    def _add(self, references: Iterable[Reference]) -> None:
        for reference in references:
            if isinstance(value := self._lookups[reference], View):
                self._claims.setdefault(value.device, reference)
