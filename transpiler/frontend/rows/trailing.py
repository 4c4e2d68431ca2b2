"""The short axes at the end of an array, as in `(n, 3)`, for a target that gains by knowing them.

With a constant step between rows, a vectoriser can load and permute where it would have to gather.
Unlike the lengths that lowering asks for, these stay variables until the passes have decided every
type and test, so they cannot change what a kernel means.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from polykern.transpiler.conditions import Given
from polykern.transpiler.frontend.rows.axes import Axes
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

_LONGEST = 8  # of each axis
_POSITIONS = ("global_id", "local_id", "group_id", "lane_id", "subgroup_id")
_ID = Given("global_size", None, 0)  # stands for any of those

_Sources = frozenset[Given]  # the lengths that an integer is computed from, and perhaps `_ID`
_NONE: _Sources = frozenset()


def short_trailing_axes(
    function: ir.Function, bindings: Sequence[ir.Binding], axes: Axes, most_elements: int
) -> Iterator[tuple[Given, tuple[int, int]]]:
    """The least and the most that the variant is for: one length for each short axis from the
    last one back, and then all the longer lengths for the axis that ends the run."""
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
    used, spread = traversal.mentions(function.body), _Spread()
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
                if axis in spread.axes or var not in used or not axes.allows_short:
                    break
                length, most = axes.range_if_short(axis, min(room, _LONGEST))
                yield axis, (length, most)
                if not 0 < length == most:
                    break
            if not (room := room // length):
                break


class _Spread:
    """Finds the axes that work-items are spread along: those that are indexed with an id. Their
    lengths are a problem's size, however small. One pass will do, as only speed depends on it."""

    def __init__(self) -> None:
        self.axes: set[Given] = set()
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
            case ir.Id(kind) if kind in _POSITIONS:
                return frozenset([_ID])
            case ir.Call(function):
                return self.results(function, found)[0]
            case ir.Bounded():
                index, extent = found
                self.axes |= extent if _ID in index else _NONE
                return index
            case ir.Element() | ir.Lookup() | ir.Address():
                return _NONE
        return _NONE.union(*found)
