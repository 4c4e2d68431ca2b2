"""Subgroups for a device that has none, made of shared memory and group barriers."""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.emulated_subgroups.passing import pass_down
from polykern.targets.emulated_subgroups.predication import predicate
from polykern.targets.emulated_subgroups.routines import Routines
from polykern.transpiler.analysis.subgroups import uses_subgroups
from polykern.transpiler.analysis.uniformity import agreed_operand, uniformity
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_functions, map_statements
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.copy_propagation import propagate_copies
from polykern.transpiler.passes.dead_code import remove_dead_code
from polykern.transpiler.passes.declare import declare_variables


def emulate(kernel: ir.Kernel, width: int = 32) -> ir.Kernel:
    """Takes and gives a normalised kernel. No subgroup id, `Exchange`, subgroup barrier or
    subgroup `Collective` is left, and a kernel that has none is returned as it is."""
    waits = any(map(_waits_for_subgroup, _statements(kernel)))
    if not (waits or uses_subgroups(kernel.function)):
        return kernel
    routines = Routines(kernel, width)
    kernel = map_functions(kernel, lambda function: _lower(function, routines, waits))
    if waits:
        kernel = predicate(kernel, routines)
    kernel = pass_down(kernel, routines)
    return declare_variables(remove_dead_code(propagate_copies(kernel)))


def needs_masks(kernel: ir.Kernel, width: int = 32) -> bool:
    """Whether `emulate` must predicate this kernel, since its subgroups may go different ways."""
    if not any(map(_waits_for_subgroup, _statements(kernel))):
        return False
    routines = Routines(kernel, width)
    lowered = map_functions(kernel, lambda function: _lower(function, routines, waits=True))
    return not all(met for _, met in uniformity(lowered.function, kernel.group_size).demands())


def _statements(kernel: ir.Kernel) -> list[ir.Stmt]:
    functions = traversal.functions(kernel.function)
    return [each for function in functions for each in traversal.statements(function.body)]


def _waits_for_subgroup(statement: ir.Stmt) -> bool:
    match statement:
        case ir.Invoke(ir.Function(meaning=ir.Collective("subgroup"))):
            return True
    return Effect.WAITS_FOR_SUBGROUP in statement.effects


def _lower(function: ir.Function, routines: Routines, waits: bool) -> ir.Function:
    if function in routines:
        return function

    def expression(old: ir.Expr) -> ir.Expr:
        match old:
            case ir.Id(kind, is_of_subgroup=True):
                return routines.id(kind)
            case ir.Op("uniform", (promised,)) if waits:
                return promised  # the promise may be only for a subgroup
        return old

    def statement(old: ir.Stmt) -> ir.Stmt:
        match old:
            case ir.Barrier():
                return replace(old, scope="group")
            case ir.Exchange(_, _, result, declares):
                callee, arguments = routines.exchange(old)
                return ir.Invoke(
                    callee, arguments, (result,), declares, span=old.span, comment=old.comment
                )
            case ir.Invoke(callee, arguments) if direct := routines.collective(callee):
                return replace(old, function=direct, arguments=arguments[:1])
            case ir.Invoke(_, arguments) if (at := agreed_operand(old)) is not None:
                return replace(old, arguments=_promised(arguments, at))
        return replace(old)  # analyses know statements by identity, so none may stand twice

    body = traversal.rewrite_block(function.body, expression)
    function = replace(function, body=map_statements(body, lambda old: (statement(old),)))
    match function.meaning:
        case ir.Collective("subgroup"):
            return replace(function, meaning=None)
    return function


def _promised(arguments: tuple[ir.Expr, ...], position: int) -> tuple[ir.Expr, ...]:
    """A broadcast's id has been checked, in terms that the rewritten kernel may have lost."""
    source = arguments[position]
    if isinstance(source, ir.Literal):
        return arguments
    assert isinstance(source.type, Scalar)
    promise = ir.Op("uniform", (source,), source.type)
    return (*arguments[:position], promise, *arguments[position + 1 :])
