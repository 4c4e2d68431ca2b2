"""Which values, and which paths, are the same for all the work-items of a group or a subgroup.

A value is uniform if it is computed from uniform values under uniform control. Each function is
analysed once, in terms of its parameters, and that summary serves every call of it.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from polykern.transpiler.analysis.flow import Flow, Step, Steps, Value, completes
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Buffer, Pointer, Space


class Level(IntEnum):
    """The most work-items that are sure to agree. `max` of levels is their combination."""

    GROUP = 0
    SUBGROUP = 1
    LANE = 2


@dataclass(eq=False)
class _Node:
    """A value or a path. It varies as much as its own level and all its inputs."""

    inputs: list[_Node] = field(default_factory=list, repr=False)
    level: Level = Level.GROUP
    parameters: int = 0  # a bit for each parameter that it depends on


@dataclass(eq=False)
class _Control(_Node):
    """A path. Its inputs are other paths and, if `statement` is a branch or a loop, what that
    tests; otherwise `statement` is the early exit that the path has not taken."""

    statement: ir.Stmt | None = field(default=None, repr=False)


_SCOPES = {"group": Level.GROUP, "subgroup": Level.SUBGROUP}


class Demand(NamedTuple):
    """A barrier, a group or subgroup operation, or a call that leads to one, and the work-items
    that must agree on reaching it and on its `agreed_operand`."""

    statement: ir.Stmt
    level: Level


def agreed_operand(statement: ir.Stmt) -> int | None:
    """The position of an operand that must be uniform: a delta, a mask, or a broadcast's id."""
    match statement:
        case ir.Exchange("shuffle_up" | "shuffle_down" | "shuffle_xor"):
            return 1
        case ir.Invoke(ir.Function(meaning=ir.Collective(kind="broadcast")) as function):
            position = len(function.results)
            return position if position < len(function.parameters) else None
    return None


class Uniformity:
    """The levels in a function, given those of its arguments."""

    def __init__(self, graph: _Graph, arguments: Sequence[Level]) -> None:
        self._graph = graph
        self._varying = [
            (level, sum(1 << i for i, argument in enumerate(arguments) if argument is level))
            for level in (Level.SUBGROUP, Level.LANE)
        ]

    def level(self, expression: ir.Expr) -> Level:
        """Holds wherever the expression stands: a variable counts all its assignments."""
        return self._of(*self._graph.sources(expression, self._graph.variables))

    def control(self, statement: ir.Stmt) -> Level:
        """How many work-items reach a statement together. Statements are known by identity."""
        return self._of(*self._graph.controls[id(statement)])

    def inside(self, call: ir.Invoke) -> Uniformity:
        """The levels in a helper for this call, among the work-items that make it."""
        return Uniformity(self._graph.helpers[call.function], self.operands(call))

    def operands(self, statement: ir.Stmt) -> tuple[Level, ...]:
        """The levels of a statement's operands there, among the work-items that reach it."""
        occurrences = self._graph.operands[id(statement)]
        return tuple(self._of(*nodes) for nodes in zip(*occurrences, strict=True))

    def iterations(self, loop: ir.While | ir.For) -> Level:
        """How many work-items begin each round of a loop together."""
        return self._of(*self._graph.iterations[id(loop)])

    def demands(self) -> list[tuple[Demand, bool]]:
        """The function's demands in order, and whether each is met."""
        return [(demand, self._of(node) <= demand.level) for demand, node in self._graph.demands]

    def causes(self, demand: Demand, operand: int | None = None) -> list[ir.Stmt]:
        """Why work-items may disagree on reaching a statement, or else on one of its operands:
        the shortest chain of early exits, and of branches and loops whose tests vary, that leads
        from there to a varying value."""
        starts: Sequence[_Node] = self._graph.controls[id(demand.statement)]
        if operand is not None:
            starts = [each[operand] for each in self._graph.operands[id(demand.statement)]]
        routes: dict[_Node, _Node | None] = dict.fromkeys(starts)
        queue = deque(node for node in routes if self._of(node) > demand.level)
        while (node := queue.popleft()).inputs:
            found = [n for n in node.inputs if n not in routes and self._of(n) > demand.level]
            routes.update(dict.fromkeys(found, node))
            queue += found
        chain = []
        while user := routes[node]:
            if isinstance(user, _Control) and user.statement:
                tests = bool(traversal.blocks(user.statement))
                if not (tests and isinstance(node, _Control)):
                    chain.append(user.statement)
            node = user
        return chain[::-1]

    def _of(self, *nodes: _Node) -> Level:
        levels = [node.level for node in nodes]
        levels += [level for level, bits in self._varying for n in nodes if n.parameters & bits]
        return max(levels, default=Level.GROUP)


