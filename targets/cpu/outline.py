"""Puts each loop over work-items of a very large kernel in a function of its own.

A C compiler's time grows faster than the length of a function, but only in step with their number.
"""

from __future__ import annotations

from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import rename


class Piece(ir.Function):
    """A function that the C compiler must not inline."""


def outline(region: ir.For) -> ir.Invoke:
    """A region assigns only its own variables, so it can take the others by value."""
    own = {var for s in traversal.statements((region,)) for var in traversal.declared(s)}
    twins = {var: builder.twin(var) for var in traversal.mentions((region,))}
    outer = tuple(var for var in twins if var not in own)
    piece = Piece(
        f"line{region.span.line}",
        parameters=tuple(twins[var] for var in outer),
        results=(),
        body=rename((region,), twins),
        span=region.span,
        pure=False,
    )
    return ir.Invoke(piece, outer, span=region.span)
