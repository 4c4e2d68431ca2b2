"""Which statements, parameters and results a kernel needs.

Only writes to memory that someone may read, barriers, fences, printing, asserts, vendor code with
effects and `while` loops (which might not end) are needed for their own sake. So variables that
only feed one another are not needed.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from polykern.transpiler.analysis.flow import Flow, Step, Steps
from polykern.transpiler.analysis.implications import Implications
from polykern.transpiler.analysis.pointers import ESCAPED, origins
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Buffer, Pointer

# A step, a value, a function or a (function, result) stands for the fact that it is needed.
# These tag the other facts:
_READ = "read"  # something needed reads memory through this pointer
_OBSERVED = "observed"  # what is written through this pointer may be read
_EFFECT = "effect"  # a call of this function matters even if its results do not
_NEVER = "never"


class Liveness:
    def __init__(self, functions: Sequence[ir.Function]) -> None:
        """The last is the kernel, and the others are what it calls."""
        kernel = functions[-1]
        self.flows = {function: Flow(function) for function in functions}
        self._facts = Implications()
        for function, flow in self.flows.items():
            self._function = function
            for value in flow.values:
                for source in value.inputs:
                    self._facts.add(source, value)
                if isinstance(value.var.type, Buffer):
                    self._facts.add((_OBSERVED, value.var), (_READ, value.var))
                    self._facts.add(value.var, value)
            self._block(flow.body, function, None, _NEVER)
            self._meaning(function)
        self._facts.add(kernel)
        for parameter in kernel.parameters:
            self._facts.add((_OBSERVED, parameter))

    def needs(self, step: Step) -> bool:
        return step in self._facts

    def reads_results(self, step: Step) -> bool:
        return any(value in self._facts for value in step.defines)

    def parameters(self, function: ir.Function) -> list[bool]:
        return [value in self._facts for value in self.flows[function].parameters]

    def results(self, function: ir.Function) -> list[bool]:
        return [(function, i) in self._facts for i in range(len(function.results))]

    def is_pure(self, function: ir.Function) -> bool:
        return function.pure or (_EFFECT, function) not in self._facts

    def _meaning(self, function: ir.Function) -> None:
        """States what a target needs, if it serves a function in its vendor's own way."""
        parameters = self.flows[function].parameters
        match function.meaning:
            case ir.Native():
                for parameter in parameters:
                    self._facts.add((_READ, parameter.var), function)
                if not function.pure:
                    self._facts.add((_EFFECT, function))
            case ir.WideAccess("store"):
                self._facts.add((_OBSERVED, parameters[0].var), function)
            case ir.WideAccess() | ir.Operator():
                pass
            case ir.Collective(kind="broadcast"):
                parameters = parameters[: len(function.results) + 1]
            case ir.Collective(operator=operator) if operator:
                parameters = parameters[:1]
            case _:
                return
        for parameter in parameters:
            self._facts.add(parameter, function)
        for position in range(len(function.results)):
            self._facts.add((function, position), function)

    def _block(self, block: Steps, parent: Hashable, loop: Step | None, rest: Hashable) -> None:
        """`rest` holds if something needed follows the block, in its loop's body or function."""
        for step in reversed(block):
            self._facts.add(parent, step)
            self._step(step, loop, rest)
            for inner in step.blocks:
                if isinstance(step.statement, ir.If):
                    self._block(inner, step, loop, rest)
                else:
                    self._block(inner, step, step, _NEVER)
            later, rest = rest, object()
            self._facts.add(rest, later)
            self._facts.add(rest, step)

    def _step(self, step: Step, loop: Step | None, rest: Hashable) -> None:
        add, statement = self._facts.add, step.statement
        match statement:
            case ir.Assign(var, value) if value is var:
                add(step.reads[var], step.defines[0])
                return
            case ir.Assign(var, value):
                self._alias(var, value)
            case ir.Allocate(var):
                add(step, var)
            case ir.Atomic("load", element):
                add((_EFFECT, self._function), step)  # so that no call of it is moved or merged
                for origin in origins(element.array):
                    add((_READ, _pointer(origin)), step)
            case ir.Exchange():
                add((_EFFECT, self._function), step)
            case ir.Store(element) | ir.Atomic(element=element):
                for origin in origins(element.array):
                    observed = self._observed(_pointer(origin))
                    add(step, self._function, observed)
                    if not isinstance(origin.type, Buffer):
                        add((_EFFECT, self._function), observed)
                    for old_value in step.defines:
                        add((_READ, _pointer(origin)), old_value)
            case ir.While():
                add(step, self._function)
            case ir.Return():
                add(step, self._function if loop else rest)
            case ir.Break():
                add(step, loop)
            case ir.Continue():
                add(step, rest)
            case ir.Invoke(callee):
                if not callee.pure:
                    add(step, self._function, (_EFFECT, callee))
                    add((_EFFECT, self._function), (_EFFECT, callee))
            case _ if not step.blocks and statement.effects:
                add(step, self._function)
                add((_EFFECT, self._function))

        for defined in step.defines:
            add(step, defined)
        match statement:
            case ir.Invoke(callee):
                self._call(statement, step, step)
                for i, defined in enumerate(step.defines):
                    add((callee, i), defined)
                    self._alias(defined.var, callee.results[i])
            case ir.Return(values):
                for i, value in enumerate(values):
                    add(step, (self._function, i))
                    self._expression(value, step, (self._function, i))
                    self._alias(self._function.results[i], value)
            case ir.Store(element) | ir.Atomic(element=element):
                _, *operands = traversal.operands(statement)
                for operand in (*traversal.operands(element), *operands):
                    self._expression(operand, step, step)
            case _:
                for operand in traversal.operands(statement):
                    self._expression(operand, step, step)

    def _observed(self, pointer: ir.Var) -> Hashable:
        return _OBSERVED, pointer

    def _expression(self, expression: ir.Expr, step: Step, use: Hashable) -> None:
        """States what an expression needs, if `use` holds."""
        pending = [expression]
        while pending:
            match expression := pending.pop():
                case ir.Var():
                    self._facts.add(step.reads[expression], use)
                case ir.Call(function):
                    self._facts.add((function, 0), use)
                    self._call(expression, step, use)
                case ir.Cast(operand) if isinstance(operand.type, Pointer):
                    self._alias(ESCAPED, operand)
                    pending.append(operand)
                case ir.Address(element):
                    pending += traversal.operands(element)
                case ir.Element(array):
                    for origin in origins(array):
                        self._facts.add((_READ, _pointer(origin)), use)
                    pending += traversal.operands(expression)
                case _:
                    pending += traversal.operands(expression)

    def _call(self, call: ir.Call | ir.Invoke, step: Step, use: Hashable) -> None:
        self._facts.add(call.function, use)
        parameters = self.flows[call.function].parameters
        for parameter, argument in zip(parameters, call.arguments, strict=True):
            passed = object()
            self._facts.add(passed, use, parameter)
            self._expression(argument, step, passed)
            self._alias(parameter.var, argument)

    def _alias(self, pointer: ir.Var, source: ir.Expr) -> None:
        if isinstance(pointer.type, Pointer):
            for origin in map(_pointer, origins(source)):
                self._facts.add((_READ, origin), (_READ, pointer))
                self._facts.add((_OBSERVED, pointer), (_OBSERVED, origin))


