"""Finding the plan of a fused function for one call: in memory, on disk, or by a survey."""

from __future__ import annotations

import json
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from polykern._arrays.array import Array
from polykern.runtime.compile import cache, entries
from polykern.runtime.compile.fingerprints import digest, fingerprint, own_digest
from polykern.runtime.compile.manifest import Manifest, Watch, manifest_of
from polykern.runtime.locks import COMPILING
from polykern.transpiler.errors import LaunchError, Span
from polykern.transpiler.frontend.fusion.plans import (
    Given,
    Measure,
    Plan,
    Reduction,
    Stage,
    role_of,
)

MAX_REMEMBERED = 1024
_ATTEMPTS = 8  # two are enough, unless another thread changes what the function captures

_USUAL_ROLES = {np.ndarray: "array", Array: "array", float: "number", int: "number"}

# By code, so that functions made in a loop share plans, and nothing that they capture is kept.
_known: dict[object, tuple[Prepared, ...]] = {}


class Prepared:
    def __init__(
        self, key: str, title: str, empty_loops: tuple[Any, ...], manifest: Manifest, plan: Plan
    ) -> None:
        self.plan, self.empty_loops = plan, empty_loops
        self.derived = [k for k, slot in enumerate(plan.slots) if not isinstance(slot, Given)]
        self.reduces = any(isinstance(slot, Reduction) for slot in plan.slots)
        # For each number of known slots, what the last rehearsal that passed had asked, and heard.
        self.rehearsed: dict[int, dict[Any, str]] = {}
        self._identity, self._title = digest(key, manifest, plan), title
        self._watch = Watch(manifest)
        self._stages: dict[object, type[Stage]] = {}
        # The name of each slot's argument, or where the watch finds it.
        self._places = [
            (
                (
                    self._watch.places[slot.reference]
                    if slot.reference.steps
                    else slot.reference.root
                )
                if isinstance(slot, Given)
                else None
            )
            for slot in plan.slots
        ]

    def values(self, function: object, arguments: Mapping[str, Any]) -> tuple[Any, ...] | None:
        """Those of the slots that are given, if this is the plan for the call."""
        found = self._watch.values(function, arguments)
        if found is None:
            return None
        return tuple(
            [
                None if at is None else arguments[at] if isinstance(at, str) else found[at]
                for at in self._places
            ]
        )

    def stage(self, part: int | tuple[int, ...], rebindings: frozenset[Span]) -> type[Stage]:
        if (key := (part, rebindings)) not in self._stages:
            slots, results = self.plan.slots, self.plan.results
            if isinstance(part, int):
                slots, read = slots[:part], set(slots[part][1])
            else:
                read = {source for k in part for source in results[k].sources}
            members = {
                "title": self._title,
                "names": tuple(slot.name for slot in slots),
                "part": part,
                "unread": [k for k, slot in enumerate(slots) if _is_array(slot) and k not in read],
                "empty_loops": self.empty_loops,
                "rebindings": rebindings,
            }
            name = f"{self._title}_{digest(self._identity, part, tuple(sorted(rebindings)))}"
            self._stages.setdefault(key, type(name, (Stage,), members))
        return self._stages[key]


def prepare(
    function: types.FunctionType, arguments: Mapping[str, Any], empty_loops: tuple[Any, ...]
) -> tuple[Prepared, tuple[Any, ...]]:
    roles = [_USUAL_ROLES.get(type(value)) or role_of(value) for value in arguments.values()]
    key = fingerprint(function), empty_loops, *roles
    for _ in range(_ATTEMPTS):
        for prepared in _known.get(key, ()):
            if (values := prepared.values(function, arguments)) is not None:
                return prepared, values
        with COMPILING:
            prepared = _find(digest(own_digest(), "fuse", key), function, arguments, empty_loops)
            if len(_known) == MAX_REMEMBERED:
                _known.clear()
            _known[key] = (prepared, *_known.get(key, ())[: cache.MAX_VARIANTS - 1])
    raise LaunchError(
        f"{function.__name__}() captures something that is different each time it is looked up: "
        "pass it as an argument"
    )


def _find(
    key: str,
    function: types.FunctionType,
    arguments: Mapping[str, Any],
    empty_loops: tuple[Any, ...],
) -> Prepared:
    title = function.__code__.co_name.replace("<lambda>", "fused")
    for variant, data in cache.read(key):
        prepared = Prepared(key, title, empty_loops, *entries.restore(json.loads(data)))
        if prepared.values(function, arguments) is not None:
            cache.mark_used(key, variant)
            return prepared
    from polykern.transpiler.frontend.fusion.survey import survey
    from polykern.transpiler.pipeline import room_to_recurse

    with room_to_recurse():
        plan, findings = survey(function, arguments, empty_loops)
    manifest = manifest_of(findings.captures.values())
    cache.write(key, digest(manifest), json.dumps(entries.flatten((manifest, plan))).encode())
    return Prepared(key, title, empty_loops, manifest, plan)


def _is_array(slot: Given | Measure | Reduction) -> bool:
    return slot.is_array if isinstance(slot, Given) else isinstance(slot, Reduction)
