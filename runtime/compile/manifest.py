"""What a compilation looked up, so that a launch can recheck it without parsing."""

from __future__ import annotations

import builtins
import operator
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from polykern.runtime.compile.fingerprints import fingerprint
from polykern.transpiler.aliases import Alias
from polykern.transpiler.specialisation import MAX_NARROW_SPAN, Capture, Reference, Step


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


def first_broken(manifest: Manifest, lookups: Lookups) -> Assumption | None:
    return next((entry for entry in manifest if not entry.holds(lookups)), None)


def first_change(manifest: Manifest, lookups: Lookups) -> Reference | None:
    """The first value that is not as it was compiled, if any."""
    broken = first_broken(manifest, lookups)
    return broken.reference if broken else None


class Watch:
    """Checks one manifest again and again, remembering what it has accepted."""

    def __init__(self, manifest: Manifest) -> None:
        references = [r for entry in manifest for r in (entry.reference, entry.same_as) if r]
        self._roots = list(dict.fromkeys(reference.root for reference in references))
        self.places = {Reference(root): k for k, root in enumerate(self._roots)}  # in `values`
        self._ways: list[tuple[Callable[[Any], Any], int]] = []
        self._aliases = [
            (self._place(entry.reference), self._place(entry.same_as))
            for entry in manifest
            if entry.same_as
        ]
        # The last item of each is the token of a value that was right.
        self._entries: list[list[Any]] = [
            [self._place(entry.reference), entry, _NOTHING]
            for entry in manifest
            if not entry.same_as
        ]

    def holds(self, function: object, arguments: Mapping[str, Any]) -> bool:
        return self.values(function, arguments) is not None

    def values(self, function: object, arguments: Mapping[str, Any]) -> list[Any] | None:
        """All that the manifest names, or None if it does not hold."""
        values = [function if root is None else arguments[root] for root in self._roots]
        try:
            for take, owner in self._ways:
                values.append(take(values[owner]))
        except (LookupError, AttributeError, TypeError, ValueError):
            return None
        for watched in self._entries:
            place, entry, accepted = watched
            value = values[place]
            if value is not accepted and (token := _token(value, entry.hidden)) is not accepted:
                if fingerprint(value, entry.hidden) != entry.fingerprint:
                    return None
                watched[2] = _NOTHING if token is None else token
        for first, second in self._aliases:
            if values[first] is not values[second]:
                return None
        return values

    def _place(self, reference: Reference) -> int:
        if reference not in self.places:
            root, steps = reference
            self._ways.append((_taker(steps[-1]), self._place(Reference(root, steps[:-1]))))
            self.places[reference] = len(self.places)
        return self.places[reference]


_NOTHING, _A_FLOAT, _A_SMALL_INT = object(), object(), object()
_UNCHANGING = (
    types.ModuleType,
    types.BuiltinFunctionType,
    np.ufunc,
    type(np.where),
    Alias,
    str,
    int,
    float,
)


def _token(value: Any, hidden: bool) -> object:
    """An object that only values with the same fingerprint have, if there is one to keep."""
    kind = type(value)
    if kind is types.FunctionType:
        return value.__code__
    if hidden and kind is float:
        return _A_FLOAT
    if hidden and kind is int and abs(value) <= MAX_NARROW_SPAN:
        return _A_SMALL_INT
    is_dtype = kind is type and issubclass(value, np.generic)
    return value if is_dtype or isinstance(value, _UNCHANGING) else None


def _taker(step: Step) -> Callable[[Any], Any]:
    kind, key = step
    if kind == "global" and key not in vars(builtins):
        return lambda owner: owner.__globals__[key]
    if kind == "attribute":
        return operator.attrgetter(key)
    return operator.itemgetter(key) if kind == "item" else step.take