def uniformity(
    function: ir.Function, group_size: Sequence[int] | None, arguments: Sequence[Level] = ()
) -> Uniformity:
    """Analyses a kernel's function, or a helper given the levels of its arguments. With no group
    size, ids vary along every axis."""
    graphs: dict[ir.Function, _Graph] = {}
    for each in traversal.functions(function):
        graphs[each] = _Graph(each, group_size, graphs)
    return Uniformity(graphs[function], arguments)


# The paths that leave a block early, by the kind of statement that they leave through.
_Exits = dict[type, list[_Control]]


class _Graph:
    """What depends on what in one function."""

    def __init__(
        self,
        function: ir.Function,
        group_size: Sequence[int] | None,
        helpers: Mapping[ir.Function, _Graph],
    ) -> None:
        self.helpers = helpers
        self.results = [_Node() for _ in function.results]
        self.demands: list[tuple[Demand, _Node]] = []
        self.variables: dict[ir.Var, _Node] = defaultdict(_Node)
        self.controls: dict[int, list[_Control]] = defaultdict(list)
        self.iterations: dict[int, list[_Control]] = defaultdict(list)
        self.operands: dict[int, list[list[_Node]]] = defaultdict(list)
        self._group_size = group_size

        flow = Flow(function)
        self._values: dict[Value, _Node] = {value: _Node() for value in flow.values}
        for value, node in self._values.items():
            node.inputs += [self._values[each] for each in value.inputs]
            self.variables[value.var].inputs.append(node)
        for position, value in enumerate(flow.parameters):
            self._values[value].parameters = 1 << position
        self._block(flow.body, _Control())

        paths = [*self.controls.values(), *self.iterations.values()]
        used = [nodes for occurrences in self.operands.values() for nodes in occurrences]
        self.agreed: dict[Level, _Node] = defaultdict(_Node)  # all that its demands depend on
        for demand, node in self.demands:
            self.agreed[demand.level].inputs.append(node)
        groups: list[Iterable[_Node]] = [self.results, self.variables.values(), *paths, *used]
        groups.append(self.agreed.values())
        _propagate(node for group in groups for node in group)
        self._judge_by_meaning(function)

    def _judge_by_meaning(self, function: ir.Function) -> None:
        """A target may not use the body, and every target must accept the same programs."""
        match function.meaning:
            case ir.Collective(scope, kind):
                level = Level.LANE if kind == "scan" else _SCOPES[scope]
                self.results = [_Node(level=level) for _ in self.results]
                self.agreed = {_SCOPES[scope]: _Node()}
            case ir.Native(varies=varies):
                level = Level.LANE if varies else Level.GROUP
                every = (1 << len(function.parameters)) - 1
                self.results = [_Node(level=level, parameters=every) for _ in self.results]

    def sources(self, expression: ir.Expr, variables: Mapping[ir.Var, _Node]) -> list[_Node]:
        """All that makes an expression vary."""
        found = []
        pending = [expression]
        while pending:
            match expression := pending.pop():
                case ir.Var(type=Pointer(space=Space.PRIVATE) | Buffer(space=Space.PRIVATE)):
                    found.append(_Node(level=Level.LANE))
                case ir.Var():
                    found.append(variables[expression])
                case ir.Id("global_id" | "local_id", axis):
                    if self._group_size is None or self._group_size[axis] > 1:
                        found.append(_Node(level=Level.LANE))
                case ir.Id("lane_id"):
                    found.append(_Node(level=Level.LANE))
                case ir.Id("subgroup_id"):
                    found.append(_Node(level=Level.SUBGROUP))
                case ir.Op("uniform"):
                    pass
                case ir.Bounded(index, sign=1):
                    pending.append(index)
                case ir.Call(function, arguments):
                    [result] = self.helpers[function].results
                    found.append(_Node(level=result.level))
                    pending += [a for i, a in enumerate(arguments) if result.parameters >> i & 1]
                case _:
                    pending += traversal.operands(expression)
        return found

    def _operands(self, step: Step) -> list[_Node]:
        variables = {var: self._values[value] for var, value in step.reads.items()}
        return [_Node(self.sources(e, variables)) for e in traversal.operands(step.statement)]

    def _block(self, block: Steps, entry: _Control) -> _Exits:
        exits: _Exits = defaultdict(list)
        control = entry
        for step in block:
            self.controls[id(step.statement)].append(control)
            leaving = self._statement(step, control)
            for kind, paths in leaving.items():
                exits[kind] += paths
            if leaving:
                control = _Control([control, *(p for paths in leaving.values() for p in paths)])
        if len(exits) == 1 and not completes(block):
            # By whichever path, all who enter end up in the same place.
            [(kind, paths)] = exits.items()
            return {kind: [_Control([entry], statement=paths[-1].statement)]}
        return exits

    def _statement(self, step: Step, control: _Control) -> _Exits:
        statement, operands = step.statement, self._operands(step)
        self.operands[id(statement)].append(operands)
        defined = [self._values[value] for value in step.defines]
        exits: _Exits = defaultdict(list)
        match statement:
            case ir.If():
                branch = _Control([control, *operands], statement=statement)
                for block in step.blocks:
                    for kind, paths in self._block(block, branch).items():
                        exits[kind] += paths
            case ir.While() | ir.For():
                control = _Control([control, *operands], statement=statement)
                self.iterations[id(statement)].append(control)
                inner = self._block(step.blocks[0], control)
                control.inputs += [*inner.get(ir.Break, ()), *inner.get(ir.Return, ())]
                if ir.Return in inner:
                    exits[ir.Return] = inner[ir.Return]
            case ir.Break() | ir.Continue() | ir.Return():
                exits[type(statement)] = [_Control([control], statement=statement)]
                for result, operand in zip(self.results, operands, strict=False):
                    result.inputs += [control, operand]
            case ir.Assign():
                defined[0].inputs += operands
            case ir.Atomic(result=ir.Var()):
                defined[0].inputs.append(_Node(level=Level.LANE))
            case ir.Barrier(scope):
                self._demand(statement, _SCOPES[scope], [control], operands)
            case ir.Exchange(kind):
                self._demand(statement, Level.SUBGROUP, [control], operands)
                if kind in ("ballot", "shuffle"):  # lanes that name one source get one value
                    defined[0].inputs += [_Node(level=Level.SUBGROUP), *operands[1:]]
                else:
                    defined[0].inputs += operands
            case ir.Invoke(function):
                helper = self.helpers[function]
                for node, result in zip(defined, helper.results, strict=False):
                    node.inputs += _applied(result, operands)
                for level, agreed in helper.agreed.items():
                    self._demand(statement, level, [control, *_applied(agreed, operands)], operands)
        for node in defined:
            node.inputs.append(control)
        return exits

    def _demand(
        self, statement: ir.Stmt, level: Level, inputs: list[_Node], operands: list[_Node]
    ) -> None:
        if (position := agreed_operand(statement)) is not None:
            inputs = [*inputs, operands[position]]
        self.demands.append((Demand(statement, level), _Node(inputs)))


def _applied(summary: _Node, arguments: list[_Node]) -> list[_Node]:
    """What a node of a helper depends on in one call."""
    passed = [node for i, node in enumerate(arguments) if summary.parameters >> i & 1]
    return [_Node(level=summary.level), *passed]


def _propagate(roots: Iterable[_Node]) -> None:
    users: dict[_Node, list[_Node]] = {root: [] for root in roots}
    pending = list(users)
    while pending:
        node = pending.pop()
        for source in node.inputs:
            if source not in users:
                users[source] = []
                pending.append(source)
            users[source].append(node)

    pending = [node for node in users if node.level or node.parameters]
    while pending:
        source = pending.pop()
        for node in users[source]:
            if source.level > node.level or source.parameters & ~node.parameters:
                node.level = max(node.level, source.level)
                node.parameters |= source.parameters
                pending.append(node)
