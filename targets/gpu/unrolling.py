"""Keeps NVIDIA's assembler from unrolling the loops that it gets wrong.

To unroll a loop with a constant step, it moves the bound by three steps. Counting down to a bound
that is a negation, as in `while k >= -n: k -= 2`, it loses the minus sign. And three long steps
overflow. Either way the loop runs the wrong number of rounds.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from polykern.transpiler.analysis.integers import Integers, form
from polykern.transpiler.analysis.integers.forms import Form
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_functions

_LONG_STEP = 1 << 26
_COMPARISONS = ("lt", "le", "gt", "ge")


def keep_rolled(kernel: ir.Kernel) -> ir.Kernel:
    integers = functools.cache(lambda: Integers(kernel, is_final=True))  # few loops need it

    def statement(old: ir.Stmt) -> ir.Stmt:
        new = traversal.map_blocks(old, lambda block: tuple(map(statement, block)))
        is_usual = isinstance(old, ir.For) and 0 < (integer_value(old.step) or 0) < _LONG_STEP
        if is_usual or not isinstance(new, ir.For | ir.While):
            return new
        goes_wrong = any(_goes_wrong(*each) for each in _exits(old, integers()))
        return replace(new, hint=ir.Unroll(1)) if goes_wrong else new

    return map_functions(kernel, lambda f: replace(f, body=tuple(map(statement, f.body))))


def _goes_wrong(step: int, bound: Form) -> bool:
    factors = [factor for monomial, factor in bound.terms.items() if monomial]
    return abs(step) >= _LONG_STEP or (step < 0 and bool(factors) and max(factors) < 0)


def _exits(loop: ir.Stmt, integers: Integers) -> Iterator[tuple[int, Form]]:
    """The constant step of each counter that may end a loop, and what it is compared with."""
    visits = integers.execution.visits
    if isinstance(loop, ir.For):
        ranges = (map(form, visit.operands) for visit in visits.get(id(loop), ()))
        yield from ((step.value, stop) for _, stop, step in ranges if step.value)
        return
    for test in traversal.all_expressions((loop,)):
        is_comparison = isinstance(test, ir.Op) and test.name in _COMPARISONS
        for visit in visits.get(id(test), ()) if is_comparison else ():
            a, b = visit.operands
            if not (isinstance(a, Form) and isinstance(b, Form)):
                continue
            for atom in (gap := a - b).atoms:
                following = atom.loop.next.get(atom) if atom.loop else None
                if following and (step := (following - atom).value):
                    sign = 1 if gap.coefficient(atom).constant > 0 else -1
                    yield step, gap.substitute({atom: Form.of(0)}) * -sign
