"""Where in an array an update lands, and between which barriers. `ownership` goes by these."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from polykern.transpiler.analysis.integers.atoms import Atoms
from polykern.transpiler.analysis.integers.forms import ONE, ZERO, Atom, Facts, Form
from polykern.transpiler.conditions import Given
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.types import Buffer, Pointer


class Stretch:
    """The code from one barrier to the next, or a part of that. All the work-items of a group go
    through the same stretches in the same order."""

    def __init__(self, *earlier: Stretch) -> None:
        self.earlier = [*earlier]  # that lead to it with no barrier between

    @staticmethod
    def after(paths: Sequence[Stretch]) -> Stretch:
        return Stretch(*paths) if len(set(paths)) > 1 else paths[0]

    def follows(self, other: Stretch) -> bool:
        """Whether it can be reached from the other with no barrier between."""
        found = [*self.earlier]
        for stretch in found:
            found += [each for each in stretch.earlier if each not in found]
        return other in found


class Location(NamedTuple):
    """What a pointer leads to: the index on each axis of a whole array."""

    array: ir.Var  # a parameter of the kernel, or a buffer
    strides: tuple[Form, ...]  # of that array, in elements
    indices: tuple[Form, ...]

    @property
    def is_strided(self) -> bool:
        terms = (atom.term for stride in self.strides for atom in stride.atoms)
        return any(isinstance(term, Given) and term.part == "stride" for term in terms)


class Access(NamedTuple):
    """One execution of an update, or of an atomic. What is None is not known."""

    statement: ir.Stmt
    array: ir.Expr
    members: tuple[str, ...]
    location: Location | None
    facts: Facts
    stretch: Stretch | None


def is_written(parameter: ir.Var) -> bool:
    """Of vendor code, whose types say so."""
    return isinstance(parameter.type, Pointer) and parameter.type.writable


def start_of(array: ir.Var, strides: Sequence[Form], merges_axes: bool) -> Location:
    """Where views merge axes, different indices may be one element, so only offsets are told."""
    start = Location(array, tuple(strides), (ZERO,) * len(strides))
    return Location(array, (ONE,), (ZERO,)) if merges_axes and not start.is_strided else start


def packed_strides(lengths: Sequence[Form]) -> list[Form]:
    """Of a contiguous array whose axes after the first have these lengths."""
    return [*itertools.accumulate(lengths[::-1], Form.__mul__, initial=ONE)][::-1]


Step = tuple[Form, Form]  # an index, and its stride


class Offsets:
    """Each offset is an atom, which stands for some steps along axes."""

    def __init__(self, atoms: Atoms, range: Interval) -> None:
        self._atoms, self._range = atoms, range
        self._steps: dict[Form, list[Step]] = {}

    def __contains__(self, offset: Form) -> bool:
        return offset in self._steps

    def of(self, steps: Iterable[Step]) -> Form:
        offset = Form.of(self._atoms.new(self._range))
        self._steps[offset] = [*steps]
        return offset

    def steps(self, offset: Form) -> list[Step]:
        return self._steps.get(offset, [(offset, ONE)])

    def moved(self, start: Location, indices: Sequence[Form]) -> Location | None:
        """By an `Element`'s indices: one for each axis, or else an offset."""
        if len(indices) > len(start.indices) and isinstance(buffer := start.array.type, Buffer):
            strides = packed_strides([*map(Form.of, buffer.shape[1:])])
            indices = [sum(map(Form.__mul__, indices, strides), ZERO)]
        if len(indices) > 1:
            return start._replace(indices=tuple(map(Form.__add__, start.indices, indices)))
        if ZERO in start.strides:  # it is compiled for an empty axis
            return None
        moved = [*start.indices]
        for index, stride in self.steps(indices[0]):
            # A view's axis runs along one of its array's. That is the first whose stride divides
            # its own, or else its step is so long that it has only one element.
            for axis, unit in enumerate(start.strides):
                step, rest = stride.divided(unit)
                if rest == ZERO and (step.precedes(0) or len(moved) == 1):
                    moved[axis] += index * step
                    break
            else:
                return None
        return start._replace(indices=tuple(moved))


def is_uniform(atom: Atom, given: set[Atom]) -> bool:
    """Whether work-items of one group agree on it in each stretch, if they do on those given."""
    found = [atom]
    for each in found:
        if each < 0 or each in given:
            continue
        if each.loop and each.loop.waits:
            sources = [each.loop.first[each], each.loop.next.get(each, ZERO)]
        elif not (sources := [each.counts] if each.counts else [*each.operands]):
            return False
        found += {source for form in sources for source in form.atoms}.difference(found)
    return True
