"""Chooses 32 or 64 bits for each of Python's ints.

As in C, an operation has 64 bits if an operand does; it also does if its result may need them. A
variable, a parameter or a result has 64 bits if any value that it is given may need them.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

from polykern.transpiler.analysis.integers import Integers, Proofs, Visit, within
from polykern.transpiler.analysis.integers.forms import Form
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.narrowing import last_steps

_NARROW, _WIDE = Scalar.INT32, Scalar.INT64
# Their result fits whatever holds their operands.
_CLOSED = (
    *("min", "max", "uniform", "floor_mod", "rem"),
    *("bit_and", "bit_or", "bit_xor", "bit_not", "shr", "shift_right"),
)

Receiver = tuple[ir.Var, ir.Expr | ir.Stmt, int]  # a variable gets this operand of this node


class Widths:
    def __init__(self, kernel: ir.Kernel, integers: Integers) -> None:
        self._integers = integers
        self._is_wide = kernel.index_type is _WIDE
        self._wide: set[ir.Var] = set()
        self._known: dict[int, Scalar] = {}
        self._relies = False  # on its proofs, which it need not while it is still deciding
        if not self._is_wide:
            self._wide.update(self._wide_arguments(kernel))
            self._settle(traversal.functions(kernel.function))
        self._known, self._relies = {}, True

    def of(self, expression: ir.Expr) -> Scalar:
        """For an expression whose type is `INT`."""
        if self._is_wide:
            return _WIDE
        if id(expression) not in self._known:
            self._known[id(expression)] = _NARROW if self._is_narrow(expression) else _WIDE
        return self._known[id(expression)]

    def operand_fits(self, node: ir.Expr | ir.Stmt, position: int) -> bool:
        """Whether it fits 32 bits there, whatever its own width."""
        operand = list(traversal.operands(node))[position]
        return self.of(operand) is _NARROW or self._accept(
            self._integers.proofs(node, functools.partial(_operand_within, position))
        )

    def _accept(self, proofs: Proofs) -> bool:
        return self._integers.rely_on(proofs) if self._relies else proofs is not None

    def _wide_arguments(self, kernel: ir.Kernel) -> Iterator[ir.Var]:
        """What the host computes may be of any size."""
        for k, var in enumerate(kernel.function.parameters):
            goals = functools.partial(_operand_within, k)
            if var.type is Scalar.INT and not self._integers.holds(kernel.function, goals):
                yield var

    def _settle(self, functions: list[ir.Function]) -> None:
        """Variables start narrow. One that is widened may widen what is computed from it."""
        pairs = [
            (function, s) for function in functions for s in traversal.statements(function.body)
        ]
        count = -1
        while count != (count := len(self._wide)):
            self._known = {}
            for function, statement in pairs:
                for var in self._too_narrow(function, statement):
                    self._wide.add(var)

    def rely_on_variables(self, function: ir.Function, statement: ir.Stmt) -> None:
        """Takes the conditions under which what a statement assigns and passes fits."""
        if not self._is_wide:
            assert not list(self._too_narrow(function, statement))

    def _too_narrow(self, function: ir.Function, statement: ir.Stmt) -> Iterator[ir.Var]:
        def is_open(var: ir.Var) -> bool:
            return var.type is Scalar.INT and var not in self._wide

        for var, node, position in _receivers(function, statement):
            if is_open(var) and not self.operand_fits(node, position):
                yield var
        if isinstance(statement, ir.Invoke):
            pairs = zip(statement.results, statement.function.results, strict=False)
            yield from (var for var, result in pairs if is_open(var) and result in self._wide)
        if isinstance(statement, ir.For) and is_open(statement.counter):
            yield from [statement.counter] * (not self._counter_fits(statement))

    def _counter_fits(self, loop: ir.For) -> bool:
        past_the_end = functools.partial(last_steps.past_the_end, _NARROW)
        bounds_fit = all(self.operand_fits(loop, position) for position in range(3))
        return bounds_fit and self._accept(self._integers.proofs(loop, past_the_end))

    def _is_narrow(self, expression: ir.Expr) -> bool:
        match expression:
            case ir.Var():
                return expression not in self._wide
            case ir.Literal(value) | ir.Constant(value=ir.Literal(value)):
                return _NARROW.holds(int(value))
            case ir.Lookup(table):
                return all(_NARROW.holds(int(item.value)) for item in table.items)
            case ir.Call(function):
                return function.results[0] not in self._wide
            case ir.Id() | ir.Bounded() | ir.Offset():
                return True
            case ir.Cast(operand) if isinstance(type := operand.type, Scalar):
                if type is Scalar.BOOL or (
                    type.is_integer and all(map(_NARROW.holds, type.bounds))
                ):
                    return True
                return type.is_integer and self._result_fits(expression)
        operands = list(traversal.operands(expression))
        if isinstance(expression, ir.Op) and "sh" in expression.name:
            operands.pop()  # a count has its own type
        if any(each.type is Scalar.INT and self.of(each) is _WIDE for each in operands):
            return False
        if isinstance(expression, ir.Op) and expression.name not in _CLOSED:
            return self._result_fits(expression)
        return isinstance(expression, ir.Op | ir.Select | ir.Valid)

    def _result_fits(self, expression: ir.Expr) -> bool:
        return self._accept(
            self._integers.proofs(expression, lambda visit: within(visit.result, _NARROW))
        )


def _operand_within(position: int, visit: Visit) -> Iterable[Form]:
    return within(visit.operands[position], _NARROW)


def _receivers(function: ir.Function, statement: ir.Stmt) -> Iterator[Receiver]:
    for node in (statement, *traversal.expressions(statement)):
        match node:
            case ir.Assign(var) | ir.Exchange(result=var):
                yield var, node, 0
            case ir.Call(callee) | ir.Invoke(callee):
                yield from ((var, node, k) for k, var in enumerate(callee.parameters))
            case ir.Return():
                yield from ((var, node, k) for k, var in enumerate(function.results))
