"""How each value varies between the lanes of a pack.

A *uniform* value is the same in all of them. A *linear* one is an integer that grows by a uniform
*slope* from each lane to the next, wrapping as its type does. Both stay scalars, which hold the
value of the pack's first lane. Any other value is *varying*, and needs registers.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from polykern.targets.cpu.groups.variance import Variance
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Scalar

LINEAR_TYPES = (Scalar.INT32, Scalar.UINT32, Scalar.INT64, Scalar.UINT64)
_MONOTONIC = {
    *("add", "sub", "mul", "div", "fma", "shr", "floor_div", "from_end"),
    *("min", "max", "minimum", "maximum", "floor", "ceil", "trunc", "rint"),
}
_MAX_SLOPE = 1 << 16  # with which a value wraps at most once in a pack


class Lifetimes:
    """Where each variable is last read. The block has declarations."""

    def __init__(self, block: ir.Block) -> None:
        self._position = 0
        self._last_reads: dict[ir.Var, int] = {}
        self._declared: dict[ir.Var, int] = {}  # within so many loops
        self._ends: dict[int, tuple[int, int]] = {}  # by a block's id, with the loops around it
        self._visit(block, 0)

    def _visit(self, block: ir.Block, loops: int) -> None:
        for statement in block:
            self._position += 1
            self._last_reads |= dict.fromkeys(variables_read(statement), self._position)
            self._declared |= dict.fromkeys(traversal.declared(statement), loops)
            for inner in traversal.blocks(statement):
                self._visit(inner, loops + (not isinstance(statement, ir.If)))
                self._ends[id(inner)] = self._position, loops

    def outlives(self, var: ir.Var, block: ir.Block) -> bool:
        """Whether a lane may read a variable once it has skipped or left a branch or a loop."""
        if var not in self._declared or id(block) not in self._ends:
            return True
        end, loops = self._ends[id(block)]
        return self._last_reads.get(var, 0) > end or loops > self._declared[var]


class Shapes:
    def __init__(
        self, block: ir.Block, lane: ir.Var | None, varying: Iterable[ir.Var] = ()
    ) -> None:
        self.lane = lane
        self.lifetimes = Lifetimes(block)
        seeds = set(varying)
        self.variance = Variance(block, [*seeds, *filter(None, [lane])], self.lifetimes.outlives)
        # A literal, or a variable that is to be assigned beside the linear one.
        self.slopes: dict[ir.Var, ir.Expr] = {}
        self._rejected = seeds
        self._values = {
            s.var: s.value
            for s in traversal.statements(block)
            if isinstance(s, ir.Assign) and s.declares == "const"
        }
        if lane:
            self.slopes[lane] = builder.number(1, builder.scalar(lane))
            statements = list(traversal.statements(block))
            while sum(map(self._learn, statements)):
                pass

    def _learn(self, statement: ir.Stmt) -> bool:
        """Whether the statement changes what is known of its variables."""
        match statement:
            case ir.Assign(var, value) if self.varies(var):
                return self._meet(var, None if self.variance.is_masked(var) else self.slope(value))
            case ir.For(counter, start, _, step) if self.varies(counter):
                return self._meet(counter, None if self.varies(step) else self.slope(start))
            case ir.Declare(var, zeroed=True) if self.varies(var):
                return self._meet(var, None)
        assigned = filter(self.varies, traversal.assigned(statement))
        return sum(self._meet(var, None) for var in assigned) > 0

    def _meet(self, var: ir.Var, slope: ir.Expr | None) -> bool:
        known = self.slopes.get(var)
        if var in self._rejected:
            return False
        if slope is None or var.type not in LINEAR_TYPES:
            self._rejected.add(var)
            return self.slopes.pop(var, None) is not None
        if known == slope or isinstance(known, ir.Var):
            return False
        is_constant = known is None and isinstance(slope, ir.Literal)
        self.slopes[var] = (
            slope if is_constant else builder.temporary(f"{var.name}_slope", var.type)
        )
        return True

    def add_varying(self, var: ir.Var) -> ir.Var:
        self.variance.add([var])
        return var

    def varies(self, expression: ir.Expr) -> bool:
        """Whether it is not uniform."""
        return self.variance.varies(expression)

    def needs_registers(self, var: ir.Var) -> bool:
        return self.varies(var) and var not in self.slopes

    def slope(self, value: ir.Expr) -> ir.Expr | None:
        """Of an integer, in its type. None if it is varying."""
        type = value.type
        if type not in LINEAR_TYPES:
            return None
        assert isinstance(type, Scalar)
        if not self.varies(value):
            return builder.number(0, type)
        match value:
            case ir.Var():
                return self.slopes.get(value)
            # Any other value might wrap within a pack, which a wider type would show.
            case ir.Cast(operand) if operand is self.lane or _bits(operand) >= type.bits:
                slope = self.slope(operand)
                return slope and _folded(builder.cast(slope, type))
            case ir.Op("add" | "sub" | "neg" as name, operands):
                slopes = [slope for slope in map(self.slope, operands) if slope]
                return _folded(builder.op(name, *slopes)) if len(slopes) == len(operands) else None
            case ir.Op("mul" | "shl" as name, (left, right)) if not self.varies(right):
                slope = self.slope(left)
                return slope and _folded(builder.op(name, slope, right))
            case ir.Op("mul", (left, right)) if not self.varies(left):
                slope = self.slope(right)
                return slope and _folded(builder.op("mul", slope, left))
            case ir.Select(condition, if_true, if_false) if not self.varies(condition):
                first, second = self.slope(if_true), self.slope(if_false)
                if first and second:
                    return first if first == second else ir.Select(condition, first, second, type)
        return None

    def throughout(self, condition: ir.Expr, lanes: ir.Expr, holds: bool = True) -> ir.Expr | None:
        """A uniform test that a condition has this outcome in so many lanes. Only the first and
        the last count, if it compares linear values with uniform ones."""
        if accesses.loads(condition):
            return None
        if not self.varies(condition):
            return condition if holds else builder.negation(condition)
        match condition:
            case ir.Op("logical_not", (operand,)):
                return self.throughout(operand, lanes, not holds)
            case ir.Op("logical_and" | "logical_or" as name, operands):
                first, second = (self.throughout(operand, lanes, holds) for operand in operands)
                join = builder.all_of if (name == "logical_and") == holds else builder.any_of
                return first and second and join([first, second])
            case ir.Op("lt" | "le" | "gt" | "ge", operands):
                slopes = list(map(self.constant_slope, operands))
                if (
                    None in slopes
                    or slopes.count(0) != 1
                    or max(abs(s or 0) for s in slopes) > _MAX_SLOPE
                ):
                    return None
                slope, first = next(
                    (s, value) for s, value in zip(slopes, operands, strict=True) if s
                )
                steps = builder.cast(builder.op("sub", lanes, 1), builder.scalar(first))
                last = builder.op("add", first, builder.op("mul", steps, slope))
                at_last = replace(
                    condition, operands=tuple(last if e is first else e for e in operands)
                )
                ends = [end if holds else builder.negation(end) for end in (condition, at_last)]
                return builder.all_of([*ends, builder.op("lt" if slope > 0 else "gt", first, last)])
        return None

    def creeps(self, value: ir.Expr) -> bool:
        """Whether it is like `j // 2` or `int(j * scale)`, which may rise by little in a pack."""
        match value:
            case _ if self.slope(value):
                return self.constant_slope(value) == 1
            case ir.Var():
                return value in self._values and self.creeps(self._values[value])
            case ir.Op(name) | ir.Call(ir.Function(name, prelude=True)) if name not in _MONOTONIC:
                return False
            case ir.Op() | ir.Cast() | ir.Call(ir.Function(prelude=True)):
                varying = list(filter(self.varies, traversal.operands(value)))
                return len(varying) == 1 and self.creeps(varying[0])
        return False

    def is_partner(self, value: ir.Expr) -> bool:
        """Whether it is like `lid ^ step`."""
        match value:
            case ir.Var() if value in self._values:
                return self.is_partner(self._values[value])
            case ir.Op("bit_xor", operands):
                return set(map(self.constant_slope, operands)) == {0, 1}
        return False

    def constant_slope(self, value: ir.Expr) -> int | None:
        slope = self.slope(value)
        return integer_value(slope) if slope else None


def _bits(value: ir.Expr) -> int:
    return value.type.bits if isinstance(value.type, Scalar) else 0


def _folded(slope: ir.Expr) -> ir.Expr:
    type = builder.scalar(slope)
    match slope:
        case ir.Op("shl", (value, count)) if (bits := integer_value(count)) in range(type.bits - 1):
            return _folded(builder.op("mul", value, 1 << (bits or 0)))
    known = integer_value(slope)
    return slope if known is None else ir.Literal(known, type)
