"""Acts on the analysis of integers, in one rewrite, since it knows only the kernel's own nodes.

Python's ints get their widths (`widths`), and `//`, `%` and shifts their plainest forms
(`plain_forms`). Indices lose the wraps and tests that they do not need, and so do divisors and
asserts. No loop's counter overflows (`last_steps`). What all of that assumes of the launch becomes
the kernel's conditions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from polykern.transpiler.analysis.accesses import is_test
from polykern.transpiler.analysis.integers import Integers, form
from polykern.transpiler.analysis.integers.forms import Form
from polykern.transpiler.conditions import Condition
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.rebuilding import retarget
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.narrowing import last_steps, plain_forms
from polykern.transpiler.passes.narrowing.plain_forms import Prelude
from polykern.transpiler.passes.narrowing.sure_bounds import sure_bounds
from polykern.transpiler.passes.narrowing.widths import Widths
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH

# The low bits of their result depend only on the low bits of their operands.
_MODULAR = ("add", "sub", "mul", "neg", "bit_and", "bit_or", "bit_xor", "bit_not")


class Policy(NamedTuple):
    """What a specialisation and a target say to this pass."""

    tests_all: bool = False
    doubted: Sequence[Condition] | None = None
    subgroup_widths: tuple[int, int] = ANY_SUBGROUP_WIDTH


class PresumptionError(Exception):
    """What the front end has presumed to fit 32 bits may not."""


def decide_integers(kernel: ir.Kernel, policy: Policy, prelude: Prelude) -> ir.Kernel:
    integers = Integers(kernel, policy.subgroup_widths, policy.doubted)
    function = _Rewriter(kernel, integers, policy, prelude).function(kernel.function)
    return replace(
        kernel,
        function=function,
        conditions=integers.conditions,
        sure_bounds=sure_bounds(kernel, integers),
    )


class _Rewriter:
    def __init__(
        self, kernel: ir.Kernel, integers: Integers, policy: Policy, prelude: Prelude
    ) -> None:
        self._integers = integers
        self._index_type = kernel.index_type
        self._may_drop_tests = not policy.tests_all
        self._widths = Widths(kernel, integers)
        self._alike: dict[int, ir.Expr] = {}  # by id: the element that is being updated
        self._wraps: dict[int, bool] = {}  # by id, so that a long sum is gone through once
        self.function = functools.cache(self._function)
        self._var = functools.cache(self._retyped)
        self._constant = functools.cache(self._retyped_constant)
        self._table = functools.cache(self._retyped_table)

        @functools.cache
        def compiled(name: str, types: tuple[Scalar, ...]) -> ir.Function:
            alone = replace(kernel, function=prelude(name, types), bindings=())
            return decide_integers(alone, Policy(), prelude).function

        self._prelude = compiled

    def _function(self, function: ir.Function) -> ir.Function:
        return replace(
            function,
            parameters=tuple(map(self._var, function.parameters)),
            results=tuple(map(self._var, function.results)),
            body=self._block(function, function.body),
        )

    def _retyped(self, var: ir.Var) -> ir.Var:
        return replace(var, type=self._widths.of(var)) if var.type is Scalar.INT else var

    def _retyped_constant(self, constant: ir.Constant) -> ir.Constant:
        return replace(constant, value=replace(constant.value, type=self._widths.of(constant)))

    def _retyped_table(self, table: ir.Table, type: Scalar) -> ir.Table:
        return replace(table, items=tuple(replace(item, type=type) for item in table.items))

    # Statements

    def _block(self, function: ir.Function, block: ir.Block) -> ir.Block:
        statements: list[ir.Stmt] = []
        for old in block:
            new = self._statement(function, old)
            if isinstance(new, ir.For) and new.counter.type is Scalar.INT64:
                assert isinstance(old, ir.For)
                if last_steps.may_overflow(old, self._integers):
                    statements += last_steps.stopping_at_the_end(new, self._prelude)
                    continue
            statements.append(new)
        return tuple(statements)

    def _statement(self, function: ir.Function, old: ir.Stmt) -> ir.Stmt:
        self._widths.rely_on_variables(function, old)
        new = retarget(old, {var: self._var(var) for var in traversal.assigned(old)})
        new = traversal.map_blocks(new, functools.partial(self._block, function))
        match new:
            case ir.Assign(var, value):
                assert isinstance(old, ir.Assign)
                value = plain_forms.slice_bound(old, self._integers) or value
                return replace(new, value=self._as(value, var))
            case ir.Invoke(callee, arguments):
                callee = self.function(callee)
                arguments = tuple(map(self._as, arguments, callee.parameters))
                return replace(new, function=callee, arguments=arguments)
            case ir.Return(values):
                results = map(self._var, function.results)
                return replace(new, values=tuple(map(self._as, values, results)))
            case ir.Exchange(kind, (value, lane), result) if kind != "ballot":
                return replace(new, operands=(self._as(value, result), self._expression(lane)))
            case ir.For(counter):
                assert isinstance(old, ir.For)
                new = replace(new, direction=plain_forms.direction(old, self._integers))
                return traversal.map_operands(new, lambda bound: self._as(bound, counter))
            case ir.Store(is_update=True):
                assert isinstance(old, ir.Store)
                return self._update(old)
            case ir.Assert() if self._may_drop_tests:
                new = traversal.map_operands(new, self._expression)
                is_needless = new.condition == builder.TRUE or (
                    not _may_fail(new.condition) and self._integers.is_true(old)
                )
                return replace(new, condition=builder.TRUE) if is_needless else new
        return traversal.map_operands(new, self._expression)

    def _update(self, old: ir.Store) -> ir.Store:
        """Its read and its write must be spelt alike to become one atomic. The read comes first,
        so what is proven there holds for both."""
        reads = [each for each in traversal.expressions(old.value) if each == old.element]
        element = self._expression([*reads, old.element][0])
        self._alike |= dict.fromkeys(ids := {*map(id, [*reads, old.element])}, element)
        new = traversal.map_operands(old, self._expression)
        self._alike = {key: value for key, value in self._alike.items() if key not in ids}
        return replace(new, is_update=not self._integers.is_owned(old))

    # Expressions

    def _as(self, old: ir.Expr, like: ir.Expr) -> ir.Expr:
        """In the type of what receives it, which holds its value."""
        new = self._expression(old)
        return _cast(new, builder.scalar(like)) if old.type is Scalar.INT else new

    def _in(self, old: ir.Expr, type: Scalar) -> ir.Expr:
        return _cast(self._expression(old), type)

    def _expression(self, old: ir.Expr) -> ir.Expr:
        is_int, index_type = old.type is Scalar.INT, self._index_type
        match old:
            case ir.Var():
                return self._var(old)
            case ir.Literal() | ir.Id() if is_int:
                return replace(old, type=self._widths.of(old))
            case ir.Constant() if is_int:
                return self._constant(old)
            case ir.Lookup(table, index):
                table = self._table(table, self._widths.of(old)) if is_int else table
                return ir.Lookup(table, self._position(index))
            case ir.Element() if id(old) in self._alike:
                return self._alike[id(old)]
            case ir.Element(array, indices):
                return ir.Element(self._expression(array), tuple(map(self._position, indices)))
            case ir.Offset():
                return traversal.map_operands(replace(old, type=index_type), self._position)
            case ir.Bounded():
                return self._bounded(old)
            case ir.Valid(operand, "presumed"):
                if not self._integers.is_valid(old):
                    raise PresumptionError
                return self._expression(operand)
            case ir.Valid(operand):
                is_proven = self._may_drop_tests and self._integers.is_valid(old)
                new = self._expression(operand)
                return new if is_proven else replace(old, operand=new)
            case ir.Cast():
                return self._conversion(old)
            case ir.Select(_, usual) if self._integers.goes_as_usual(old):
                return self._in(usual, self._widths.of(old)) if is_int else self._expression(usual)
            case ir.Select(condition, if_true, if_false) if is_int:
                type = self._widths.of(old)
                sides = self._in(if_true, type), self._in(if_false, type)
                return ir.Select(self._expression(condition), *sides, type)
            case ir.Select(is_usual=True):
                return traversal.map_operands(replace(old, is_usual=False), self._expression)
            case ir.Call(callee, arguments):
                callee = self.function(callee)
                return ir.Call(callee, tuple(map(self._as, arguments, callee.parameters)))
            case ir.Op():
                op = self._operation(old)
                may_be_atomic = bool(self._alike) and op.name != "mul"
                if not may_be_atomic and plain_forms.must_wrap(old, self._integers, self._wraps):
                    return plain_forms.call(f"wrapping_{op.name}", op, self._prelude)
                return plain_forms.plainest(old, op, self._integers, self._prelude)
        return traversal.map_operands(old, self._expression)

    def _operation(self, old: ir.Op) -> ir.Op:
        own_count = OPERATIONS[old.name].last != "same"
        alike, count = (old.operands[:-1], old.operands[-1:]) if own_count else (old.operands, ())
        if old.operands[0].type is not Scalar.INT:
            return traversal.map_operands(old, self._expression)
        widths = map(self._widths.of, [old] if old.type is Scalar.INT else alike)
        type = max(widths, key=lambda each: each.bits)
        operands = *(self._in(each, type) for each in alike), *map(self._expression, count)
        return ir.Op(old.name, operands, type if old.type is Scalar.INT else old.type)

    def _conversion(self, old: ir.Cast) -> ir.Expr:
        operand, to = old.operand, old.type
        if to is Scalar.INT:
            return self._in(operand, self._widths.of(old))
        if operand.type is not Scalar.INT:
            return ir.Cast(self._expression(operand), to)
        if to.is_unsigned and to.bits <= 32 and self._widths.of(operand).bits > 32:
            return _cast(self._low_bits(operand), to)
        return self._in(operand, to)

    def _low_bits(self, old: ir.Expr) -> ir.Expr:
        """An int that is about to wrap into 32 bits or fewer, so its sums need no more."""
        match old:
            case ir.Op(name, operands) if name in _MODULAR and self._widths.of(old).bits > 32:
                parts = (_cast(self._low_bits(each), Scalar.UINT32) for each in operands)
                return ir.Op(name, tuple(parts), Scalar.UINT32)
            case ir.Literal(value):
                return replace(old, value=int(value) % (1 << 32), type=Scalar.UINT32)
        return self._expression(old)

    def _position(self, old: ir.Expr) -> ir.Expr:
        """An element's offset or a part of one, which fits the index type since the element exists.
        The user's own arithmetic is inside a `Bounded`."""
        type = self._index_type
        match old:
            case ir.Op("add" | "sub" | "mul" | "neg" as name, operands, Scalar.INT):
                return ir.Op(name, tuple(map(self._position, operands)), type)
        return self._in(old, type) if old.type is Scalar.INT else self._expression(old)

    def _bounded(self, old: ir.Bounded) -> ir.Bounded:
        def holds(goals: Callable[[Form, Form], list[Form]], *, simplest: bool = True) -> bool:
            proofs = self._integers.proofs(old, lambda visit: goals(*map(form, visit.operands)))
            return self._integers.rely_on(proofs, simplest=simplest)

        sign = old.sign or (
            1 if holds(lambda index, _: [index]) else -self._integers.is_negative(old)
        )

        def inside(index: Form, extent: Form) -> list[Form]:
            return [extent - 1 - index] * (sign >= 0) + [extent + index] * (sign <= 0)

        tested = old.tested and not (self._may_drop_tests and holds(inside, simplest=False))
        nonempty = tested and holds(lambda _, extent: [extent - 1])
        index, extent = self._expression(old.index), self._position(old.extent)
        return replace(old, index=index, extent=extent, sign=sign, tested=tested, nonempty=nonempty)


def _may_fail(expression: ir.Expr) -> bool:
    return any(
        is_test(part) or (isinstance(part, ir.Call) and not part.function.prelude)
        for part in traversal.expressions(expression)
    )


def _cast(expression: ir.Expr, type: Scalar) -> ir.Expr:
    """Skips a conversion on the way that changes no value, or that this one would undo."""
    match expression:
        case ir.Cast(operand, Scalar.INT32 | Scalar.INT64 as between) if between is not type:
            source = builder.scalar(operand)
            if source is Scalar.BOOL or (
                source.is_integer and all(map(between.holds, source.bounds))
            ):
                return _cast(operand, type)
            if type is Scalar.INT32:
                return _cast(operand, type)
    return builder.cast(expression, type)
