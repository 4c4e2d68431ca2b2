"""A library kernel that runs a stage takes the names of the fused function and its arguments.

Such a kernel has them in a tuple called `operands`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from polykern.transpiler.frontend.core.values import Tuple, Value
from polykern.transpiler.frontend.fusion.plans import Stage
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.source import texts
from polykern.transpiler.specialisation import Argument, ConstantArgument, TupleArgument

_OPERANDS = "operands"


def stage_among(arguments: Iterable[Argument]) -> Stage | None:
    for argument in arguments:
        held = argument.value if isinstance(argument, ConstantArgument) else None
        for item in held if isinstance(held, tuple) else (held,):
            if isinstance(item, Stage):
                return item
        if isinstance(argument, TupleArgument) and (stage := stage_among(argument.items)):
            return stage
    return None


def labelled(stage: Stage, parameters: dict[str, Value]) -> dict[str, Value]:
    operands = parameters.get(_OPERANDS)
    if not (isinstance(operands, Tuple) and len(operands.items) == len(stage.names)):
        return parameters
    return parameters | {_OPERANDS: replace(operands, labels=stage.names)}


def titled(
    stage: Stage, kernel: ir.Function, arguments: dict[str, Argument]
) -> tuple[ir.Function, dict[str, Argument]]:
    """The kernel, and the arguments to show in its header."""
    operands = arguments.get(_OPERANDS)
    if isinstance(operands, TupleArgument) and len(operands.items) == len(stage.names):
        outs = {name: arguments[name] for name in ("out", "results") if name in arguments}
        arguments = dict(zip(stage.names, operands.items, strict=True)) | outs
    span = texts.function_syntax(stage.function).span
    return replace(kernel, name=stage.title, span=span), arguments