class BlockLiveness(Liveness):
    """Of a block whose declarations are to stay, with nothing known of what is outside it.

    So a callee uses all that it is given, and anyone may read what the block has not declared.
    """

    def __init__(self, block: ir.Block) -> None:
        function = ir.Function("block", (), (), block, block[0].span)
        self._own = {var for s in traversal.statements(block) for var in traversal.declared(s)}
        super().__init__([function])
        self.steps = self.flows[function].body

    def _step(self, step: Step, loop: Step | None, rest: Hashable) -> None:
        super()._step(step, loop, rest)
        add, statement = self._facts.add, step.statement
        for var in step.reads:
            add(var, step)
        for value in step.defines:
            add(value.var, step)
            if value.var not in self._own:
                add(value)
        if isinstance(statement, ir.Invoke):
            add((_EFFECT, statement.function))  # unless it is pure
        match statement:
            case ir.For() | ir.Assign(declares="const"):
                pass  # each has its own value, though another scope may declare the same variable
            case _:
                for var in traversal.declared(statement):
                    add(step, var)

    def _observed(self, pointer: ir.Var) -> Hashable:
        is_own = isinstance(pointer.type, Buffer) and pointer in self._own
        return super()._observed(pointer) if is_own else self._function

    def _call(self, call: ir.Call | ir.Invoke, step: Step, use: Hashable) -> None:
        for argument in call.arguments:
            self._expression(argument, step, use)
            for origin in origins(argument):
                self._facts.add((_READ, _pointer(origin)), use)


def _pointer(origin: ir.Var | ir.Call) -> ir.Var:
    return origin.function.results[0] if isinstance(origin, ir.Call) else origin
