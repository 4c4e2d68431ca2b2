"""The loops that the host can take over: those of constant length that read only fixed numbers.

Work on a long small array is lowered to loops, so `t.sum()` is one, as is a user's that fills `t`.
`lifting` goes through each round of such a loop, which gives formulas for all that it assigns.
"""

from __future__ import annotations

from collections.abc import Callable, Container

from polykern.transpiler import limits
from polykern.transpiler.analysis import accesses
from polykern.transpiler.frontend.doubles import fixed
from polykern.transpiler.frontend.doubles.fixed import Fixed, Known
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar

_FOLLOWED = (ir.Assign, ir.Invoke, ir.If, ir.For, ir.Assert, ir.Comment, ir.Blank)


def fixed_rounds(loop: ir.For, value_of: Callable[[ir.Expr], Known], repeats: int) -> range | None:
    """Its counter's values, if the host may take it. The loops around it have `repeats` rounds."""
    bounds = [value_of(bound) for bound in traversal.operands(loop)]
    constants = [each.term for each in bounds if isinstance(each, Fixed)]
    match constants:
        case [int(start), int(stop), int(step)] if step:
            rounds = range(start, stop, step)
        case _:
            return None
    # The compiler's own loops go as far as a product of two matrices.
    most = limits.UNROLLED_ITEMS if loop.counter.generated else limits.SMALL_ELEMENTS
    return rounds if not rounds[most // repeats :] and _is_closed(loop, value_of) else None


def _is_closed(loop: ir.For, value_of: Callable[[ir.Expr], Known]) -> bool:
    """Whether it only assigns variables, from one another and from what is fixed."""
    statements = list(traversal.statements(loop.body))
    if not all(isinstance(statement, _FOLLOWED) for statement in statements):
        return False
    own = {loop.counter, *traversal.writes(loop.body)}
    carried = own - {each.counter for each in (loop, *statements) if isinstance(each, ir.For)}

    def varies(part: ir.Expr) -> bool:
        is_given = isinstance(part, ir.Var | ir.Id) and part not in own
        return accesses.is_load(part) or (is_given and not any(fixed.leaves(value_of(part))))

    parts = traversal.all_expressions(loop.body)
    return not any(varies(part) or _may_grow(part, carried) for part in parts)


def _may_grow(expression: ir.Expr, carried: Container[ir.Expr]) -> bool:
    """A hash wraps in the kernel, and on the host its digits would have no end."""
    multiplies = isinstance(expression, ir.Call) or (
        isinstance(expression, ir.Op) and expression.name in ("mul", "shl", "shift_left")
    )
    type = expression.type
    return (
        multiplies
        and isinstance(type, Scalar)
        and type.is_integer
        and any(isinstance(e, ir.Var) and e in carried for e in traversal.expressions(expression))
    )
