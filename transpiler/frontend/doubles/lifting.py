"""Follows fixed values through statements and helpers, and *lifts* to the host what needs it."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from polykern.transpiler import formulas, limits, shared_arrays
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.liveness import Liveness
from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import CompileError
from polykern.transpiler.formulas import Term
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.doubles import (
    comparisons,
    decompositions,
    fixed,
    loops,
    shared_shapes,
)
from polykern.transpiler.frontend.doubles.fixed import Fixed, Formulas, Known, Members, applied
from polykern.transpiler.ir import builder, intervals, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.rebuilding import remains
from polykern.transpiler.ir.types import Pointer, Scalar, Space, Struct, Type, Vector, as_struct
from polykern.transpiler.specialisation import MAX_NARROW_SPAN

Guards = tuple[tuple[ir.Expr, bool], ...]  # the conditions under which an operand is evaluated
AnyCall = TypeVar("AnyCall", ir.Call, ir.Invoke)


class Version(NamedTuple):
    """A function, for what is known of one call's arguments."""

    function: ir.Function
    needs: tuple[tuple[ir.Var, Term], ...]  # its further parameters, and what to pass for them
    results: tuple[Known, ...]
    lifts: bool = False  # it would round a fixed value on the way
    tested: bool = False


def compute_on_host(kernel: ir.Kernel, interpreted: bool) -> ir.Kernel:
    inputs = tuple(zip(kernel.function.parameters, kernel.bindings, strict=True))
    program = _Program(replace(kernel, inputs=inputs), interpreted, limits.COMPUTED_NUMBERS)
    limited = _lifted(program)
    if not program.ran_out:
        return limited
    # The room may have gone to numbers that only the host reads, such as the terms of a sum.
    whole = _lifted(_Program(program.kernel, interpreted, math.inf))
    live = Liveness(traversal.functions(whole.function)).parameters(whole.function)
    return whole if sum(live[len(inputs) :]) <= limits.COMPUTED_NUMBERS else limited


def _lifted(program: _Program) -> ir.Kernel:
    kernel, inputs, interpreted = program.kernel, program.kernel.inputs, program.interpreted
    arguments: list[Known] = [fixed.of_parameter(var.type, binding) for var, binding in inputs]
    for k, (var, _) in enumerate(inputs):
        if isinstance(var.type, Pointer) and var.type.space is Space.SHARED:
            arguments[k], program.shapes[k] = fixed.Shared(k), {}
    function, needs, *_ = _Walk(program, kernel.function, arguments).version()
    bindings = [*kernel.bindings, *(program.binding(term) for _, term in needs)]
    if interpreted and needs:  # no pass drops a float that only the host reads, and it need not fit
        live = Liveness(traversal.functions(function)).parameters(function)
        for k, known in enumerate(arguments):
            is_float = function.parameters[k].type is Scalar.FLOAT32
            if isinstance(known, Fixed) and is_float and not live[k]:
                bindings[k] = program.binding(known.term)
    shared = []
    for k, shapes in program.shapes.items():
        shared.append(
            shared_shapes.shared_array(inputs[k][0], [*shapes.values()], program.formulas)
        )
        bindings[k] = ir.Binding(shared[-1].length, "pointer")
    references = (binding.reference for binding in bindings)
    used = formulas.needed(
        program.formulas.all(), references, shared_arrays.requirements(shared, 0)
    )
    return replace(
        kernel,
        function=function,
        bindings=tuple(bindings),
        formulas=used,
        inputs=tuple(each for k, each in enumerate(inputs) if used and k not in program.shapes),
        shared_arrays=tuple(shared),
    )


