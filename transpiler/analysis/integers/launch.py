"""The forms of what a launch gives its kernel: ids, shapes, strides and integer arguments."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from polykern.transpiler.analysis.integers import places
from polykern.transpiler.analysis.integers.atoms import Atoms
from polykern.transpiler.analysis.integers.forms import Atom, Form, Monomial, Rule
from polykern.transpiler.analysis.integers.states import Value, unknown
from polykern.transpiler.conditions import Given, fixed_lengths
from polykern.transpiler.formulas import is_computed
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval, whole
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import MAX_NARROW_SPAN, Reference

_MAX_WIDE_SPAN = 1 << 62
_USUAL_RANGE = 1 << 10


class LaunchValues:
    def __init__(self, atoms: Atoms, kernel: ir.Kernel, subgroup_widths: Interval) -> None:
        self._atoms = atoms
        self.index_type, self.group_size = kernel.index_type, kernel.group_size
        self._most = MAX_NARROW_SPAN if kernel.index_type is Scalar.INT32 else _MAX_WIDE_SPAN
        self._axes: dict[Reference | None, list[Atom]] = defaultdict(list)
        self.ids: dict[tuple[str, int], Form] = {}
        for axis in range(kernel.rank):
            self._add_axis(axis, kernel.group_size[axis] if kernel.group_size else None)
        if kernel.rank == 1 and not kernel.group_size:
            self._axes[None][0].least_usual = _USUAL_RANGE
        if kernel.group_size:
            self._add_subgroups(math.prod(kernel.group_size), subgroup_widths)
        self._fixed = fixed_lengths(kernel.conditions)
        bound = dict(zip(kernel.function.parameters, kernel.bindings, strict=False))
        self.arguments = [
            self._argument(var, bound[var]) if var in bound else unknown(atoms, var.type)
            for var in kernel.function.parameters
        ]
        given = dict(zip(kernel.bindings, self.arguments, strict=False))
        for at, (var, binding) in enumerate(bound.items()):
            if binding.part == "pointer":
                self.arguments[at] = places.start_of(
                    var, _strides(binding.reference, given), kernel.merges_axes
                )

    @property
    def spans(self) -> set[Monomial]:
        """The products that are at most `MAX_NARROW_SPAN`."""
        narrow = self.index_type is Scalar.INT32
        return {tuple(sorted(axes)) for axes in self._axes.values() if narrow}

    def _add_axis(self, axis: int, group_size: int | None) -> None:
        if not group_size:
            size = self._given(Given("global_size", None, axis), Interval(1, self._most))
            self.ids["global_size", axis], self.ids["global_id", axis] = size, self._below(size)
            return
        count = self._given(Given("num_groups", None, axis), Interval(1, self._most // group_size))
        group, local = self._below(count), self._below(Form.of(group_size))
        self.ids["num_groups", axis], self.ids["global_size", axis] = count, count * group_size
        self.ids["group_id", axis], self.ids["local_id", axis] = group, local
        self.ids["global_id", axis] = group * group_size + local

    def _add_subgroups(self, items: int, widths: Interval) -> None:
        width = Form.of(widths.low if widths.low == widths.high else self._atoms.new(widths))
        subgroup = self._atoms.new(Interval(0, (items - 1) // widths.low))
        lane = self._atoms.new(Interval(0, min(items, widths.high) - 1))
        subgroup.rules = [Rule(-width * subgroup + items - 1)]
        lane.rules = [Rule(width - 1 - lane), Rule(-width * subgroup + items - 1 - lane)]
        self.ids["subgroup_size", 0] = width
        self.ids["subgroup_id", 0], self.ids["lane_id", 0] = Form.of(subgroup), Form.of(lane)

    def _below(self, size: Form) -> Form:
        if size.value == 1:
            return Form.of(0)
        atom = self._atoms.new(Interval(0, size.range.high - 1))
        atom.rules = [Rule(size - 1 - atom)] if size.value is None else ()
        atom.is_dense = True
        return Form.of(atom)

    def _argument(self, var: ir.Var, binding: ir.Binding) -> Value:
        if not (isinstance(var.type, Scalar) and var.type.is_integer):
            return unknown(self._atoms, var.type)
        assert binding.part != "pointer"
        is_tested = var.type is Scalar.INT and not is_computed(binding.reference)  # by its size
        values = {
            "value": whole(self.index_type if is_tested else var.type),
            "shape": Interval(0, self._most),
            "stride": Interval(-self._most, self._most),
        }
        given = Given(binding.part, binding.reference, binding.axis)
        if given in self._fixed:
            return Form.of(self._fixed[given])
        return self._given(given, values[binding.part])

    def _given(self, given: Given, values: Interval) -> Form:
        atom = self._atoms.new(values, given)
        if given.part not in ("value", "stride"):
            self._axes[given.reference].append(atom)
        return Form.of(atom)


def _strides(array: Reference, given: Mapping[ir.Binding, Value]) -> list[Form]:
    """A contiguous array is passed none of them, and one of contiguous rows not the last."""
    own = {
        (binding.part, binding.axis): value
        for binding, value in given.items()
        if binding.reference == array and isinstance(value, Form)
    }
    shape = [value for (part, _), value in own.items() if part == "shape"]
    packed = places.packed_strides(shape[1:])
    return [own.get(("stride", axis), stride) for axis, stride in enumerate(packed)]
