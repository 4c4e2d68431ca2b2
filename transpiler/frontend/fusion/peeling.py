"""Taking the first round out of a loop, so that this round may change an array's dtype."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from polykern.transpiler.frontend.core import name_uses
from polykern.transpiler.frontend.fusion.terms import Findings
from polykern.transpiler.source import syntax

UNROLL = "pk.unroll"  # a name that the caller binds, and that no user's can be
_NOTE = "The first round changes a dtype, so this kernel is only for calls that have one."


def peeled(loop: syntax.Stmt, copy: syntax.Stmt, findings: Findings) -> Sequence[syntax.Stmt]:
    """Any other statement stays as it is. Nodes are known by identity, so it needs a `copy`."""
    if not (isinstance(loop, syntax.For | syntax.While) and loop.span in findings.rounds):
        return [loop]
    assert isinstance(copy, syntax.For | syntax.While)
    span = loop.span

    def unrolled(iterable: syntax.Expr) -> syntax.Expr:
        return syntax.Call(syntax.Name(UNROLL, span=span), (iterable,), (), span=span)

    def once(target: syntax.Expr, value: syntax.Expr) -> list[syntax.Stmt]:
        values = unrolled(syntax.Tuple((value,), span=span))
        return [syntax.Comment(_NOTE, span=span), syntax.For(target, values, copy.body, span=span)]

    zero, one = (syntax.Literal(n, span=span) for n in (0, 1))
    if isinstance(loop, syntax.For) and findings.rounds[span] == "constant":
        return [replace(loop, iterable=unrolled(loop.iterable))]
    if _breaks(loop):
        return [loop]
    match loop, copy:
        case syntax.While(), _:
            return [*once(syntax.Name("_", span=span), zero), loop]
        case syntax.For(iterable=syntax.Call(syntax.Name("range"), bounds) as call), syntax.For():
            is_spread = any(isinstance(bound, syntax.Starred) for bound in bounds)
            if is_spread or name_uses.free(call).keys() & name_uses.assigned(loop).keys():
                return [loop]
            start, stop, step, *_ = (zero, *bounds, one) if len(bounds) == 1 else (*bounds, one)
            rest = replace(call, arguments=(syntax.Binary("+", start, step, span=span), stop, step))
            return [*once(copy.target, start), replace(loop, iterable=rest)]
    return [loop]


def _breaks(node: syntax.Node) -> bool:
    inner = (c for c in name_uses.children(node) if not isinstance(c, syntax.For | syntax.While))
    return isinstance(node, syntax.Break) or any(map(_breaks, inner))
