"""What a compilation looked up, so that a later call can recheck it without parsing.

A kernel may read globals, closure cells, defaults and attributes, and so may its helpers. The
*manifest* lists the way to each such value, with a fingerprint of what was assumed of it.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from polykern.runtime.compile.aspects import quick_test
from polykern.runtime.compile.fingerprints import fingerprint
from polykern.transpiler.adapters import adapted
from polykern.transpiler.specialisation import Capture, Reference, Step


class Lookups(dict[Reference, Any]):
    """The values of one launch. Each is looked up once, so what is checked is what is passed,
    whatever a property or another thread does meanwhile."""

    def __init__(self, function: Any, arguments: Mapping[str, Any]) -> None:
        super().__init__({Reference(name): value for name, value in arguments.items()})
        self[Reference(None)] = self.function = function
        # For what had to be adapted: the value that was found, and the function that adapted it.
        self.originals: dict[Reference, tuple[Any, Callable[[Any], Any]]] = {}

    def __missing__(self, reference: Reference) -> Any:
        root, steps = reference
        found = steps[-1].find(self[Reference(root, steps[:-1])])
        if (value := adapted(found)) is not found:
            # What is one object by two ways stays one.
            earlier = (self[way] for way, (each, _) in self.originals.items() if each is found)
            value, self.originals[reference] = next(earlier, value), (found, adapted)
        self[reference] = value
        return value


class Assumption(NamedTuple):
    reference: Reference
    hidden: bool
    fingerprint: str
    same_as: Reference | None = None  # if given, all that counts is being that very object


Manifest = tuple[Assumption, ...]


def _assumed(capture: Capture) -> Assumption:
    reference, value, hidden, same_as = capture
    return Assumption(reference, hidden, "" if same_as else fingerprint(value, hidden), same_as)


def manifest_of(captures: Iterable[Capture]) -> Manifest:
    # An owner is checked before anything is looked up in it.
    return tuple(
        sorted(dict.fromkeys(map(_assumed, captures)), key=lambda entry: len(entry.reference.steps))
    )


# How to take a value from the one in an earlier place; what is assumed of it, unless it is only on
# the way to another; and the quick test of the last value that was right.
_Row = tuple[Callable[[Any], Any], int, Reference, Assumption | None, Callable[[Any], bool] | None]


class Watch:
    """Checks one manifest again and again, and remembers how to accept the usual values quickly."""

    def __init__(self, manifest: Manifest) -> None:
        self.places = {Reference(None): 0}  # in `values`, which has the arguments next
        self._rows: list[_Row] = []
        for assumption in manifest:
            if assumption.same_as:
                self._place(assumption.same_as)
            self._add(assumption.reference, assumption)

    def values(self, function: object, arguments: Mapping[str, Any]) -> list[Any] | None:
        """All that the manifest names, or None if it does not hold."""
        values = [function, arguments]
        return None if self._first_broken(values, None) else values

    def first_broken(self, lookups: Lookups) -> Assumption | None:
        """The same check, of the values that one launch has looked up, or will pass."""
        return self._first_broken([lookups.function, None], lookups)

    def _first_broken(self, values: list[Any], lookups: Lookups | None) -> Assumption | None:
        for take, owner, reference, assumption, passes in self._rows:
            try:
                value = take(values[owner]) if lookups is None else lookups[reference]
            except (LookupError, AttributeError, TypeError, ValueError):
                rest = self._rows[len(values) - 2 :]
                return next(needing for *_, needing, _ in rest if needing)
            if assumption and not (passes and passes(value)):
                if assumption.same_as:
                    if value is not values[self.places[assumption.same_as]]:
                        return assumption
                elif fingerprint(value, assumption.hidden) != assumption.fingerprint:
                    return assumption
                elif test := quick_test(value, assumption.hidden):
                    self._rows[len(values) - 2] = take, owner, reference, assumption, test
            values.append(value)
        return None

    def _place(self, reference: Reference) -> int:
        if reference not in self.places:
            self._add(reference, None)
        return self.places[reference]

    def _add(self, reference: Reference, assumption: Assumption | None) -> None:
        root, steps = reference
        take: Callable[[Any], Any]
        if reference in self.places:
            take, owner = (lambda value: value), self.places[reference]
        elif steps:
            take, owner = _taker(steps[-1]), self._place(Reference(root, steps[:-1]))
        else:
            take, owner = operator.itemgetter(root), 1
        self.places.setdefault(reference, len(self._rows) + 2)
        self._rows.append((take, owner, reference, assumption, None))


def _taker(step: Step) -> Callable[[Any], Any]:
    """`step.take`, or a quicker form of it."""
    kind, key = step
    if kind == "global" and key not in vars(builtins):
        return lambda owner: owner.__globals__[key]
    if kind == "attribute":
        return operator.attrgetter(key)
    return operator.itemgetter(key) if kind == "item" else step.take
