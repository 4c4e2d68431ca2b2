"""`break` where a loop has been unrolled, and paths that end in `assert False`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.core.frame import Deferred, Frame
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import breaks_out, statements
from polykern.transpiler.source import syntax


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


def breakable(copies: ir.Block, span: Span) -> ir.Block:
    """The copies of a loop's body, in a loop that runs once if a `break` needs one to leave."""
    end = next((k for k, s in enumerate(copies) if isinstance(s, ir.Break)), len(copies))
    copies = copies[:end]
    if not breaks_out(copies):
        return copies
    return (ir.While(builder.TRUE, (*copies, ir.Break(span=span)), span=span),)
