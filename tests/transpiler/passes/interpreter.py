"""Runs the integer part of the IR for one work-item, so that a pass can be seen to keep a
kernel's meaning. It honours declarations and `For.direction`, as compiled code would."""

import math
import operator

from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar

GLOBAL_SIZE = 6


class Unspecified(Exception):
    """The kernel did something whose result the language leaves open."""


def _truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "div": _truncated,
    "rem": lambda a, b: a - b * _truncated(a, b),
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "bit_not": operator.invert,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "logical_not": operator.not_,
    "min": min,
    "max": max,
}


def _wrapped(value, type):
    if type is Scalar.BOOL:
        return bool(value)
    value = int(value) % (1 << type.bits)
    return value if type.holds(value) else value - (1 << type.bits)


def run(kernel, arguments, global_id):
    """Changes the arrays, which are contiguous, and drops a store to a read-only one. Gives the
    statements that it ran in the kernel's own body, each with the variables as they then stood."""
    values = [_part(binding, arguments[binding.reference.root]) for binding in kernel.bindings]
    frame = _Frame(kernel.function, values, global_id)
    frame.call()
    return frame.trace


def _part(binding, value):
    match binding.part:
        case "pointer":
            return memoryview(value.reshape(-1)), 0
        case "shape":
            return value.shape[binding.axis]
        case "stride":
            return value.strides[binding.axis] // value.itemsize
    return int(value)


class _Frame:
    def __init__(self, function, arguments, global_id=None):
        self.function = function
        self.variables = dict(zip(function.parameters, arguments, strict=True))
        self.global_id = global_id
        self.results = ()
        self.trace = []

    def call(self):
        self.block(self.function.body)
        return self.results

    def block(self, block):
        """Gives the jump that left the block, if any."""
        for statement in block:
            self.trace.append((statement, dict(self.variables)))
            if jump := self.statement(statement):
                return jump
        return None

    def statement(self, statement):
        match statement:
            case ir.Allocate(var):
                self.variables[var] = ([None] * math.prod(var.type.shape), 0)
            case ir.Declare(var, zeroed):
                self.variables[var] = 0 if zeroed else None
            case ir.Assign(var, value):
                self.variables[var] = self.value(value)
            case ir.Store(element, value):
                memory, offset = self.place(element)
                if isinstance(memory, list) or not memory.readonly:
                    memory[offset] = self.value(value)
            case ir.Atomic(element=element, augmented=True):
                new = builder.updated(statement, element)
                self.statement(ir.Store(element, new, span=statement.span))
            case ir.Invoke(function, arguments, results):
                values = _Frame(function, [*map(self.value, arguments)]).call()
                self.variables.update(zip(results, values, strict=False))
            case ir.If(condition, then, otherwise):
                return self.block(then if self.value(condition) else otherwise)
            case ir.While() | ir.For():
                for _ in self.rounds(statement):
                    jump = self.block(statement.body)
                    if isinstance(jump, ir.Break | ir.Return):
                        return jump if isinstance(jump, ir.Return) else None
            case ir.Return(values):
                self.results = [*map(self.value, values)]
                return statement
            case ir.Break() | ir.Continue():
                return statement
            case _:
                assert isinstance(statement, ir.Comment | ir.Blank)
        return None

    def rounds(self, loop):
        if isinstance(loop, ir.While):
            while self.value(loop.condition):
                yield
            return
        counter = self.value(loop.start)
        while True:
            step = self.value(loop.step)
            if (self.value(loop.stop) - counter) * (loop.direction or step) <= 0:
                return
            self.variables[loop.counter] = counter
            yield
            counter += self.value(loop.step)

    def place(self, element):
        memory, offset = self.value(element.array)
        type = element.array.type
        shape = type.shape if isinstance(type, Buffer) else (0,)
        for axis, index in enumerate(element.indices):
            offset += self.value(index) * math.prod(shape[axis + 1 :])
        assert offset >= 0
        return memory, offset

    def value(self, expression):
        match expression:
            case ir.Var():
                if self.variables.get(expression) is None:
                    raise UnboundLocalError(expression.name)
                return self.variables[expression]
            case ir.Literal(value) | ir.Constant(value=ir.Literal(value)):
                return value
            case ir.Id("global_id"):
                return self.global_id
            case ir.Id("global_size"):
                return GLOBAL_SIZE
            case ir.Cast(operand, type):
                return _wrapped(self.value(operand), type)
            case ir.Select(condition, if_true, if_false):
                return self.value(if_true if self.value(condition) else if_false)
            case ir.Op("logical_and", operands):
                return all(map(self.value, operands))
            case ir.Op("logical_or", operands):
                return any(map(self.value, operands))
            case ir.Op(name, operands, type):
                exact = OPERATIONS[name](*map(self.value, operands))
                if type in (Scalar.INT32, Scalar.INT64) and not type.holds(exact):
                    raise Unspecified
                return _wrapped(exact, type)
            case ir.Offset(indices, lengths, strides):
                sizes = [*map(self.value, lengths)]
                row_major = (math.prod(sizes[axis:]) for axis in range(len(indices)))
                steps = map(self.value, strides) if strides else row_major
                return sum(self.value(i) * step for i, step in zip(indices, steps, strict=True))
            case ir.Bounded(index, extent):
                at = self.value(index)
                return at + self.value(extent) if at < 0 else at
            case ir.Element():
                memory, offset = self.place(expression)
                assert memory[offset] is not None
                return memory[offset]
            case ir.Address(element):
                return self.place(element)
            case ir.Call(function, arguments):
                return _Frame(function, [*map(self.value, arguments)]).call()[0]
        raise NotImplementedError(expression)
