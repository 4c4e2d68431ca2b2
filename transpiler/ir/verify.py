"""Checks that IR is well typed and keeps the promises of `ir`, to catch bugs in the compiler."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn, TypeGuard, get_args

from polykern.transpiler.analysis.flow import (
    Flow,
    Value,
    completes,
    variables_assigned,
    variables_read,
    walk,
)
from polykern.transpiler.analysis.pointers import origins
from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import (
    Buffer,
    Pointer,
    Scalar,
    Space,
    Struct,
    Type,
    Vector,
    as_struct,
)
from polykern.transpiler.passes.declare import declarations

_COUNTERS = (Scalar.INT32, Scalar.INT64, Scalar.INT)
_NODES = frozenset((*get_args(ir.Expr), *get_args(ir.Stmt)))
_BYTES = Pointer(Scalar.UINT8, Space.GLOBAL, writable=False)
_ATOMIC_OPERANDS = {"load": 0, "cas": 2}


class Lowered(NamedTuple):
    """Marks a kernel that a target is turning into an ordinary function, with one kind of memory.

    An array may then be allocated in any block and passed whole, and a pointer cast to another type
    or to `uint64` and back, or passed for one to bytes. A function with no body is the target's,
    as is a subclass of a node. Copies of a block may declare the same variables, and slots no
    longer count. Every other rule holds.
    """

    given: tuple[ir.Var, ...]  # what the kernel's function may read besides its parameters


def verify(kernel: ir.Kernel, normalised: bool = False, lowered: Lowered | None = None) -> None:
    """Raises `InternalError`. A function that declares any variable must declare them all;
    `normalised` asks that of every function, and that no floor division is left."""
    for function in traversal.functions(kernel.function):
        _Verifier(kernel, function, normalised, lowered).run()


def _converts(source: Type, target: Type) -> bool:
    if isinstance(source, Pointer) and source.writable and source != target:
        return replace(source, writable=False) == target
    return source == target


def _keeps_pointer(*types: Type) -> bool:
    """Whether a cast is from one kind of pointer to another, or between one and its bits."""
    pointers = [type for type in types if isinstance(type, Pointer | Buffer)]
    return len(pointers) == len(types) or (bool(pointers) and Scalar.UINT64 in types)


def _is_real(type: Type) -> TypeGuard[Scalar]:
    return isinstance(type, Scalar) and not type.is_complex


class _Verifier:
    def __init__(
        self, kernel: ir.Kernel, function: ir.Function, normalised: bool, lowered: Lowered | None
    ) -> None:
        self._is_kernel = function is kernel.function
        if lowered and self._is_kernel:
            function = replace(function, parameters=(*function.parameters, *lowered.given))
        self._lowered = lowered
        self._kernel = kernel
        self._function = function
        self._normalised = normalised
        self._span = function.span
        self._statements = list(traversal.statements(function.body))
        self._scoped = normalised or any(map(declarations, self._statements))
        self._counters = {s.counter for s in self._statements if isinstance(s, ir.For)}
        self._visible = dict.fromkeys(function.parameters)
        self._fixed = set(self._counters)

    def run(self) -> None:
        function = self._function
        signature = (*function.parameters, *function.results)
        self._check(len(set(signature)) == len(signature), "a parameter or result is repeated")
        buffers = any(isinstance(var.type, Buffer) for var in signature)
        self._check(not buffers or bool(self._lowered), "a parameter or result is a buffer")
        if self._is_kernel:
            self._bindings()
        self._meaning()
        if isinstance(function.meaning, ir.Native) or (self._lowered and not function.body):
            return
        self._block(function.body, depth=0, in_loop=False)

        self._span = function.span
        flow = Flow(function)
        self._check(not (function.results and completes(flow.body)), "a path returns nothing")
        unassigned = flow.read_unassigned()
        if self._scoped:
            zeroed = {s.var for s in self._statements if isinstance(s, ir.Declare) and s.zeroed}
            for var in unassigned - zeroed:
                self._check(isinstance(var.type, Buffer), f"`{var.name}` may be read unassigned")
        if not self._lowered:
            self._slots(flow)

    def _fail(self, problem: str) -> NoReturn:
        raise InternalError(f"broken IR in `{self._function.name}`: {problem}\n{self._span.show()}")

    def _check(self, holds: bool, problem: str) -> None:
        if not holds:
            self._fail(problem)

    def _bindings(self) -> None:
        kernel, parameters = self._kernel, self._kernel.function.parameters
        self._check(not self._function.results, "the kernel has results")
        self._check(len(parameters) == len(kernel.bindings), "parameters and bindings differ")
        for var, binding in zip(parameters, kernel.bindings, strict=True):
            if binding.part == "pointer":
                is_sized = any(binding.reference == array.length for array in kernel.shared_arrays)
                space = Space.SHARED if is_sized else Space.GLOBAL
                fits = isinstance(var.type, Pointer) and var.type.space is space
            else:
                fits = _is_real(var.type) if binding.part == "value" else var.type in _COUNTERS
            self._check(fits, f"`{var.name}` cannot be bound to a {binding.part}")

    def _meaning(self) -> None:
        parameters, results = self._function.parameters, self._function.results
        match self._function.meaning:
            case ir.Native(code, is_expression):
                named = {part for part in code if isinstance(part, ir.Var)}
                self._check(named <= set(parameters), "vendor code names what is not a parameter")
                self._check(len(results) == 1 or not is_expression, "an expression is no result")
            case ir.WideAccess(kind, count):
                if not (parameters and isinstance(pointer := parameters[0].type, Pointer)):
                    self._fail("a wide access has no pointer")
                moved = results if kind == "load" else parameters[1:]
                self._given(moved, [pointer.element] * count)
            case ir.Collective(operator=operator) if operator:
                self._given(parameters[:1], [var.type for var in results])

    def _slots(self, flow: Flow) -> None:
        """With each slot in one place, every read must still see its own variable."""
        places: dict[Hashable, ir.Var] = {}
        shared = {
            var: places.setdefault((var.slot, var.type), var)
            for var in (value.var for value in flow.values)
            if var.slot is not None and var not in self._counters
        }
        if len(places) == len(shared):
            return
        parameters = tuple(shared.get(var, var) for var in self._function.parameters)
        body = rename(self._function.body, shared)
        merged = Flow(replace(self._function, parameters=parameters, body=body))
        steps = list(zip(walk(flow.body), walk(merged.body), strict=True))
        owners = dict(zip(merged.parameters, self._function.parameters, strict=True))
        pending: list[tuple[Value, ir.Var]] = []
        for step, twin in steps:
            owners.update(zip(twin.defines, (value.var for value in step.defines), strict=True))
            pending += [(twin.reads[shared[var]], var) for var in step.reads if var in shared]
        seen = set(pending)
        while pending:
            value, var = pending.pop()
            own = owners.get(value, var) is var
            self._check(own, f"two variables of the slot `{var.slot}` are live at once")
            found = {(source, var) for source in value.inputs} - seen
            seen |= found
            pending += found

    # Statements

    def _block(self, block: ir.Block, depth: int, in_loop: bool) -> None:
        outer = len(self._visible)
        for statement in block:
            self._span = statement.span
            expressions = list(traversal.expressions(statement))
            for kind in {type(statement), *map(type, expressions)} - _NODES:
                is_marked = bool(self._lowered) and kind.__base__ in _NODES
                self._check(is_marked, f"`{kind.__name__}` is no node of the IR")
            for expression in expressions:
                self._expression(expression)
            self._statement(statement, depth, in_loop)
            self._assignments(statement)
            for inner in traversal.blocks(statement):
                self._block(inner, depth + 1, in_loop or not isinstance(statement, ir.If))
            if isinstance(statement, ir.For):
                self._visible.popitem()
        while len(self._visible) > outer:
            self._visible.popitem()

    def _assignments(self, statement: ir.Stmt) -> None:
        if isinstance(statement, ir.Allocate):
            self._declare(statement.var)
        elif isinstance(statement, ir.For):
            self._declare(statement.counter)
            self._fixed.add(statement.counter)
        else:
            for var in declarations(statement):
                self._declare(var)
            for var in traversal.assigned(statement):
                self._mention(var)
                can_change = var not in self._fixed and not isinstance(var.type, Buffer)
                self._check(can_change, f"`{var.name}` cannot be assigned")
                if getattr(statement, "declares", None) == "const":
                    self._fixed.add(var)

    def _declare(self, var: ir.Var) -> None:
        self._check(var not in self._visible, f"`{var.name}` is declared twice")
        self._visible[var] = None
        if self._lowered:
            self._fixed.discard(var)

    def _mention(self, var: ir.Var) -> None:
        self._check(var not in self._function.results, f"the result `{var.name}` is in the body")
        if self._scoped or var in self._counters or isinstance(var.type, Buffer):
            self._check(var in self._visible, f"`{var.name}` is not in scope")

    def _statement(self, statement: ir.Stmt, depth: int, in_loop: bool) -> None:
        match statement:
            case ir.Allocate(var, extents):
                if not isinstance(var.type, Buffer) or len(var.type.shape) != len(extents):
                    self._fail(f"`{var.name}` is not a buffer with an axis for each extent")
                given = set(self._kernel.function.parameters if self._kernel.shared_arrays else ())
                self._check(
                    given.issuperset(variables_read(statement)), "an extent is not constant"
                )
                if self._lowered:
                    return
                self._check(depth == 0, "an allocation is in an inner block")
                spaces = (Space.PRIVATE, Space.SHARED) if self._is_kernel else (Space.PRIVATE,)
                self._check(var.type.space in spaces, f"it allocates {var.type.space.value} memory")
            case ir.Assign(var, value):
                self._given([value], [var.type])
            case ir.Store(element, value, members):
                self._write(element)
                target: ir.Expr = element
                for name in members:
                    target = ir.Field(target, name)
                    self._expression(target)
                self._given([value], [target.type])
            case ir.Atomic():
                self._atomic(statement)
            case ir.Invoke(function, arguments, results):
                self._given(arguments, [var.type for var in function.parameters])
                if results or len(function.results) > 1:
                    self._given(function.results, [var.type for var in results])
                self._check(len(set(results)) == len(results), "two results share a variable")
                declares_one = len(results) == 1 or not statement.declares
                self._check(declares_one, "a call declares other than one result")
            case ir.Barrier():
                self._check(self._kernel.cooperative, "a plain kernel has a barrier")
                self._effect()
            case ir.Exchange(kind, operands, result):
                self._check(self._kernel.cooperative, f"a plain kernel has a {kind}")
                if kind == "ballot":
                    self._given([*operands, result], [Scalar.BOOL, Scalar.UINT64])
                else:
                    self._check(_is_real(result.type), f"{result.type} is shuffled whole")
                    self._given(operands, [result.type, Scalar.INT32])
                self._effect()
            case ir.Fence():
                self._effect()
            case ir.Print(text, values):
                self._check(len(text) == len(values) + 1, "text does not surround printed values")
                for value in values:
                    self._check(_is_real(value.type), f"{value.type} is printed whole")
                self._effect()
            case ir.Assert(condition):
                self._given([condition], [Scalar.BOOL])
                self._effect()
            case ir.If(condition) | ir.While(condition):
                self._given([condition], [Scalar.BOOL])
            case ir.For():
                self._loop(statement)
            case ir.Break() | ir.Continue():
                self._check(in_loop, "a jump is outside any loop")
            case ir.Return(values):
                self._given(values, [var.type for var in self._function.results])

    def _given(self, values: Sequence[ir.Expr], types: Sequence[Type]) -> None:
        if len(values) != len(types):
            self._fail(f"{len(values)} values are given for {len(types)}")
        for value, type in zip(values, types, strict=True):
            as_bytes = self._lowered and isinstance(value.type, Pointer) and type == _BYTES
            if not (as_bytes or _converts(value.type, type)):
                self._fail(f"{value.type} is given for {type}")

    def _effect(self) -> None:
        self._check(self._is_kernel or not self._function.pure, "a pure function has an effect")

    def _write(self, element: ir.Element) -> None:
        type = element.array.type
        assert isinstance(type, Pointer | Buffer)
        self._check(isinstance(type, Buffer) or type.writable, "a read-only pointer is written")
        given = any(origin in self._function.parameters for origin in origins(element.array))
        if given or type.space is not Space.PRIVATE:
            self._effect()

    def _atomic(self, atomic: ir.Atomic) -> None:
        type, array = atomic.place.type, atomic.element.array.type
        if atomic.kind == "load":
            self._effect()
        else:
            self._write(atomic.element)
        if atomic.augmented:
            self._check(not atomic.result, "an augmented assignment has a result")
            self._expression(builder.updated(atomic, atomic.place))
            return
        self._given(atomic.operands, [type] * _ATOMIC_OPERANDS.get(atomic.kind, 1))
        if atomic.result:
            self._check(atomic.kind != "store", "an atomic store has a result")
            self._given([atomic.place], [atomic.result.type])
        kinds = "iu" if atomic.kind in ("and", "or", "xor") else "iuf"
        private = isinstance(array, Pointer | Buffer) and array.space is Space.PRIVATE
        least = 16 if atomic.kind in ("add", "sub") and _is_real(type) and type.is_float else 32
        exists = _is_real(type) and type.kind in kinds and type.bits >= least and not private
        self._check(exists, f"there is no atomic {atomic.kind} on {array}")

    def _loop(self, loop: ir.For) -> None:
        self._check(loop.counter.type in _COUNTERS, f"a counter is {loop.counter.type}")
        self._given([loop.start, loop.stop, loop.step], [loop.counter.type] * 3)
        tested = {*variables_read(loop.stop), *variables_read(loop.step)}
        self._check(tested.isdisjoint(variables_assigned(loop.body)), "a body changes its range")
        signs = {-1, 0, 1}
        if isinstance(loop.step, ir.Literal):
            signs = {0, 1 if loop.step.value > 0 else -1}
        self._check(loop.direction in signs, "a loop's direction is not its step's sign")

    # Expressions

    def _expression(self, expression: ir.Expr) -> None:
        self._check(
            not self._normalised or expression.type is not Scalar.INT, "an int has no width"
        )
        match expression:
            case ir.Var():
                self._mention(expression)
            case ir.Literal():
                self._literal(expression)
            case ir.Constant(_, value):
                self._literal(value)
            case ir.Lookup(table, index):
                self._check(index.type in _COUNTERS, f"an index is {index.type}")
                self._check(table.items[-1].type is expression.type, "a table has two types")
            case ir.Id(kind, axis):
                self._check(self._is_kernel, "a helper reads an id")
                known = self._kernel.cooperative or kind in ("global_id", "global_size")
                axes = 1 if expression.is_of_subgroup else self._kernel.rank
                self._check(known and 0 <= axis < axes, f"there is no {kind}({axis})")
                typed = expression.type in (self._kernel.index_type, Scalar.INT)
                self._check(typed, f"an id is {expression.type}")
            case ir.Cast(operand, type) if self._lowered and _keeps_pointer(operand.type, type):
                pass
            case ir.Op():
                self._operation(expression)
            case ir.Cast(operand, type):
                self._check(not isinstance(operand.type, Pointer | Buffer), "a pointer is cast")
                real = _is_real(operand.type) and _is_real(type)
                self._check(real, f"{operand.type} is cast to {type}")
            case ir.Field(owner, name):
                struct = as_struct(owner.type)
                names = struct.positions if struct else ()
                self._check(name in names, f"{owner.type} has no member `{name}`")
            case ir.Item(owner, index):
                self._indexed(owner.type, [index])
            case ir.Replaced(owner, indices, value):
                self._check(bool(indices), "a vector is replaced whole")
                self._given([value], [self._indexed(owner.type, indices)])
            case ir.Construct(items, type):
                if not (struct := as_struct(type)):
                    self._fail(f"{type} is not a struct")
                self._given(items, [member.type for member in struct.members])
            case ir.Offset(indices, lengths, strides, type):
                parts = [*indices, *lengths, *strides]
                self._given(parts, [type] * len(parts))
                wanted = (0, len(indices)) if strides else (len(indices) - 1, 0)
                self._check((len(lengths), len(strides)) == wanted, "an axis has no step")
            case ir.Bounded(index, extent):
                self._check(
                    _is_real(index.type) and index.type.is_integer, "an index is no integer"
                )
                self._check(extent.type in _COUNTERS, f"an extent is {extent.type}")
            case ir.Valid(operand, requirement, holder):
                self._check(_is_real(operand.type) and operand.type.is_integer, "no integer")
                self._check(
                    (requirement in ("fit", "presumed")) == bool(holder), "only a fit has a holder"
                )
            case ir.Select(condition, if_true, if_false, type):
                self._given([condition, if_true, if_false], [Scalar.BOOL, type, type])
            case ir.Element(array, indices):
                self._check(isinstance(array.type, Pointer | Buffer), "a number is indexed")
                rank = len(array.type.shape) if isinstance(array.type, Buffer) else 1
                self._check(len(indices) == rank, f"{len(indices)} indices for {rank} axes")
                for index in indices:
                    self._check(index.type in _COUNTERS, f"an index is {index.type}")
            case ir.Address(element, type):
                source = element.array.type
                if isinstance(source, Buffer):
                    source = Pointer(source.element, type.space if self._lowered else source.space)
                self._check(_converts(source, type), "an address has another type than its array")
            case ir.Call(function, arguments):
                is_value = function.pure and len(function.results) == 1
                self._check(is_value, f"`{function.name}` is not pure with one result")
                self._given(arguments, [var.type for var in function.parameters])

    def _indexed(self, type: Type, indices: Sequence[ir.Expr]) -> Type:
        for index in indices:
            is_literal = isinstance(index, ir.Literal) and isinstance(type, Struct)
            self._check(is_literal or isinstance(type, Vector), f"{type} is no vector")
            self._check(index.type in _COUNTERS, f"an index is {index.type}")
            type = vectors.at(ir.Var("owner", type), [index]).type
        return type

    def _literal(self, literal: ir.Literal) -> None:
        value, type = literal.value, literal.type
        self._check(_is_real(type), f"a literal is {type}")
        if type.is_float:
            exact = math.isnan(value) or float(type.dtype.type(value)) == value
        else:
            exact = isinstance(value, int) and (
                value in (0, 1) if type is Scalar.BOOL else type.holds(value)
            )
        self._check(exact, f"{value} is not a value of {type}")

    def _operation(self, op: ir.Op) -> None:
        row = OPERATIONS.get(op.name)
        if row is None or (self._normalised and row.plain):
            self._fail(f"targets have no operation `{op.name}`")
        self._check(len(op.operands) == row.arity, f"`{op.name}` takes {row.arity} operands")
        first, last = op.operands[0].type, op.operands[-1].type
        if not isinstance(first, Scalar) or first.kind not in row.kinds:
            self._fail(f"`{op.name}` does not take {first}")
        self._check(not first.is_half or row.halves, f"`{op.name}` takes no halves")
        if row.last == "integer":
            self._check(isinstance(last, Scalar) and last.is_integer, f"a shift is by {last}")
        final = {"same": first, "integer": last, "int32": Scalar.INT32}[row.last]
        self._given(op.operands, [*[first] * (row.arity - 1), final])
        if row.result == "any":
            fits = op.type.bits == first.bits and op.type.is_float != first.is_float
        else:
            fits = op.type is (first if row.result == "same" else Scalar(row.result))
        self._check(fits, f"`{op.name}` of {first} does not give {op.type}")
