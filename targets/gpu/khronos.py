"""What SYCL and OpenCL share: subgroups, halves and wide atomics are a device's to offer."""

from __future__ import annotations

from abc import ABC
from dataclasses import replace

from polykern.targets import lacking
from polykern.targets.emitted import USUAL_WIDTH, Adaptations
from polykern.targets.emulated_subgroups import emulate, needs_masks
from polykern.targets.gpu.flat_groups import flatten
from polykern.targets.gpu.writer import GpuWriter
from polykern.transpiler.analysis.subgroups import uses_subgroups
from polykern.transpiler.analysis.uniformity import Level, uniformity
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar

# For each shuffle, its second operand and the lane that it reads. Unsigned, a lane below the first
# comes out past the last.
SOURCES = {
    "shuffle": ("source", "source"),
    "shuffle_up": ("delta", "lane - delta"),
    "shuffle_down": ("delta", "lane + delta"),
    "shuffle_xor": ("mask", "lane ^ mask"),
}


class KhronosWriter(GpuWriter, ABC):
    def __init__(self, kernel: ir.Kernel, adaptations: Adaptations) -> None:
        self.features = adaptations.features
        if not self.features.half_arithmetic:
            types = {t: name for t, name in self.language.types.items() if not t.is_half}
            self.language = replace(self.language, types=types, half_operators=frozenset())
        self._masked = self._flat = False
        self.uses_subgroups = False  # the device's own
        super().__init__(kernel, adaptations)
        tangled = self._masked or (self.has(ir.Barrier) and _has_divergent_loop(self.kernel))
        self.plan = replace(self.plan, flat_group=self._flat, tangled=tangled)

    @property
    def required_width(self) -> int | None:
        return self.features.subgroup_size if self.uses_subgroups else None

    def prepare(self, kernel: ir.Kernel) -> ir.Kernel:
        kernel, width = super().prepare(kernel), self.features.subgroup_size
        if not uses_subgroups(kernel.function):
            return kernel
        if not self.features.subgroups:
            self._masked = needs_masks(kernel, width or USUAL_WIDTH)
            return emulate(kernel, width or USUAL_WIDTH)
        self._flat = True
        if not self.features.diverging_subgroups and needs_masks(kernel, width or USUAL_WIDTH):
            # Flat all the same, so that one launcher serves both texts.
            self.features, self._masked = replace(self.features, subgroups=False), True
            return flatten(emulate(kernel, width or USUAL_WIDTH))
        self.uses_subgroups = True
        return flatten(_with_width(kernel, width) if width else kernel)

    def has_primitive(self, collective: ir.Collective, type: Scalar) -> bool:
        """Other operators and narrower types are extensions. A vendor's `min` drops a NaN."""
        operators = ("add", "min", "max") if type.is_integer else ("add",)
        return self.features.subgroups and collective.operator in operators and type.bits >= 32

    def check(self, kernel: ir.Kernel) -> None:
        super().check(kernel)
        offered = {"64-bit atomics": self.features.wide_atomics, "fences": self.features.fences}
        if missing := {name for name in offered if not offered[name]}:
            lacking.refuse(kernel, f"this {self.title} device", missing)


def _with_width(kernel: ir.Kernel, width: int) -> ir.Kernel:
    """As a constant, which unrolls loops, and which holds in a group that is narrower too."""
    constants: dict[Scalar, ir.Constant] = {}

    def change(node: ir.Expr) -> ir.Expr:
        if isinstance(node, ir.Id) and node.kind == "subgroup_size":
            constant = ir.Constant("SUBGROUP_SIZE", ir.Literal(width, node.type))
            return constants.setdefault(node.type, constant)
        return node

    body = traversal.rewrite_block(kernel.function.body, change)
    return replace(kernel, function=replace(kernel.function, body=body))


def _has_divergent_loop(kernel: ir.Kernel) -> bool:
    """Whether only part of a group may come to some loop. A helper's arguments may all vary."""
    loops: set[ir.Function] = set()  # the functions that run one
    for function in traversal.functions(kernel.function):
        arguments = [Level.LANE] * len(function.parameters) * (function is not kernel.function)
        levels = uniformity(function, kernel.group_size, arguments)
        for statement in traversal.statements(function.body):
            nodes = (statement, *traversal.expressions(statement))
            calls = {node.function for node in nodes if isinstance(node, ir.Call | ir.Invoke)}
            if isinstance(statement, ir.While | ir.For) or calls & loops:
                loops.add(function)
                if levels.control(statement) > Level.GROUP:
                    return True
    return False
