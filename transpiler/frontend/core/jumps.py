"""`break` and `continue` where a loop has been unrolled, and paths that end in `assert False`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.core.frame import Deferred, Frame
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import always_jumps, statements
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax

_TRUE, _FALSE = ir.Literal(True, Scalar.BOOL), ir.Literal(False, Scalar.BOOL)


class DeadEnd(Deferred, operands=""):
    """A `return`, or the place after an `assert False`."""


@dataclass(frozen=True)
class Failure(DeadEnd, operands=""):
    """The place after an `assert False`, with the error for a kernel that is sure to reach it."""

    error: CompileError


def fail(frame: Frame, error: CompileError) -> None:
    if not (frame.errors or frame.unassigned):  # an earlier mistake may be why it is reached
        frame.block.append(Failure("", [], error, span=frame.span))


def certain_failure(block: Sequence[ir.Stmt]) -> CompileError | None:
    """The error of a `Failure` that no run-time condition guards, and no `return` comes before."""
    for statement in block:
        if isinstance(statement, Failure):
            return statement.error
        if any(type(inner) is DeadEnd for inner in statements((statement,))):
            break
    return None


def raised(node: syntax.Raise, message: str) -> CompileError:
    return CompileError(
        f"this raises {node.exception}" + (f": {message}" if message else ""),
        node.span,
        "kernels cannot raise exceptions as they run, so constants must rule out each `raise`; "
        "to test a run-time value, use `assert`",
    )


def ends_in_failure(block: Sequence[ir.Stmt]) -> bool:
    """Whether every path to the end of a block passes an `assert False`."""
    return any(
        isinstance(s, DeadEnd)
        or (isinstance(s, ir.If) and ends_in_failure(s.then) and ends_in_failure(s.otherwise))
        for s in block
    )


def _has(block: ir.Block, jump: type) -> bool:
    """Whether a block jumps in this way, other than within its own loops."""
    return any(
        isinstance(s, jump) or (isinstance(s, ir.If) and _has(s.then + s.otherwise, jump))
        for s in block
    )


def without_continues(block: ir.Block, going: ir.Var | None = None) -> ir.Block:
    """One copy of a loop's body, in which what a `continue` would skip is under an `if`.

    If there is more to skip after the block, each `continue` clears `going`.
    """
    for k, statement in enumerate(block):
        if not _has((statement,), ir.Continue):
            continue
        before, rest, span = block[:k], block[k + 1 :], statement.span
        if not isinstance(statement, ir.If):
            return (*before, ir.Assign(going, _FALSE, span=span)) if going else before
        then, otherwise = statement.then, statement.otherwise
        if always_jumps(then, ir.Break, ir.Continue):
            otherwise, rest = otherwise + rest, ()
        elif always_jumps(otherwise, ir.Break, ir.Continue):
            then, rest = then + rest, ()
        after: ir.Block = ()
        if rest:
            rest = without_continues(rest, going)
            if going is None:
                going = ir.Var("going_on", Scalar.BOOL, generated=True)
                before = (*before, ir.Assign(going, _TRUE, span=span))
            after = (ir.If(going, rest, span=span),)
        then, otherwise = without_continues(then, going), without_continues(otherwise, going)
        return (*before, replace(statement, then=then, otherwise=otherwise), *after)
    return block


def breakable(copies: ir.Block, span: Span) -> ir.Block:
    """The copies of a loop's body, in a loop that runs once if a `break` needs one to leave."""
    end = next((k for k, s in enumerate(copies) if isinstance(s, ir.Break)), len(copies))
    copies = copies[:end]
    if not _has(copies, ir.Break):
        return copies
    return (ir.While(_TRUE, (*copies, ir.Break(span=span)), span=span),)
