"""Puts each loop over work-items of a very large kernel in a function of its own.

A C compiler's time grows faster than the length of a function, but only in step with their number.
"""

from __future__ import annotations

from dataclasses import dataclass

from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, rename


class Piece(ir.Function):
    """A function that the C compiler must not inline."""


@dataclass(frozen=True)
class _Part(ir.If, operands="condition", blocks="then otherwise"):
    """Holds a region, and then what the vectoriser has made of it."""


def as_part(region: ir.For) -> ir.Block:
    return (_Part(builder.TRUE, (region,), span=region.span),)


def outline_parts(block: ir.Block) -> ir.Block:
    return map_statements(block, lambda s: (_outline(s) if isinstance(s, _Part) else s,))


def _outline(part: _Part) -> ir.Invoke:
    """A region assigns only its own variables, so it can take the others by value."""
    own = {var for s in traversal.statements(part.then) for var in traversal.declared(s)}
    twins = {var: builder.twin(var) for var in traversal.mentions(part.then)}
    outer = tuple(var for var in twins if var not in own)
    piece = Piece(
        f"line{part.span.line}",
        parameters=tuple(twins[var] for var in outer),
        results=(),
        body=rename(part.then, twins),
        span=part.span,
        pure=False,
    )
    return ir.Invoke(piece, outer, span=part.span)
