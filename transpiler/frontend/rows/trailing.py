"""The short axes at the end of an array, as in `(n, 3)`, for a target that gains by knowing them.

With a constant step between rows, a vectoriser can load and permute where it would have to gather.
Unlike the lengths that lowering asks for, these stay variables until the passes have decided every
type and test, so they cannot change what a kernel means.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from polykern.transpiler.conditions import Given
from polykern.transpiler.frontend.rows.axes import Axes
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

_LONGEST = 8  # of each axis
_MOST_CHANNELS = 6  # more fill enough of a vector themselves
_POSITIONS = ("global_id", "local_id", "group_id", "lane_id", "subgroup_id")
_ID = Given("global_size", None, 0)  # stands for any of those
_LAST_ID = Given("global_size", None, 1)  # but this for the last of a plain kernel's several

_Sources = frozenset[Given]  # the lengths that an integer is computed from, and perhaps ids
_NONE: _Sources = frozenset()


class Trailing(NamedTuple):
    axis: Given
    bounds: tuple[int, int]  # the least and the most that the variant is for
    has_channels: bool  # the last id indexes it, as in `rgb[y, x, c]`


def short_trailing_axes(kernel: ir.Kernel, axes: Axes, most_elements: int) -> Iterator[Trailing]:
    """One length for each short axis from the last one back, and then all the longer lengths for
    the axis that ends the run."""
    function, bindings = kernel.function, kernel.bindings
    parameters = {
        var: Given("shape", binding.reference, binding.axis)
        for var, binding in zip(function.parameters, bindings, strict=True)
        if binding.part == "shape" and binding.axis
    }
    strided = {binding.reference for binding in bindings if binding.part == "stride"}
    arrays = defaultdict(list)
    for var, axis in parameters.items():
        if axis.reference not in strided and axes.is_known(axis):
            arrays[axis.reference].append((var, axis))
    if not arrays:
        return
    last_id = kernel.rank - 1 if kernel.rank > 1 and not kernel.cooperative else None
    used, spread = traversal.mentions(function.body), _Spread(last_id)
    spread.results(
        function,
        tuple(
            frozenset([parameters[v]]) if v in parameters else _NONE for v in function.parameters
        ),
    )
    for trailing in arrays.values():
        room = most_elements
        for var, axis in reversed(trailing):
            if not (length := axes.length(axis)):
                ids = spread.ids[axis]
                has_channels = ids == {_LAST_ID} and var is trailing[-1][0]
                if (ids and not has_channels) or var not in used or not axes.allows_short:
                    break
                longest = _MOST_CHANNELS if has_channels else _LONGEST
                length, most = axes.range_if_short(axis, min(room, longest))
                yield Trailing(axis, (length, most), has_channels)
                if not 0 < length == most:
                    break
            if not (room := room // length):
                break


class _Spread:
    """Finds the axes that work-items are spread along: those that are indexed with an id. But for
    channels, their lengths are a problem's size, however small. One pass will do, as only speed
    depends on it."""

    def __init__(self, last_id: int | None) -> None:
        self.ids: dict[Given, _Sources] = defaultdict(frozenset)  # that index each axis
        self._last_id = last_id
        self._results: dict[tuple[ir.Function, tuple[_Sources, ...]], list[_Sources]] = {}

    def results(self, function: ir.Function, given: tuple[_Sources, ...]) -> list[_Sources]:
        if (function, given) in self._results:
            return self._results[function, given]
        results = self._results[function, given] = [_NONE] * len(function.results)
        held = dict(zip(function.parameters, given, strict=True))
        for statement in traversal.statements(function.body):
            found = tuple(self._sources(each, held) for each in traversal.operands(statement))
            assigned = traversal.assigned(statement)
            values = [_NONE.union(*found)] * len(assigned)
            if isinstance(statement, ir.Invoke):
                values = self.results(statement.function, found)
            elif isinstance(statement, ir.Return):
                results[:] = map(_NONE.union, results, found)
            for var, sources in zip(assigned, values, strict=False):
                held[var] = held.get(var, _NONE) | sources
        return results

    def _sources(self, expr: ir.Expr, held: dict[ir.Var, _Sources]) -> _Sources:
        found = tuple(self._sources(each, held) for each in traversal.operands(expr))
        match expr:
            case ir.Var():
                return held.get(expr, _NONE)
            case ir.Id("global_id", self._last_id):
                return frozenset([_LAST_ID])
            case ir.Id(kind) if kind in _POSITIONS:
                return frozenset([_ID])
            case ir.Call(function):
                return self.results(function, found)[0]
            case ir.Bounded():
                index, extent = found
                for axis in extent:
                    self.ids[axis] |= index & {_ID, _LAST_ID}
                return index
            case ir.Element() | ir.Lookup() | ir.Address():
                return _NONE
        return _NONE.union(*found)
