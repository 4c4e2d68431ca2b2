"""Symbolic execution: one pass over a kernel, which notes the forms of each node's operands.

Each loop is entered once, with a new atom for every integer that it changes. A helper is executed
at each call, so what its callers know is not lost. Nothing is proven here. Arithmetic on Python's
ints is taken not to wrap, and a usual condition to hold. `unproven` lists where that is yet to be
shown.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from polykern.transpiler.analysis.integers import places, states
from polykern.transpiler.analysis.integers.atoms import Atoms
from polykern.transpiler.analysis.integers.forms import ONE, Atom, Fact, Facts, Form, Loop, Rule
from polykern.transpiler.analysis.integers.launch import LaunchValues
from polykern.transpiler.analysis.integers.places import Access, Location, Offsets, Stretch
from polykern.transpiler.analysis.integers.states import State, Truth, Value, extended
from polykern.transpiler.ir import builder, intervals, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.intervals import Interval, whole
from polykern.transpiler.ir.types import Buffer, Scalar, Struct

MOST_ROUNDS = 1 << 52  # of a `while`, which at a round a nanosecond would take weeks
_MOST_STEPS = 20_000  # statements executed, after which each helper is executed only once more
_LARGEST_FORM = 24  # terms
_HIGHEST_DEGREE = 5
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class Visit(NamedTuple):
    """One evaluation of a node."""

    operands: Sequence[Value]
    result: Value
    facts: Facts


class _Jumps(NamedTuple):
    breaks: list[State]
    continues: list[State]
    returns: list[State]  # with the function's results as their variables


class Execution:
    def __init__(
        self, kernel: ir.Kernel, subgroup_widths: Interval, wraps: Container[int], is_final: bool
    ) -> None:
        """`wraps` has the ids of the operations that must not be taken to fit in 64 bits, and of
        the choices that may go either way."""
        self.atoms = Atoms()
        self.launch = LaunchValues(self.atoms, kernel, subgroup_widths)
        self.visits: dict[int, list[Visit]] = defaultdict(list)  # by the node's id
        self.unproven: dict[int, ir.Op | ir.Valid | ir.Select] = {}
        self.accesses: list[Access] = []
        self._offsets = Offsets(self.atoms, whole(kernel.index_type))
        self._wraps = wraps
        self._is_final = is_final
        self._merges_axes = kernel.merges_axes
        self._items = math.prod(kernel.group_size or ())
        self._steps = 0
        self._functions: list[ir.Function] = []
        self._generic: set[ir.Function] = set()  # executed for any arguments
        self._jumps = _Jumps([], [], [])
        self._is_relevant = functools.cache(self._has_integers_or_waits)
        self.visits[id(kernel.function)].append(Visit(self.launch.arguments, None, ()))
        self._call(kernel.function, self.launch.arguments, State({}, (), Stretch()))

    # Statements

    def _call(
        self, function: ir.Function, arguments: Sequence[Value], caller: State
    ) -> tuple[list[Value], Stretch]:
        """Gives the results, and the stretch that the caller goes on in."""
        anything = [states.unknown(self.atoms, result.type) for result in function.results]
        _, facts, stretch = caller
        if function in self._generic or not self._is_relevant(function):
            return anything, stretch
        if generic := self._steps > _MOST_STEPS:
            self._generic.add(function)
            arguments, facts = [states.unknown(self.atoms, p.type) for p in function.parameters], ()
        outer, self._jumps = self._jumps, _Jumps([], [], [])
        self._functions.append(function)
        start = State(dict(zip(function.parameters, arguments, strict=True)), facts, stretch)
        falls_off = self._block(function.body, start)
        self._functions.pop()
        end, self._jumps = states.merged(self.atoms, self._jumps.returns), outer
        # A target may replace the body, its barriers included. An operator stays what it is.
        if generic or (function.meaning and not isinstance(function.meaning, ir.Operator)):
            return self._combined(function, arguments) or anything, stretch
        stretch = Stretch.after([state.stretch for state in (end, falls_off) if state] or [stretch])
        if falls_off or not end:
            return anything, stretch
        return [end.variables[result] for result in function.results], stretch

    def _combined(self, function: ir.Function, arguments: Sequence[Value]) -> list[Value]:
        """The result of a collective, from the range that every work-item's integer is in."""
        match function.meaning, arguments, function.results:
            case ir.Collective(operator="add" | "min" | "max" as name), [Form() as v, *_], [result]:
                terms = self._items if name == "add" else 1
                reach = intervals.mul(v.range, Interval(1, terms), 64)
                return [Form.of(self.atoms.new(intervals.wrap(reach, builder.scalar(result))))]
        return []

    def _has_integers_or_waits(self, function: ir.Function) -> bool:
        if Effect.WAITS_FOR_GROUP in function.effects:
            return True
        types = (e.type for e in traversal.all_expressions(function.body))
        return any(isinstance(type, Scalar) and type.is_integer for type in types) or any(
            map(self._is_relevant, traversal.callees(function))
        )

    def _block(self, block: ir.Block, state: State | None) -> State | None:
        for statement in block:
            if state:
                self._steps += 1
                state = self._statement(statement, state)
        return state

    def _statement(self, statement: ir.Stmt, state: State) -> State | None:
        if isinstance(statement, ir.While):
            return self._while(statement, state)
        operands = [self._value(e, state, state.facts) for e in traversal.operands(statement)]
        self.visits[id(statement)].append(Visit(operands, None, state.facts))
        self._note_accesses(statement, state)
        match statement:
            case ir.Allocate(ir.Var(type=Buffer(shape=shape)) as var):
                strides = places.packed_strides([*map(Form.of, shape[1:])])
                state.variables[var] = places.start_of(var, strides, self._merges_axes)
            case ir.Barrier("group"):
                return state._replace(stretch=Stretch())
            case ir.Assign(var):
                state.variables[var] = operands[0]
            case ir.Invoke(function, _, results):
                given, stretch = self._call(function, operands, state)
                state.variables.update(zip(results, given, strict=False))
                return state._replace(stretch=stretch)
            case ir.Exchange(result=var) if isinstance(moved := operands[0], Form):
                state.variables[var] = Form.of(self.atoms.new(moved.range.meet(whole(var.type))))
            case ir.If():
                return self._if(statement, _truth(operands[0]), state)
            case ir.For():
                return self._for(statement, *map(form, operands), state=state)
            case ir.Break() | ir.Continue():
                breaks = isinstance(statement, ir.Break)
                (self._jumps.breaks if breaks else self._jumps.continues).append(state)
                return None
            case ir.Return():
                returned = dict(zip(self._functions[-1].results, operands, strict=True))
                self._jumps.returns.append(state._replace(variables=returned))
                return None
            case _:
                for var in traversal.assigned(statement):
                    state.variables[var] = states.unknown(self.atoms, var.type)
        return state

    def _note_accesses(self, statement: ir.Stmt, state: State) -> None:
        found: list[tuple[ir.Expr, tuple[str, ...], Location | None]] = []
        match statement:
            case ir.Store(element, is_update=True) | ir.Atomic(element=element):
                found = [(element.array, statement.members, self._location(element))]
            case ir.Invoke(function, arguments) if function.is_native:  # which may have atomics
                pairs = zip(arguments, function.parameters, strict=True)
                found = [(given, (), None) for given, var in pairs if places.is_written(var)]
        stretch = state.stretch if self._generic.isdisjoint(self._functions) else None
        self.accesses += (Access(statement, *each, state.facts, stretch) for each in found)

    def _location(self, element: ir.Element) -> Location | None:
        """Of an element that has just been evaluated."""
        return self._located(self.visits[id(element)][-1])

    def locations(self, element: ir.Element) -> list[Location | None]:
        """At each of its evaluations."""
        return [*map(self._located, self.visits[id(element)])]

    def _located(self, visit: Visit) -> Location | None:
        start, *indices = visit.operands
        if not isinstance(start, Location):
            return None
        return self._offsets.moved(start, [*map(form, indices)])

    def _if(self, branch: ir.If, test: Truth, state: State) -> State | None:
        ends = []
        for block, truth, known in (
            (branch.then, test, states.TRUE),
            (branch.otherwise, test.negation, states.FALSE),
        ):
            if start := state.given(truth.if_true):
                match branch.condition:  # as `and` and `or` are written if they need statements
                    case ir.Var() as flag:
                        start.variables[flag] = known
                    case ir.Op("logical_not", (ir.Var() as flag,)):
                        start.variables[flag] = known.negation
                ends.append(self._block(block, start))
        return states.merged(self.atoms, ends)

    def _while(self, statement: ir.While, state: State) -> State | None:
        loop, state = self._enter(statement, state, self.atoms.new(Interval(0, MOST_ROUNDS)))
        test = _truth(self._value(statement.condition, state, state.facts))
        after = state.given(test.if_false)
        return self._rounds(statement.body, loop, state.given(test.if_true), after)

    def _for(
        self, statement: ir.For, start: Form, stop: Form, step: Form, *, state: State
    ) -> State | None:
        # A step of unknown sign is taken to be positive, by rules that need it to be.
        sign = -1 if step.range.high < 0 else 1
        stride, distance, needs = step * sign, (stop - start) * sign, [step * sign - 1]
        trips = self.atoms.quotient(distance + stride - 1, stride)
        limits = [self.atoms.extreme("max", each, Form.of(0)) for each in (trips, distance)]
        is_known = stride.range.low > 0
        most = limits[1].range.high if is_known else max(map(abs, distance.range))
        rounds = self.atoms.new(Interval(0, min(most, limits[0].range.high) if is_known else most))
        rounds.rules = [Rule(limit - rounds, needs) for limit in limits]
        loop, state = self._enter(statement, state, rounds)

        ends = Interval(start.range.low, stop.range.high - 1), Interval(
            stop.range.low + 1, start.range.high
        )
        reach = ends[sign < 0] if is_known else ends[0].join(ends[1])
        if reach.empty:
            return state
        counter = self.atoms.new(reach)
        position, counter.counts = Form.of(counter), start + step * rounds
        atoms = start.atoms | stop.atoms | step.atoms
        counter.is_dense = rounds.is_dense = is_known and all(a < 0 or a.is_dense for a in atoms)
        counter.rules = [
            Rule((stop - position) * sign - 1, needs),
            Rule((position - start) * sign, needs),
            Rule(counter.counts - position, needs),
            Rule(position - counter.counts, needs),
        ]
        inside = state.given(
            (Fact(trips - 1 - rounds), Fact(distance - 1 - rounds)) if is_known else ()
        )
        assert inside
        inside.variables[statement.counter] = position
        return self._rounds(statement.body, loop, inside, state)

    def _enter(
        self, statement: ir.While | ir.For, state: State, rounds: Atom
    ) -> tuple[dict[ir.Var, Atom], State]:
        """Moves a state to the top of any one round."""
        loop = rounds.loop = Loop(rounds)
        loop.waits = Effect.WAITS_FOR_GROUP in statement.effects
        carried: dict[ir.Var, Atom] = {_ROUNDS: rounds}
        for var in dict.fromkeys(traversal.writes(statement.body)):
            first = state.variables.get(var, states.unassigned(var))
            if isinstance(first, Form):
                atom = carried[var] = self.atoms.new(whole(var.type))
                atom.loop, loop.first[atom], state.variables[var] = loop, first, Form.of(atom)
            else:
                state.variables[var] = states.unknown(self.atoms, var.type)
        return carried, state.branched() if loop.waits else state

    def _rounds(
        self, body: ir.Block, carried: dict[ir.Var, Atom], inside: State | None, after: State | None
    ) -> State | None:
        rounds = carried.pop(_ROUNDS)
        assert rounds.loop
        top = inside.stretch if inside and rounds.loop.waits else None
        if top:  # the whole group goes the one way or the other
            inside, after = (state and state.branched() for state in (inside, after))
        outer, self._jumps = self._jumps, _Jumps([], [], self._jumps.returns)
        end = self._block(body, inside)
        (breaks, continues, _), self._jumps = self._jumps, outer
        if again := states.merged(self.atoms, [*continues, end]):
            following = {atom: form(again.variables[var]) for var, atom in carried.items()}
            rounds.loop.next = following | {rounds: ONE + rounds}
            rounds.loop.facts = again.facts
            if top:
                top.earlier.append(again.stretch)
        return states.merged(self.atoms, [after, *breaks])

    # Expressions

    def _value(self, expression: ir.Expr, state: State, facts: Facts) -> Value:
        match expression:
            case ir.Var():
                if expression not in state.variables:
                    state.variables[expression] = states.unassigned(expression)
                return state.variables[expression]
            case ir.Literal(value, type) | ir.Constant(value=ir.Literal(value, type)):
                if type is Scalar.BOOL:
                    return states.TRUE if value else states.FALSE
                return Form.of(int(value)) if type.is_integer else None
            case ir.Id(kind, axis):
                return self.launch.ids[kind, axis]
            case ir.Select() | ir.Op("logical_and" | "logical_or"):
                return self._choice(expression, state, facts)
        operands = [self._value(e, state, facts) for e in traversal.operands(expression)]
        result = self._result(expression, operands, facts)
        self.visits[id(expression)].append(Visit(operands, result, facts))
        return result

    def _choice(self, choice: ir.Select | ir.Op, state: State, facts: Facts) -> Value:
        condition, *sides = traversal.operands(choice)
        test = _truth(self._value(condition, state, facts))
        is_or = isinstance(choice, ir.Op) and choice.name == "logical_or"
        guards = [test.if_false] if is_or else [test.if_true, test.if_false]
        is_usual = isinstance(choice, ir.Select) and choice.is_usual
        if is_usual and id(choice) not in self._wraps:
            self.unproven[id(choice)], guards = choice, [()]
        taken = [
            (self._value(side, state, extended(facts, guard)), guard)
            for side, guard in zip(sides, guards, strict=False)
            if guard is not None
        ]
        if isinstance(choice, ir.Select):
            result = states.chosen(self.atoms, *zip(*taken, strict=True))
        elif not taken:
            result = test
        elif is_or:
            result = test.negation.conjunction(_truth(taken[0][0]).negation).negation
        else:
            result = test.conjunction(_truth(taken[0][0]))
        self.visits[id(choice)].append(Visit([test], result, facts))
        return result

    def _result(self, expression: ir.Expr, operands: Sequence[Value], facts: Facts) -> Value:
        first = operands[0] if operands else None
        forms = [operand for operand in operands if isinstance(operand, Form)]
        integers = len(forms) == len(operands)
        match expression:
            case ir.Op(name) if integers and name in _COMPARISONS:
                return states.comparison(name, *forms)
            case ir.Op("add") if any(each in self._offsets for each in forms):
                return self._offsets.of(s for each in forms for s in self._offsets.steps(each))
            case ir.Op(type=type) if integers and type.is_integer:
                return self._arithmetic(expression, forms)
            case ir.Op("logical_not" | "uniform" as name) if isinstance(first, Truth):
                return first.negation if name == "logical_not" else first
            case ir.Op("bit_and", type=Scalar.BOOL):
                return _truth(first).conjunction(_truth(operands[1]))
            case ir.Op("bit_or", type=Scalar.BOOL):
                return _truth(first).negation.conjunction(_truth(operands[1]).negation).negation
            case ir.Cast(type=type) if type.is_integer and isinstance(first, Truth):
                return states.as_integer(self.atoms, first)
            case ir.Cast(type=type) if type.is_integer and integers:
                return self.atoms.wrapped(forms[0], type)
            case ir.Cast(type=Scalar.BOOL) if integers:
                return states.comparison("ne", forms[0], Form.of(0))
            case ir.Valid():
                return self._valid(expression, forms[0])
            case ir.Bounded():
                return self._position(*forms)
            case ir.Offset(indices):
                at, rest = forms[: len(indices)], forms[len(indices) :]
                strides = rest if expression.strides else places.packed_strides(rest)
                return self._offsets.of(zip(at, strides, strict=True))
            case ir.Address(element):
                return self._location(element)
            case ir.Lookup(table) if expression.type.is_integer:
                items = [0, *(int(item.value) for item in table.items)]  # 0 if the read is skipped
                return Form.of(self.atoms.new(Interval(min(items), max(items))))
            case ir.Construct(type=Struct(members=members)):
                return {member.name: item for member, item in zip(members, operands, strict=True)}
            case ir.Field(name=name) if isinstance(first, dict):
                return first.setdefault(name, states.unknown(self.atoms, expression.type))
            case ir.Call(function):
                (result,), _ = self._call(function, operands, State({}, facts, Stretch()))
                routine = function.name if function.prelude else None
                if (
                    routine == "ceil_div"
                    and expression.type is Scalar.INT
                    and forms[1].range.low > 0
                ):
                    a, b = forms
                    return self.atoms.quotient(a + b - 1, b)  # which the launch may fix
                return self.atoms.remainder(*forms) if routine == "floor_mod" else result
        return states.unknown(self.atoms, expression.type)

    def _arithmetic(self, op: ir.Op, operands: Sequence[Form]) -> Form:
        exact = self.atoms.operation(op.name, operands, op.type)
        if (
            len(exact.terms) > _LARGEST_FORM
            or max(map(len, exact.terms), default=0) > _HIGHEST_DEGREE
        ):
            exact = Form.of(self.atoms.new(exact.range))
        # One who packs bytes may mean a shift to reach the sign.
        if self._is_final and op.type.is_signed and op.type.bits >= 32 and op.name != "shl":
            return exact
        if op.type is not Scalar.INT or id(op) in self._wraps:
            return self.atoms.wrapped(exact, op.type)
        if not all(map(op.type.holds, exact.range)):
            self.unproven[id(op)] = op
        return exact

    def _valid(self, valid: ir.Valid, operand: Form) -> Form:
        """One that the launch fixes must stay so, for the host to divide by it."""
        if operand.precedes(0) and id(valid) not in self._wraps:
            self.unproven[id(valid)] = valid
            return operand
        return self.atoms.or_one(operand, requirements(valid, operand))

    def _position(self, index: Form, extent: Form) -> Form:
        """Only an element's address uses it, or else a second `Bounded`, for a wide access."""
        atom = self.atoms.result("position", whole(self.launch.index_type), (index, extent))
        atom.equals = index, [index, extent - 1 - index]
        return Form.of(atom)


_ROUNDS = ir.Var("rounds", Scalar.INT)


def requirements(valid: ir.Valid, operand: Form) -> tuple[Form, ...]:
    """If none of these is negative, the operand is valid."""
    if valid.holder:
        low, high = valid.holder.bounds
        return operand - low, -operand + high
    if valid.requirement in ("divisor", "step"):
        return (-operand - 1 if operand.range.high < 0 else operand - 1,)
    return (operand,)


def form(value: Value) -> Form:
    assert isinstance(value, Form)
    return value


def _truth(value: Value) -> Truth:
    assert isinstance(value, Truth)
    return value