class _Program:
    def __init__(self, kernel: ir.Kernel, interpreted: bool, room: float) -> None:
        self.kernel, self.interpreted = kernel, interpreted
        self.room, self.ran_out = room, False  # for a function's further parameters
        self.formulas = Formulas(formulas.input_names(kernel.inputs))
        self.functions: dict[Hashable, ir.Function] = {}  # by their changes, so calls share them
        # For each parameter that is a shared array, its shapes, by their `repr`.
        self.shapes: dict[int, dict[str, tuple[Term, ...]]] = {}
        self._versions: dict[Hashable, Version] = {}

    def binding(self, term: Term) -> ir.Binding:
        reference = self.formulas.given(term).reference
        assert reference
        return ir.Binding(reference, "value")

    def version(self, function: ir.Function, arguments: Sequence[Known]) -> Version:
        passed = list(map(fixed.stored, arguments))
        varies = function.prelude and not all(map(fixed.is_fixed, passed))
        if varies and all(callee.prelude for callee in traversal.functions(function)):
            passed = [None] * len(passed)  # polykern's own is the same for all such calls
        if (key := (function, repr(passed))) not in self._versions:
            self._versions[key] = _Walk(self, function, passed).version()
        return self._versions[key]

    def of_id(self, id: ir.Id) -> Known:
        group_size = self.kernel.group_size
        if id.kind == "global_size" and group_size:
            return Fixed(applied("mul", Given("num_groups", None, id.axis), group_size[id.axis]))
        if id.kind == "global_size" or (id.kind == "num_groups" and group_size):
            return Fixed(Given(id.kind, None, id.axis))
        return Interval(0, MAX_NARROW_SPAN if self.kernel.index_type is Scalar.INT32 else 1 << 62)


