"""Finding the plan of a fused function for one call: in memory, on disk, or by a survey."""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from polykern._arrays.array import Array
from polykern.runtime.compile import variants
from polykern.runtime.compile.entries import Entry
from polykern.runtime.compile.fingerprints import digest, fingerprint, own_digest
from polykern.runtime.compile.manifest import Lookups, Manifest, manifest_of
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

_ATTEMPTS = 8  # two are enough, unless another thread changes what the function captures

_USUAL_ROLES = {np.ndarray: "array", Array: "array", float: "number", int: "number"}


class KnownPlan(variants.Variant):
    """A plan, with what each call of it would otherwise work out again."""

    def __init__(
        self, key: str, title: str, empty_loops: tuple[Any, ...], manifest: Manifest, plan: Plan
    ) -> None:
        super().__init__(manifest)
        self.plan, self.empty_loops = plan, empty_loops
        self.derived = [k for k, slot in enumerate(plan.slots) if not isinstance(slot, Given)]
        self.reduces = any(isinstance(slot, Reduction) for slot in plan.slots)
        # For each number of known slots, what the last rehearsal that passed had asked, and heard.
        self.rehearsed: dict[int, dict[Any, str]] = {}
        self._identity, self._title = digest(key, manifest, plan), title
        self._stages: dict[object, type[Stage]] = {}
        # The name of each slot's argument, or where the watch finds it.
        self._places = [
            (
                (self.watch.places[slot.reference] if slot.reference.steps else slot.reference.root)
                if isinstance(slot, Given)
                else None
            )
            for slot in plan.slots
        ]

    def values(self, function: object, arguments: Mapping[str, Any]) -> tuple[Any, ...] | None:
        """Those of the slots that are given, if this is the plan for the call."""
        found = self.watch.values(function, arguments)
        if found is None:
            return None
        return tuple(
            [
                None if at is None else arguments[at] if isinstance(at, str) else found[at]
                for at in self._places
            ]
        )

    def stage(
        self, part: int | tuple[int, ...], rebindings: frozenset[Span], check: bool
    ) -> type[Stage]:
        if (key := (part, rebindings, check)) not in self._stages:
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
                "check": check,
            }
            name = f"{self._title}_{digest(self._identity, part, sorted(rebindings), check)}"
            self._stages.setdefault(key, type(name, (Stage,), members))
        return self._stages[key]


_known = variants.Variants[KnownPlan]()


def find_plan(
    function: types.FunctionType, arguments: Mapping[str, Any], empty_loops: tuple[Any, ...]
) -> tuple[KnownPlan, tuple[Any, ...]]:
    roles = [_USUAL_ROLES.get(type(value)) or role_of(value) for value in arguments.values()]
    key = fingerprint(function), empty_loops, *roles
    for _ in range(_ATTEMPTS):
        for known in _known.by_key.get(key, ()):
            if (values := known.values(function, arguments)) is not None:
                return known, values
        with COMPILING:
            known = _find(digest(own_digest(), "fuse", key), function, arguments, empty_loops)
            _known.add(key, known)
    raise LaunchError(
        f"{function.__name__}() captures something that is different each time it is looked up: "
        "pass it as an argument"
    )


def _find(
    key: str,
    function: types.FunctionType,
    arguments: Mapping[str, Any],
    empty_loops: tuple[Any, ...],
) -> KnownPlan:
    if not (entry := variants.read(key, Lookups(function, arguments))):
        from polykern.transpiler.frontend.fusion.survey import survey
        from polykern.transpiler.pipeline import room_to_recurse

        with room_to_recurse():
            plan, findings = survey(function, arguments, empty_loops)
        variants.write(key, entry := Entry(manifest_of(findings.captures.values()), plan))
    title = function.__code__.co_name.replace("<lambda>", "fused")
    return KnownPlan(key, title, empty_loops, entry.manifest, entry.content)


def _is_array(slot: Given | Measure | Reduction) -> bool:
    return slot.is_array if isinstance(slot, Given) else isinstance(slot, Reduction)
