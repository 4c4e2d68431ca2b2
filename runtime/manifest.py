"""What a compilation looked up, so that a launch can recheck it without parsing."""

from __future__ import annotations

import types
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from polykern.runtime.fingerprints import fingerprint
from polykern.transpiler.specialisation import Capture, Reference


class Lookups(dict[Reference, Any]):
    """The values of one launch. Each is looked up once, so what is checked is what is passed,
    whatever a property or another thread does meanwhile."""

    def __init__(self, function: types.FunctionType, arguments: Mapping[str, Any]) -> None:
        super().__init__({Reference(name): value for name, value in arguments.items()})
        self[Reference(None)] = self.function = function

    def __missing__(self, reference: Reference) -> Any:
        root, steps = reference
        value = self[reference] = steps[-1].take(self[Reference(root, steps[:-1])])
        return value


class Assumption(NamedTuple):
    reference: Reference
    hidden: bool
    fingerprint: str
    same_as: Reference | None = None  # if given, all that counts is being that very object

    def holds(self, lookups: Lookups) -> bool:
        try:
            value = lookups[self.reference]
            if self.same_as:
                return value is lookups[self.same_as]
        except (LookupError, AttributeError, TypeError, ValueError):
            return False
        return fingerprint(value, self.hidden) == self.fingerprint


Manifest = tuple[Assumption, ...]


def _assumed(capture: Capture) -> Assumption:
    reference, value, hidden, same_as = capture
    return Assumption(reference, hidden, "" if same_as else fingerprint(value, hidden), same_as)


def manifest_of(captures: Iterable[Capture]) -> Manifest:
    # An owner is checked before anything is looked up in it.
    return tuple(
        sorted(dict.fromkeys(map(_assumed, captures)), key=lambda entry: len(entry.reference.steps))
    )


def first_change(manifest: Manifest, lookups: Lookups) -> Reference | None:
    """The first value that is not as it was compiled, if any."""
    return next((entry.reference for entry in manifest if not entry.holds(lookups)), None)