class _Walk:
    """One function's body, from top to bottom. A loop forgets all that it assigns, unless the host
    takes it over."""

    def __init__(
        self, program: _Program, function: ir.Function, arguments: Sequence[Known]
    ) -> None:
        self._program, self._function = program, function
        self._is_kernel = function is program.kernel.function
        self._shallow, self._describe = program.formulas.shallow, program.formulas.describe
        self._variables = dict(zip(function.parameters, map(self._shallow, arguments), strict=True))
        self._writes = Counter([*function.parameters, *traversal.writes(function.body)])
        self._needs: dict[tuple[str, Scalar], tuple[ir.Var, Term]] = {}
        self._changes: list[Hashable] = []
        self._returns: list[tuple[Fixed | None, list[Known]]] = []  # each with its path's condition
        self._lifts = self._tested = False
        self._repeats = 0  # in a rehearsal, the rounds of all the loops that it is in
        # These are of the statement in hand.
        self._position, self._span = 0, function.span
        self._known: dict[int, Known] = {}
        self._tests: list[ir.Stmt] = []

    def version(self) -> Version:
        function = self._function
        body = self._block(function.body, Fixed(True))
        needs = tuple(self._needs.values())
        if self._changes:
            parameters = (*function.parameters, *(var for var, _ in needs))
            changed = replace(function, parameters=parameters, body=body)
            function = self._program.functions.setdefault((function, *self._changes), changed)
        results: list[Known] = [None] * len(function.results)
        for k, (path, values) in enumerate(reversed(self._returns)):
            pairs = zip(values, results, strict=True)
            results = [fixed.chosen(path, value, later) for value, later in pairs] if k else values
        return Version(
            function, needs, tuple(map(fixed.stored, results)), self._lifts, self._tested
        )

    # Statements

    def _block(self, block: ir.Block, path: Fixed | None) -> ir.Block:
        """`path` is the condition for reaching it, but for earlier returns; None if that varies."""
        return tuple(new for statement in block for new in self._statement(statement, path))

    def _statement(self, old: ir.Stmt, path: Fixed | None) -> list[ir.Stmt]:
        self._position, self._span, self._known = self._position + 1, old.span, {}
        tests = self._tests = []
        new: ir.Stmt
        match old:
            case shared_shapes.Sizing():
                self._size(old, path)
                return list(remains(old))
            case ir.Assign():
                new = self._assign(old)
            case ir.Invoke() if self._has_room() and (results := self._decomposed(old)):
                return [*self._from_host(old, results), *remains(old)]
            case ir.Invoke():
                new = self._invoke(old)
            case ir.If():
                new = self._if(old, path)
            case ir.While():
                self._forget(traversal.writes(old.body))
                new = self._loop(old)
            case ir.For():
                rehearsal = self._rehearsed(old)
                new = self._loop(old)
                return [*tests, new, *(self._take_over(old, rehearsal) if rehearsal else ())]
            case _:
                new = self._with_operands(old, ())
                self._forget(traversal.assigned(old))
        if isinstance(old, ir.Return):
            self._returns.append((path, list(map(self._value, old.values))))
        return [*tests, new]

    def _size(self, sizing: shared_shapes.Sizing, path: Fixed | None) -> None:
        array = self._value(sizing.array)
        assert isinstance(array, fixed.Shared)
        shape = shared_shapes.shape_of(sizing, list(map(self._value, sizing.extents)), path)
        self._program.shapes[array.position][repr(shape)] = shape
        self._change()

    def _assign(self, statement: ir.Assign) -> ir.Stmt:
        var, known = statement.var, self._value(statement.value)
        is_users = not var.generated or var.slot is not None
        is_lifted = isinstance(known, Fixed) and known.lifts
        # A parameter takes the variable's name only if it can stand in for it everywhere.
        name = var.name if is_users and (self._writes[var] == 1 or not is_lifted) else None
        value = self._emit(statement.value, (), name)
        held = self._shallow(known, var.name if self._repeats else name)
        if is_lifted and isinstance(held, Fixed) and isinstance(value, ir.Var):
            held = held._replace(holder=value)
        self._variables[var] = held
        return statement if value is statement.value else replace(statement, value=value)

    def _invoke(self, statement: ir.Invoke) -> ir.Stmt:
        version = self._version_for(statement)
        for var, result in zip(statement.results, version.results, strict=False):
            known = self._shallow(result)
            # A user's helper has taken from the host what decides its integers.
            may_differ = version.lifts and (var.type in fixed.FLOATS or statement.function.prelude)
            if may_differ and isinstance(known, Fixed) and self._has_room():
                known = known._replace(holder=self._holding(known, var.type, var.name))
            self._variables[var] = known
        return self._called(statement, ())

    def _from_host(self, statement: ir.Invoke, results: Sequence[Known]) -> list[ir.Stmt]:
        """All of its results, since the host's vectors may have other signs than the kernel's."""
        self._lifts = True
        self._change()
        for argument in statement.arguments:
            self._keep_tests(argument, ())
        assigned = []
        for var, known in zip(statement.results, results, strict=True):
            value = self._holding(known, var.type, var.name)
            assigned.append(ir.Assign(var, value, span=statement.span))
            self._variables[var] = self._shallow(known)
        return [*self._tests, *assigned]

    def _if(self, old: ir.If, path: Fixed | None) -> ir.Stmt:
        condition, known = self._emit(old.condition, ()), self._value(old.condition)
        test = Fixed(known.term) if isinstance(known, Fixed) else None
        before, blocks, ends = self._variables, [], []
        for block, holds in ((old.then, True), (old.otherwise, False)):
            self._variables = dict(before)
            blocks.append(self._block(block, _narrowed(path, test, holds)))
            if not traversal.always_jumps(block, ir.Return, ir.Break, ir.Continue):
                ends.append(self._variables)
        self._variables = ends[0] if ends else before
        for var in dict.fromkeys(traversal.writes(old.then + old.otherwise)) if ends[1:] else ():
            if given := [end[var] for end in ends if var in end]:
                self._variables[var] = self._joined(var, test, given)
        return replace(old, condition=condition, then=blocks[0], otherwise=blocks[1])

    def _joined(self, var: ir.Var, test: Fixed | None, given: Sequence[Known]) -> Known:
        """After an `if`, from the branches that leave it assigned. Reading it may be a fault."""
        either = fixed.chosen(test, given[0], given[1]) if len(given) == 2 else given[0]
        tested = len(given) == 1 or any(leaf.tested for leaf in fixed.leaves(either))
        self._tested |= tested
        held = self._shallow(either, var.name)
        return fixed.map_leaves(held, lambda leaf: leaf._replace(tested=tested))

    def _loop(self, old: ir.While | ir.For) -> ir.Stmt:
        new = self._with_operands(old, ())
        counted = {}
        if isinstance(old, ir.For) and old.direction > 0:
            start = fixed.range_of(self._value(old.start), old.counter.type)
            counted[old.counter] = Interval(start.low, intervals.whole(old.counter.type).high - 1)
        self._forget(traversal.writes(old.body))
        before, self._variables = self._variables, self._variables | counted
        body = self._block(old.body, None)
        self._variables = before
        return replace(new, body=body)

    def _rehearsed(self, loop: ir.For) -> _Walk | None:
        """Another walk, which has been through each round and has met only fixed values."""
        rounds = loops.fixed_rounds(loop, self._value, self._repeats or 1)
        if not rounds:
            return None
        walk, written = copy.copy(self), _results_of(loop)
        walk._variables, walk._needs, walk._changes = dict(self._variables), {}, []
        walk._lifts, walk._repeats = False, (self._repeats or 1) * len(rounds)
        for count in rounds:
            walk._variables[loop.counter] = Fixed(count)
            walk._block(loop.body, None)
            if any(walk._variables.get(var) is None for var in written):
                return None
        return walk

    def _take_over(self, loop: ir.For, rehearsal: _Walk) -> Iterator[ir.Stmt]:
        """Gives each variable its value from the host. The loop is then dead, but for its tests."""
        self._lifts |= rehearsal._lifts
        for var in _results_of(loop):
            known = rehearsal._variables[var]
            if not fixed.is_fixed(known) or any(leaf.tested for leaf in fixed.leaves(known)):
                continue
            self._variables[var] = fixed.stored(known)
            if rehearsal._lifts and self._has_room():
                self._change(id(var))
                yield ir.Assign(var, self._holding(known, var.type, var.name), span=loop.span)

    def _forget(self, variables: Sequence[ir.Var]) -> None:
        self._variables.update(dict.fromkeys(variables))

    # What is known of an expression

    def _value(self, expression: ir.Expr) -> Known:
        if isinstance(expression, ir.Var):
            return self._variables.get(expression)
        if id(expression) not in self._known:
            known = self._known[id(expression)] = self._evaluate(expression)
            self._tested |= accesses.is_test(expression) or (
                isinstance(known, Fixed) and known.tested
            )
        return self._known[id(expression)]

    def _evaluate(self, expression: ir.Expr) -> Known:
        match expression:
            case ir.Op(name, operands, type):
                known = self._all_fixed(operands)
                return (
                    fixed.operated(name, known, builder.scalar(operands[0]), type)
                    if known
                    else None
                )
            case (ir.Literal() as literal) | ir.Constant(value=literal):
                return fixed.of_literal(literal)
            case ir.Id():
                return self._program.of_id(expression)
            case ir.Cast(operand, type) if operand.type is not type:
                return self._converted(expression)
            case ir.Valid(operand) if isinstance(inner := self._value(operand), Fixed):
                return Fixed(inner.term, tested=True)
            case ir.Select(condition, a, b) if isinstance(test := self._value(condition), Fixed):
                return fixed.chosen(test, self._value(a), self._value(b))
            case ir.Bounded(index, extent) if both := self._all_fixed((index, extent)):
                return fixed.position(both[0], both[1], expression)
            case ir.Lookup(table, index) if isinstance(inner := self._value(index), Fixed):
                return fixed.looked_up(table.items, inner)
            case ir.Construct(items):
                return Members(tuple(map(self._value, items)))
            case ir.Field(owner, name) if isinstance(members := self._value(owner), Members):
                struct = as_struct(owner.type)
                assert struct
                return members.items[struct.members.index(struct.member(name))]
            case ir.Item(owner, index) if _is_followed(owner):
                array, at = self._value(owner), self._value(index)
                if isinstance(array, Members) and isinstance(at, Fixed):
                    return fixed.item_at(array.items, at)
            case ir.Replaced(owner, indices, value) if _is_followed(owner):
                if position := self._all_fixed(indices):
                    return fixed.replaced(self._value(owner), position, self._value(value))
            case ir.Call():
                return self._result(expression)
        return None

    def _all_fixed(self, operands: Sequence[ir.Expr]) -> list[Fixed] | None:
        known = [each for each in map(self._value, operands) if isinstance(each, Fixed)]
        return known if len(known) == len(operands) else None

    def _converted(self, cast: ir.Cast) -> Known:
        operand, source = self._value(cast.operand), builder.scalar(cast.operand)
        if isinstance(operand, Fixed):
            result = fixed.converted(operand, source, cast.type)
            return result._replace(tested=True) if result and self._is_test(cast) else result
        if cast.type.is_integer and not source.is_float:
            return intervals.wrap(fixed.range_of(operand, source), cast.type)
        return None

    def _is_test(self, cast: ir.Cast) -> bool:
        """`sim` reports a float that does not fit its integer."""
        from_float = builder.scalar(cast.operand).is_float
        return self._program.interpreted and from_float and cast.type.is_integer

    def _result(self, call: ir.Call) -> Known:
        function, arguments = call.function, call.arguments
        if _is_hosts(function):
            known = self._all_fixed(arguments)
            given, result = builder.scalar(arguments[0]), builder.scalar(call)
            return fixed.operated(function.name, known, given, result) if known else None
        if results := self._decomposed(call):
            return results[0]
        version = self._version_for(call)
        leaves = [leaf for argument in arguments for leaf in fixed.leaves(self._value(argument))]
        lifts = version.lifts or any(leaf.lifts for leaf in leaves)
        tested = any(leaf.tested for leaf in leaves) or any(
            self._version_for(part).tested if isinstance(part, ir.Call) else accesses.is_test(part)
            for part in traversal.expressions(call)  # the result need not depend on them all
        )
        return fixed.map_leaves(version.results[0], lambda leaf: Fixed(leaf.term, lifts, tested))

    def _decomposed(self, call: ir.Call | ir.Invoke) -> list[Known]:
        """Its results, if NumPy is to compute them."""
        if not decompositions.would_round(call.function):
            return []
        arguments = list(map(self._value, call.arguments))
        return decompositions.results(call.function, arguments, self._program.formulas)

    def _version_for(self, call: ir.Call | ir.Invoke) -> Version:
        is_opaque = call.function.is_native or _is_hosts(call.function)
        arguments = [None if is_opaque else self._value(each) for each in call.arguments]
        return self._program.version(call.function, arguments)

    # Rewriting

    def _emit(self, expression: ir.Expr, guards: Guards, name: str | None = None) -> ir.Expr:
        known = self._value(expression)
        if isinstance(expression, ir.Var):
            if isinstance(known, Fixed) and known.holder:
                self._change(id(expression))
                return known.holder
            return expression
        is_whole = not isinstance(expression, ir.Construct | ir.Replaced) and fixed.is_fixed(known)
        if is_whole and any(leaf.lifts for leaf in fixed.leaves(known)):
            self._lifts = True
            if self._has_room():
                self._change(id(expression))
                self._keep_tests(expression, guards)
                if name and isinstance(known, Fixed):
                    known = self._shallow(known, name)
                return self._holding(known, expression.type, name or self._describe(expression))
        return self._rebuilt(expression, guards)

    def _change(self, *what: Hashable) -> None:
        self._changes.append((self._position, *what))

    def _has_room(self) -> bool:
        """polykern's own functions take no further parameters, since a target may replace them."""
        if self._function.prelude or self._repeats:  # a rehearsal's text is thrown away
            return False
        has_room = len(self._needs) < self._program.room
        self._program.ran_out |= not has_room
        return has_room

    def _holding(self, known: Known, type: Type, name: str) -> ir.Expr:
        assert isinstance(type, Scalar | Struct)
        if struct := as_struct(type):
            assert isinstance(known, Members)
            pairs = zip(known.items, struct.members, strict=True)
            items = (self._holding(item, m.type, f"{name}_{m.name}") for item, m in pairs)
            return ir.Construct(tuple(items), type)
        assert isinstance(known, Fixed) and isinstance(type, Scalar)
        return self._parameter(known.term, type, name)

    def _parameter(self, term: Term, type: Scalar, name: str) -> ir.Expr:
        """`name` is for a helper's. The kernel's has that of its formula."""
        if not fixed.is_constant(term):
            term = self._program.formulas.given(term)
            name = str(term.reference) if self._is_kernel else name
        elif self._is_kernel:
            return ir.Literal(fixed.rounded(term, type), type)
        if (key := (repr(term), type)) not in self._needs:
            has_twin = any(other == key[0] for other, _ in self._needs)
            self._needs[key] = ir.Var(f"{name}_{type}" if has_twin else name, type), term
        self._change(list(self._needs).index(key), type)
        return self._needs[key][0]

    def _rebuilt(self, expression: ir.Expr, guards: Guards) -> ir.Expr:
        """The expression itself, on operands that are lifted where they need it."""
        match expression:
            case ir.Op(name) if name in comparisons.MIRRORED and self._has_room():
                if (compared := self._by_value(expression, guards)) is not None:
                    return compared
            case ir.Literal(value, type, exact=float(exact)) if math.isinf(value):
                try:
                    numbers.converted(exact, type, wrap=False)
                except CompileError as error:
                    error.span = self._span
                    raise
            case ir.Cast(operand, type) if operand.type is type:
                self._change(id(expression))
                return self._emit(operand, guards)
            case ir.Call():
                return self._called(expression, guards)
        return self._with_operands(expression, guards)

    def _with_operands(self, node: traversal.Node, guards: Guards) -> traversal.Node:
        changes = len(self._changes)
        operands = iter([self._emit(*each) for each in _guarded_operands(node, guards)])
        if len(self._changes) == changes:
            return node
        return traversal.map_operands(node, lambda _: next(operands))

    def _called(self, call: AnyCall, guards: Guards) -> AnyCall:
        version = self._version_for(call)
        self._lifts |= version.lifts
        self._tested |= version.tested
        new: AnyCall = self._with_operands(call, guards)
        if version.function is call.function:
            return new
        self._change(id(call), version.function)
        more: list[ir.Expr] = [
            self._parameter(term, builder.scalar(var), var.name) for var, term in version.needs
        ]
        return replace(new, function=version.function, arguments=(*new.arguments, *more))

    def _by_value(self, comparison: ir.Op, guards: Guards) -> ir.Expr | None:
        name, (a, b) = comparison.name, comparison.operands
        if isinstance(self._value(a), Fixed):
            name, a, b = comparisons.MIRRORED[name], b, a
        if not (isinstance(a, ir.Cast) and a.type in fixed.FLOATS):
            return None
        known, limit = self._value(a.operand), self._value(b)
        if (
            builder.scalar(a.operand).is_float
            or isinstance(known, Fixed)
            or not isinstance(limit, Fixed)
        ):
            return None
        values = fixed.range_of(known, a.operand.type)
        if not limit.lifts and comparisons.converts_exactly(values, limit.term, a.type):
            return None
        is_written = fixed.is_constant(limit.term) and (
            self._is_kernel or isinstance(b, ir.Literal | ir.Constant)
        )
        self._change(id(comparison), values)
        self._keep_tests(b, guards)
        shallow = self._shallow(limit)
        assert isinstance(shallow, Fixed)

        def lift(term: Term, type: Scalar, word: str) -> ir.Expr:
            if is_written:
                return ir.Literal(fixed.rounded(term, type), type)
            if not fixed.is_constant(term):
                term = self._program.formulas.given(term, f"{self._describe(shallow.term)}_{word}")
            return self._parameter(term, type, f"{self._describe(b)}_{word}")

        integer = self._emit(a.operand, guards)
        return comparisons.by_value(name, integer, values, shallow.term, is_written, lift)

    def _keep_tests(self, expression: ir.Expr, guards: Guards) -> None:
        """What the host takes over, the kernel still tests: `n // m`, for a zero `m`."""
        if not any(leaf.tested for leaf in fixed.leaves(self._value(expression))):
            return
        if isinstance(expression, ir.Var | ir.Valid | ir.Bounded | ir.Call):
            return self._keep(self._rebuilt(expression, guards), guards)
        for operand, inner in _guarded_operands(expression, guards):
            self._keep_tests(operand, inner)
        if isinstance(expression, ir.Cast) and self._is_test(expression):
            double = self._holding(self._value(expression.operand), Scalar.FLOAT64, "tested")
            self._keep(ir.Cast(double, expression.type), guards)
        return None

    def _keep(self, value: ir.Expr, guards: Guards) -> None:
        test: ir.Stmt = ir.Assign(builder.temporary("tested", value.type), value, span=self._span)
        for k, (condition, holds) in reversed(list(enumerate(guards))):
            guard = self._emit(condition, guards[:k])
            test = ir.If(guard if holds else builder.negation(guard), (test,), span=self._span)
        self._tests.append(test)


