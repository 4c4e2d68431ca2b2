"""Writes in its place what a file needs only once: a temporary, or one of polykern's helpers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from polykern.transpiler.analysis.accesses import loads
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions, map_statements
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.folding import through_view
from polykern.transpiler.passes.positions import is_from_end

_MOST_NODES = 20  # of a statement that takes a temporary's value, so that it stays one line
_FROM_END = " a negative index counts from the end"


def write_in_place(kernel: ir.Kernel) -> ir.Kernel:
    """Takes and gives a kernel whose rebindings have been merged."""
    kernel = map_functions(kernel, _without_temporaries)
    if only := _only_use(kernel, is_from_end):
        kernel = _changed(kernel, *only, _counted_from_end)
    if only := _only_use(kernel, _wraps):
        kernel = _changed(kernel, *only, _through_unsigned)
    return kernel


# Temporaries


def _without_temporaries(function: ir.Function) -> ir.Function:
    """The passes have moved only those that the very next statement reads."""
    reads = Counter(e for e in traversal.all_expressions(function.body) if isinstance(e, ir.Var))

    def moved(block: ir.Block) -> ir.Block:
        done: dict[int, ir.Stmt] = {}
        waiting: dict[ir.Expr, tuple[int, ir.Expr]] = {}  # where each was made, and its value
        written: dict[ir.Var, int] = {}  # where each variable was last assigned
        for at, statement in enumerate(block):
            if traversal.blocks(statement):
                written |= dict.fromkeys(traversal.writes((statement,)), at)
            for var in [v for v in traversal.mentions((statement,)) if v in waiting]:
                made, value = waiting.pop(var)
                is_fresh = all(written.get(each, -1) < made for each in variables_read(value))
                if is_fresh and (user := _taking(statement, var, value)):
                    statement = user
                    del done[made]
            written |= dict.fromkeys(traversal.assigned(statement), at)
            match statement:
                case ir.Assign(var, value, "const", comment=None) if reads[var] == 1:
                    if _is_movable(var, value, block[at + 1 : at + 2]):
                        waiting[var] = at, value
            done[at] = traversal.map_blocks(statement, moved)
        return tuple(done.values())

    return replace(function, body=moved(function.body))


def _is_movable(var: ir.Var, value: ir.Expr, following: ir.Block) -> bool:
    """An id reads better by its name, and so does an item of the user's, unless it is returned."""
    is_returned = any(isinstance(s, ir.Return) and s.values == (var,) for s in following)
    has_id = any(isinstance(each, ir.Id) for each in traversal.expressions(value))
    return var.generated and (is_returned or not var.slot) and not (has_id or loads(value))


def _taking(statement: ir.Stmt, var: ir.Var, value: ir.Expr) -> ir.Stmt | None:
    """With the value for the variable, if that reads better. Only a row goes into a loop."""

    def element(each: ir.Expr) -> ir.Expr:
        if isinstance(each, ir.Element) and each.array is var:
            return through_view(ir.Element(value, each.indices))
        return each

    if isinstance(value, ir.Address) and len(value.element.indices) == 1:
        (user,) = traversal.rewrite_block((statement,), element)
        left = traversal.all_expressions((user,))
        return None if any(each is var or each is value for each in left) else user
    nodes = [*traversal.expressions(statement), *traversal.expressions(value)]
    fits = isinstance(var.type, Scalar) and var in nodes and len(nodes) <= _MOST_NODES
    if not fits or isinstance(statement, ir.For | ir.While):
        return None
    return traversal.map_operands(
        statement, lambda operand: traversal.rewrite(operand, lambda e: value if e is var else e)
    )


# Helpers


def _only_use(
    kernel: ir.Kernel, is_wanted: Callable[[ir.Expr], bool]
) -> tuple[ir.Function, ir.Call] | None:
    """The call that every such call equals or is an argument of, and the function that has it."""
    uses = {
        (function, call)
        for function in traversal.functions(kernel.function)
        for call in traversal.all_expressions(function.body)
        if isinstance(call, ir.Call) and is_wanted(call)
    }
    inner = {(function, argument) for function, call in uses for argument in call.arguments}
    match list(uses - inner):
        case [(function, call)] if not function.meaning:
            return function, call
    return None


def _changed(
    kernel: ir.Kernel,
    function: ir.Function,
    call: ir.Call,
    change: Callable[[ir.Block, ir.Call], ir.Block],
) -> ir.Kernel:
    new = replace(function, body=change(function.body, call))
    return map_functions(kernel, lambda each: new if each is function else each)


def _counted_from_end(body: ir.Block, call: ir.Call) -> ir.Block:
    """`int k = keys[i]; if (k < 0) k += n;`, where `k` has no other use than as that position."""
    (index, length), writes = call.arguments, traversal.writes(body)
    if loads(length) or not set(variables_read(length)).isdisjoint(writes):
        return body
    uses = list(traversal.all_expressions(body))
    for maker in traversal.statements(body):
        match maker:
            case ir.Assign(var, value, "const") if value == call and uses.count(call) == 1:
                start = index
                break
            case ir.Assign(var, start, "const") if var is index:
                if uses.count(var) == uses.count(call) and writes.count(var) == 1:
                    break
    else:
        return body
    step = ir.Assign(var, builder.op("add", var, length), span=maker.span)
    wrap = ir.If(builder.op("lt", var, 0), (step,), span=maker.span, comment=_FROM_END)
    written_out = replace(maker, value=start, declares="variable"), wrap
    body = map_statements(body, lambda each: written_out if each is maker else (each,))
    return traversal.rewrite_block(body, lambda each: var if each == call else each)


def _wraps(value: ir.Expr) -> bool:
    function = value.function if isinstance(value, ir.Call) else None
    return bool(function and function.prelude and function.name.startswith("wrapping_"))


def _through_unsigned(body: ir.Block, call: ir.Call) -> ir.Block:
    """A chain of operations converts back once. A single one reads better by its helper's name."""

    def unsigned(value: ir.Expr) -> ir.Expr:
        match value:
            case ir.Call(function, arguments) if _wraps(value):
                name = function.name.removeprefix("wrapping_")
                return builder.op(name, *map(unsigned, arguments))
            case ir.Cast(narrow) if narrow.type is Scalar.INT32:
                value = narrow
        return builder.cast(value, Scalar.UINT64)

    def signed(value: ir.Expr) -> ir.Expr:
        return builder.cast(unsigned(value), Scalar.INT64) if value == call else value

    return traversal.rewrite_block(body, signed) if any(map(_wraps, call.arguments)) else body
