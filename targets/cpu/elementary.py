"""Which functions are always inlined for the sake of the mathematics in them."""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

MAX_COPIES = 48  # of these functions, inlined in one kernel: each takes time to compile


def always_inlined(root: ir.Function) -> set[ir.Function]:
    """The mathematical functions, and those that use them: a call left in a loop would keep it
    scalar. None, if that would make too many copies."""
    copies: dict[ir.Function, int] = {}
    for function in traversal.functions(root):
        inherited = (copies[callee] for callee in traversal.callees(function))
        copies[function] = isinstance(function.meaning, ir.Elementary) + sum(inherited)
    return {f for f, count in copies.items() if count} if copies[root] <= MAX_COPIES else set()
