"""Which helpers are copied into the kernel: those that wait for other work-items, which must be
split with it, and those whose loops, accesses, tests and indices the other rewrites need to see.
Any other that is called with varying arguments gets a variant from the vectoriser.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from polykern.targets.cpu.items import is_large
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Pointer, Scalar, Type, as_struct
from polykern.transpiler.library import generators
from polykern.transpiler.passes.checks.reports import is_report

OPTIONAL_STATEMENTS = 800  # in all, copied for speed alone


def inlining_policy(optimise: bool) -> Callable[[ir.Function], bool]:
    budget = OPTIONAL_STATEMENTS if optimise else 0

    @functools.cache
    def size(function: ir.Function) -> int | None:
        return len(list(traversal.statements(function.body))) if _is_revealing(function) else None

    def takes(function: ir.Function) -> bool:
        nonlocal budget
        if function.effects & Effect.WAITS:
            return True
        if (statements := size(function)) is None or statements >= budget:
            return False
        budget -= statements
        return True

    return takes


def _is_revealing(function: ir.Function) -> bool:
    if isinstance(function.meaning, ir.WideAccess):
        return True
    if any(generators.is_state(var.type) for var in function.parameters):
        return True
    if traversal.contains(function.body, ir.For) and any(map(is_large, function.parameters)):
        return True
    types = [var.type for var in (*function.parameters, *function.results)]
    if function.is_native or isinstance(function.meaning, ir.Operator):
        return False
    if any(map(as_struct, types)):  # no register holds one
        return True
    if function.prelude:
        return False
    return (
        traversal.contains(function.body, ir.For, ir.While)
        or len(function.results) > 1
        or any(map(is_report, traversal.statements(function.body)))
        or any(isinstance(type, Pointer) for type in types)
        or all(map(_may_index, types))
    )


def _may_index(type: Type) -> bool:
    return isinstance(type, Scalar) and (type.is_signed or type is Scalar.BOOL)
