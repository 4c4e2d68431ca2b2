"""Which assignments reach which reads: static single assignment, as a tree beside the IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from polykern.transpiler.analysis.implications import Implications
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal


@dataclass(eq=False)
class Value:
    """What `step` gives a variable; or one of `inputs`, where paths meet; or, with neither,
    what it holds on entry: an argument, a buffer, or nothing."""

    var: ir.Var
    step: Step | None = field(default=None, repr=False)
    inputs: set[Value] = field(default_factory=set, repr=False)


@dataclass(eq=False)
class Step:
    """One occurrence of a statement."""

    statement: ir.Stmt
    reads: dict[ir.Var, Value] = field(default_factory=dict)
    defines: tuple[Value, ...] = ()
    blocks: tuple[Steps, ...] = ()
    completes: bool = True  # the next statement may run after it


Steps = tuple[Step, ...]  # a block, less the statements that cannot be reached


def completes(block: Steps) -> bool:
    return not block or block[-1].completes


def walk(block: Steps) -> Iterator[Step]:
    """Every step at any depth, in source order."""
    pending = list(reversed(block))
    while pending:
        step = pending.pop()
        yield step
        for inner in reversed(step.blocks):
            pending += reversed(inner)


def variables_read(node: ir.Expr | ir.Stmt) -> list[ir.Var]:
    """The variables in an expression or a statement, but not in nested blocks."""
    return [e for e in traversal.expressions(node) if isinstance(e, ir.Var)]


def variables_assigned(block: ir.Block) -> set[ir.Var]:
    return set(traversal.writes(block))


def is_endless(loop: ir.While | ir.For) -> bool:
    """Whether only a `break` or a `return` leaves a loop."""
    match loop:
        case ir.While(ir.Literal(value) | ir.Constant(value=ir.Literal(value))):
            return bool(value)
    return False


@dataclass
class _Junction:
    """Where paths meet: the top of a loop, or the statement after it."""

    values: dict[ir.Var, Value]
    last_arrival: int | None = None  # the length of the journal at that time


class Flow:
    def __init__(self, function: ir.Function) -> None:
        self.values: list[Value] = []
        self._initial: dict[ir.Var, Value] = {}
        self._current: dict[ir.Var, Value] = {}
        self._journal: list[ir.Var] = []  # each change, so that a jump costs only what changed
        self._loops: list[tuple[_Junction, _Junction]] = []
        self.parameters = tuple(map(self._get, function.parameters))
        self.body = self._block(function.body)

    def reached_by(self, sources: Iterable[Value]) -> set[Value]:
        """These values, and every meeting of paths that one of them may arrive at."""
        facts = Implications()
        for value in self.values:
            for source in value.inputs:
                facts.add(value, source)
        for source in sources:
            facts.add(source)
        return {value for value in self.values if value in facts}

    def unassigned(self) -> list[Value]:
        """What local variables hold on entry."""
        parameters = set(self.parameters)
        return [value for value in self._initial.values() if value not in parameters]

    def read_unassigned(self) -> set[ir.Var]:
        """The local variables that some path reads before it assigns them."""
        doubtful = self.reached_by(self.unassigned())
        reads = (value for step in walk(self.body) for value in step.reads.values())
        return {value.var for value in reads if value in doubtful}

    def _new(self, var: ir.Var, step: Step | None = None, inputs: Iterable[Value] = ()) -> Value:
        self.values.append(Value(var, step, set(inputs)))
        return self.values[-1]

    def _get(self, var: ir.Var) -> Value:
        if var not in self._current:
            if var not in self._initial:
                self._initial[var] = self._new(var)
            return self._initial[var]
        return self._current[var]

    def _set(self, values: dict[ir.Var, Value]) -> None:
        self._current.update(values)
        self._journal += values

    def _block(self, block: ir.Block) -> Steps:
        steps = []
        for statement in block:
            steps.append(self._statement(statement))
            if not steps[-1].completes:
                break
        return tuple(steps)

    def _statement(self, statement: ir.Stmt) -> Step:
        step = Step(statement)
        self._read(step)
        match statement:
            case ir.If():
                self._branch(step, statement)
            case ir.While() | ir.For():
                self._loop(step, statement)
            case ir.Break() | ir.Continue():
                top, after = self._loops[-1]
                self._arrive(after if isinstance(statement, ir.Break) else top)
                step.completes = False
            case ir.Return():
                step.completes = False
            case _:
                self._define(step)
        return step

    def _read(self, step: Step) -> None:
        step.reads = {var: self._get(var) for var in variables_read(step.statement)}

    def _define(self, step: Step) -> None:
        step.defines = tuple(self._new(var, step) for var in traversal.assigned(step.statement))
        self._set({value.var: value for value in step.defines})

    def _branch(self, step: Step, statement: ir.If) -> None:
        before = {var: self._get(var) for var in variables_assigned((statement,))}
        outcomes = []
        for block in (statement.then, statement.otherwise):
            self._set(before)
            step.blocks += (self._block(block),)
            if completes(step.blocks[-1]):
                outcomes.append({var: self._current[var] for var in before})
        step.completes = bool(outcomes)
        if len(outcomes) == 2:
            self._set({var: self._new(var, None, (o[var] for o in outcomes)) for var in before})
        elif outcomes:
            self._set(outcomes[0])

    def _loop(self, step: Step, loop: ir.While | ir.For) -> None:
        changed = variables_assigned(loop.body)
        top, after = (_Junction({var: self._new(var) for var in changed}) for _ in range(2))
        self._arrive(top)
        self._set(top.values)
        if isinstance(loop, ir.While):
            self._read(step)
        if not is_endless(loop):
            self._arrive(after)
        self._define(step)
        self._loops.append((top, after))
        step.blocks = (self._block(loop.body),)
        self._loops.pop()
        if completes(step.blocks[0]):
            self._arrive(top)
        step.completes = after.last_arrival is not None
        self._set(after.values if step.completes else top.values)

    def _arrive(self, junction: _Junction) -> None:
        since = junction.last_arrival
        for var in junction.values if since is None else self._journal[since:]:
            if var in junction.values:
                junction.values[var].inputs.add(self._get(var))
        junction.last_arrival = len(self._journal)
