"""Variables that are cheap functions of the lane: ids, and the indices and tests made of them.

A formula reads no memory and nothing that changes, so it can be computed again anywhere in its
variable's scope, for any lane.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from polykern.targets.cpu.groups.variance import Variance
from polykern.transpiler.analysis.costs import is_cheap
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.types import Buffer, Scalar

MAX_NODES = 48  # of a formula, with those that it reads written out


def parts(expression: ir.Expr) -> Iterator[ir.Expr]:
    """The operands that are evaluated, which the element of an `Address` is not."""
    return traversal.operands(
        expression.element if isinstance(expression, ir.Address) else expression
    )


class Formulas:
    """The formulas of a block that is run for each of `lanes`, the last of them the fastest."""

    def __init__(self, block: ir.Block, lanes: Sequence[ir.Var]) -> None:
        self.lane = lanes[-1]
        self.variance = Variance(block, lanes)
        self.definitions: dict[ir.Var, ir.Assign] = {}
        self._block = block
        self.lanes = lanes
        self._sizes: dict[ir.Var, int] = {}
        self._changing: set[ir.Var] = set()
        self._find()

    def assume_varying(self, variables: Sequence[ir.Var]) -> None:
        self.variance.add(variables)
        self._find()

    def _find(self) -> None:
        statements = list(traversal.statements(self._block))
        counts = Counter(traversal.writes(self._block))
        self._changing = {var for var, count in counts.items() if count > 1}
        self._changing.update(s.var for s in statements if isinstance(s, ir.Declare))
        self._sizes = dict.fromkeys(self.lanes, 1)
        self.definitions = {}
        for statement in statements:
            if not isinstance(statement, ir.Assign) or statement.var in self._changing:
                continue
            if self.varies(statement.var) and (size := self._size(statement.value)) <= MAX_NODES:
                self._sizes[statement.var] = size
                self.definitions[statement.var] = statement

    def _size(self, expression: ir.Expr) -> int:
        if isinstance(expression, ir.Var):
            is_fixed = self.is_fixed(expression) or isinstance(expression.type, Buffer)
            return self._sizes.get(expression, 1 if is_fixed else MAX_NODES + 1)
        own = 1 if is_cheap(expression) else MAX_NODES + 1
        return own + sum(map(self._size, parts(expression)))

    def varies(self, expression: ir.Expr) -> bool:
        return self.variance.varies(expression)

    def is_fixed(self, var: ir.Var) -> bool:
        """Whether a variable has one value, for all lanes, throughout its scope."""
        return var not in self._changing and not self.varies(var)

    def is_assigned_once(self, var: ir.Var) -> bool:
        return var not in self._changing

    def resolve(self, expression: ir.Expr) -> ir.Expr:
        """Looks through a formula's name."""
        while isinstance(expression, ir.Var) and expression in self.definitions:
            expression = self.definitions[expression].value
        return expression

    def written_out(self, expression: ir.Expr, values: Mapping[ir.Var, ir.Expr] = {}) -> ir.Expr:
        def change(node: ir.Expr) -> ir.Expr:
            if not isinstance(node, ir.Var):
                return fold(node)
            if node in self.definitions:
                return traversal.rewrite(self.definitions[node].value, change)
            return values.get(node, node)

        return traversal.rewrite(expression, change)

    def at(self, expression: ir.Expr, lane: ir.Expr | int) -> ir.Expr:
        """An expression that has a slope, for one lane."""
        value = builder.number(lane, builder.scalar(self.lane)) if isinstance(lane, int) else lane
        return self.written_out(expression, {self.lane: value})

    def slope(self, expression: ir.Expr) -> int | None:
        """What each lane adds to the value of the one before, if that is a known number."""
        if not self.varies(expression):
            return 0
        expression = self.resolve(expression)
        if expression is self.lane:
            return 1
        if expression.type not in (Scalar.INT32, Scalar.INT64):
            return None
        match expression:
            case ir.Cast(operand, Scalar.INT64):
                return self.slope(operand)
            case ir.Op("neg", (operand,)):
                return _times(self.slope(operand), -1)
            case ir.Op("add" | "sub" as name, (left, right)):
                first, second = self.slope(left), self.slope(right)
                if first is not None and second is not None:
                    return first + second if name == "add" else first - second
            case ir.Op("mul", (left, right)):
                if (factor := integer_value(left)) is not None:
                    return _times(self.slope(right), factor)
                return _times(self.slope(left), integer_value(right))
        return None

    def element_slope(self, element: ir.Element) -> int | None:
        """How many elements apart the accesses of neighbouring lanes are, if that is known."""
        *outer, last = element.indices
        return None if any(map(self.varies, (element.array, *outer))) else self.slope(last)


def _times(slope: int | None, factor: int | None) -> int | None:
    return None if slope is None or factor is None else slope * factor
