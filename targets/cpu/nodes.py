"""Making IR nodes, and the small questions that several rewrites ask of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping

from polykern.targets.names import declared
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Scalar, Space, as_struct
from polykern.transpiler.passes.rebuilding import map_statements, retarget

TRUE = ir.Literal(True, Scalar.BOOL)
FALSE = ir.Literal(False, Scalar.BOOL)

_ARITHMETIC = ("add", "sub", "mul", "div", "neg")
_WEIGHTS = {ir.If: 6, ir.For: 12, ir.While: 12, ir.Barrier: 4, ir.Exchange: 8}


def scalar(expression: ir.Expr) -> Scalar:
    assert isinstance(expression.type, Scalar)
    return expression.type


def number(value: int, type: Scalar) -> ir.Literal:
    return ir.Literal(type.dtype.type(value).item(), type)


def zero(type: Data) -> ir.Expr:
    if struct := as_struct(type):
        return ir.Construct(tuple(zero(member.type) for member in struct.members), type)
    assert isinstance(type, Scalar)
    return number(0, type)


def integer_value(expression: ir.Expr) -> int | None:
    """Of a literal, a named constant, or plain arithmetic on those, such as `2 * RADIUS + 1`."""
    match expression:
        case ir.Literal(value, type) | ir.Constant(value=ir.Literal(value, type)):
            return int(value) if type.is_integer else None
        case ir.Cast(operand, Scalar.INT64) if operand.type is Scalar.INT32:
            return integer_value(operand)
        case ir.Op(name, operands, type) if name in _ARITHMETIC and type.is_integer:
            values: list[int] = []
            for operand in reversed(operands):
                if (known := integer_value(operand)) is None:
                    return None
                values.insert(0, known)
            fold = OPERATIONS[name].fold
            if fold and (name != "div" or (values[0] >= 0 and values[1] > 0)):
                result: int = fold(*values)
                return result if type.holds(result) else None
    return None


def op(name: str, *operands: ir.Expr) -> ir.Expr:
    gives_bool = OPERATIONS[name].result == "bool"
    return fold(ir.Op(name, operands, Scalar.BOOL if gives_bool else scalar(operands[0])))


def cast(expression: ir.Expr, type: Scalar) -> ir.Expr:
    return expression if expression.type is type else fold(ir.Cast(expression, type))


def fold(expression: ir.Expr) -> ir.Expr:
    """Tidies what putting a number in place of an id leaves, at the root alone."""
    match expression:
        case ir.Cast(ir.Literal() as operand, type) if type.is_integer:
            value = integer_value(operand)
            if value is not None and type.holds(value):
                return ir.Literal(value, type)
        case ir.Op("add" | "sub" | "mul" as name, (left, right), type) if type.is_integer:
            neutral = int(name == "mul")
            if integer_value(right) == neutral:
                return left
            if integer_value(left) == neutral and name != "sub":
                return right
            if name == "mul" and 0 in (integer_value(left), integer_value(right)):
                return number(0, type)
        case ir.Select(ir.Op("eq", (ir.Literal(left), ir.Literal(right))), if_true, if_false):
            return if_true if left == right else if_false
        case ir.Op("logical_not", (ir.Op("logical_not", (operand,)),)):
            return operand
    return expression


def any_of(conditions: Iterable[ir.Expr]) -> ir.Expr:
    return functools.reduce(functools.partial(op, "logical_or"), conditions)


def all_of(conditions: Iterable[ir.Expr]) -> ir.Expr:
    return functools.reduce(functools.partial(op, "logical_and"), conditions)


def temporary(name: str, type: Data) -> ir.Var:
    return ir.Var(name, type, generated=True)


def define(var: ir.Var, value: ir.Expr, span: Span) -> ir.Assign:
    return ir.Assign(var, value, "const", span=span)


def count_up(counter: ir.Var, start: ir.Expr, stop: ir.Expr, body: ir.Block, span: Span) -> ir.For:
    return ir.For(counter, start, stop, number(1, scalar(counter)), 1, body, span=span)


def all_expressions(block: ir.Block) -> Iterator[ir.Expr]:
    for statement in traversal.statements(block):
        yield from traversal.expressions(statement)


def writes(block: ir.Block) -> list[ir.Var]:
    """A variable for each assignment, at any depth."""
    return [var for s in traversal.statements(block) for var in traversal.assigned(s)]


def mentions(block: ir.Block) -> dict[ir.Var, None]:
    """The variables that a block declares, reads or assigns, in order."""
    return {
        var: None
        for statement in traversal.statements(block)
        for var in (
            *variables_read(statement),
            *traversal.assigned(statement),
            *declared(statement),
        )
    }


def contains(block: ir.Block, *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in traversal.statements(block))


def breaks_out(block: ir.Block) -> bool:
    """Whether a block has a `break` of a loop that is around it."""
    return any(
        isinstance(s, ir.Break) or (isinstance(s, ir.If) and breaks_out(s.then + s.otherwise))
        for s in block
    )


def is_global(array: ir.Expr) -> bool:
    return isinstance(array.type, Pointer | Buffer) and array.type.space is Space.GLOBAL


def is_native(function: ir.Function) -> bool:
    return isinstance(function.meaning, ir.Native)


def loads(expression: ir.Expr) -> bool:
    """Whether an expression may read memory that a kernel can change."""
    match expression:
        case ir.Element():
            return True
        case ir.Address(element):
            return any(map(loads, traversal.operands(element)))
        case ir.Call(_, arguments) if any(isinstance(a.type, Pointer) for a in arguments):
            return True
    return any(map(loads, traversal.operands(expression)))


def touches_memory(block: ir.Block) -> bool:
    return any(
        isinstance(s, ir.Invoke) or any(map(loads, traversal.operands(s)))
        for s in traversal.statements(block)
    )


def weight(block: ir.Block) -> int:
    """Roughly how much work a block is for the C compiler, in memory accesses."""
    return sum(
        1
        + _WEIGHTS.get(type(statement), 0)
        + sum(isinstance(e, ir.Element | ir.Call) for e in traversal.expressions(statement))
        for statement in traversal.statements(block)
        if not isinstance(statement, ir.Comment | ir.Blank | ir.Declare)
    )


def certain_operands(node: ir.Expr | ir.Stmt) -> list[ir.Expr]:
    """The operands that are evaluated exactly once whenever a node is."""
    match node:
        case ir.Select(first):
            return [first]
        case ir.Op(name, (first, _)) if OPERATIONS[name].effect == "short_circuit":
            return [first]
        case ir.While() | ir.For():
            return []
    return list(traversal.operands(node))


def is_load(expression: ir.Expr) -> bool:
    """Whether it is an element, or a member of one."""
    while isinstance(expression, ir.Field):
        expression = expression.owner
    return isinstance(expression, ir.Element)


def certain_loads(node: ir.Expr | ir.Stmt) -> Iterator[ir.Expr]:
    """The outermost loads that are made whenever a node is evaluated."""
    match node:
        case ir.Store(_, value):
            yield from certain_loads(value)
        case ir.Address() | ir.Atomic():
            pass
        case ir.Element() | ir.Field() if is_load(node):
            yield node
        case _:
            for operand in certain_operands(node):
                yield from certain_loads(operand)


def substitute(expression: ir.Expr, values: Mapping[ir.Var, ir.Expr]) -> ir.Expr:
    return traversal.rewrite(
        expression, lambda e: values.get(e, e) if isinstance(e, ir.Var) else fold(e)
    )


def rename(block: ir.Block, new: Mapping[ir.Var, ir.Expr]) -> ir.Block:
    """Substitutes throughout. What is assigned must become a variable."""
    targets = {old: var for old, var in new.items() if isinstance(var, ir.Var)}
    block = traversal.rewrite_block(
        block, lambda e: new.get(e, e) if isinstance(e, ir.Var) else fold(e)
    )
    return map_statements(block, lambda statement: (retarget(statement, targets),))


def expand(block: ir.Block, change: Callable[[ir.Stmt], Iterable[ir.Stmt]]) -> ir.Block:
    """Replaces each statement by any number, the inner ones first."""
    return map_statements(block, lambda statement: tuple(change(statement)))


def twin(var: ir.Var) -> ir.Var:
    """Another variable of the same name, with storage of its own."""
    return ir.Var(var.name, var.type, generated=var.generated)
