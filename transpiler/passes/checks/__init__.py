"""Writes out a checked kernel's tests as plain statements, which any target can print.

A work-item that fails a test tells the launch through one more array (`reports`), and stops there,
as Python would. So nothing that follows a test needs a guard.

`loops` takes tests out of counted loops, `lowering` writes the rest, and `unwinding` makes a
work-item stop. `unassigned` comes before all these, and adds tests of its own.
"""

from __future__ import annotations

from dataclasses import replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.passes.checks.loops import with_untested_loops
from polykern.transpiler.passes.checks.lowering import lower_tests


def insert_checks(kernel: ir.Kernel, has_atomics: bool) -> ir.Kernel:
    """Each call of the `Report` that this leaves has yet to be unwound."""
    if not any(map(_has_tests, traversal.functions(kernel.function))):
        return kernel
    kernel = map_functions(kernel, lambda f: replace(f, body=with_untested_loops(f)))
    return lower_tests(kernel, has_atomics)


def _has_tests(function: ir.Function) -> bool:
    return traversal.contains(function.body, ir.Assert) or any(
        isinstance(each, ir.Bounded | ir.Valid) for each in traversal.all_expressions(function.body)
    )