def _results_of(loop: ir.For) -> list[ir.Var]:
    inner = (each for each in traversal.statements(loop.body) if not isinstance(each, ir.For))
    return list(dict.fromkeys(var for each in inner for var in traversal.assigned(each)))


def _is_hosts(function: ir.Function) -> bool:
    """Whether it is polykern's own, and the host has a function that means the same."""
    return function.prelude and not function.meaning and fixed.host_name(function.name) is not None


def _is_followed(array: ir.Expr) -> bool:
    """Whether the host's value of an element may be of use. Doubles lose nothing in the kernel."""
    element = array.type.element if isinstance(array.type, Vector) else None
    return isinstance(element, Scalar) and (element in fixed.SINGLES or element.kind in "bi")


def _guarded_operands(node: ir.Expr | ir.Stmt, guards: Guards) -> Iterator[tuple[ir.Expr, Guards]]:
    match node:
        case ir.Select(condition, if_true, if_false):
            yield condition, guards
            yield if_true, (*guards, (condition, True))
            yield if_false, (*guards, (condition, False))
        case ir.Op("logical_and" | "logical_or" as name, (first, second)):
            yield first, guards
            yield second, (*guards, (first, name == "logical_and"))
        case _:
            yield from ((operand, guards) for operand in traversal.operands(node))


def _narrowed(path: Fixed | None, test: Fixed | None, holds: bool) -> Fixed | None:
    if not (path and test):
        return None
    taken = test.term if holds else applied("logical_not", test.term)
    return Fixed(taken if path.term is True else applied("logical_and", path.term, taken))
