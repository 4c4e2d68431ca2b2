"""What a compilation looked up, so that a launch can recheck it without parsing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from polykern.runtime.fingerprints import fingerprint
from polykern.transpiler.specialisation import Capture, Reference


class Assumption(NamedTuple):
    reference: Reference
    hidden: bool
    fingerprint: str

    def holds(self, function: object, arguments: Mapping[str, object]) -> bool:
        try:
            value = self.reference.resolve(function, arguments)
        except (LookupError, AttributeError, TypeError, ValueError):
            return False
        return fingerprint(value, self.hidden) == self.fingerprint


Manifest = tuple[Assumption, ...]


def manifest_of(captures: Iterable[Capture]) -> Manifest:
    found = (Assumption(c.reference, c.hidden, fingerprint(c.value, c.hidden)) for c in captures)
    # An owner is checked before anything is looked up in it.
    return tuple(sorted(dict.fromkeys(found), key=lambda entry: len(entry.reference.steps)))


def first_change(
    manifest: Manifest, function: object, arguments: Mapping[str, object]
) -> Reference | None:
    """The first value that is not as it was compiled, if any."""
    return next((a.reference for a in manifest if not a.holds(function, arguments)), None)
