"""Turns jumps into branches, so that a body can be copied, cut or masked statement by statement.

Where one arm of an `if` always jumps, what follows moves into the other arm. Elsewhere the jump
sets a flag, which the statements after it test. No `return` or `continue` remains. A loop that
waits for other work-items keeps one `break`, as its last statement: by then all of them have
been through its barriers, whatever paths they took.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Scalar

# Past this depth, what follows a jump tests a flag instead of nesting in the other branch.
MAX_NESTING = 12
RETURNED = "returned"  # the name of the flag that a `return` sets
_JUMPS = (ir.Return, ir.Continue, ir.Break)


class _Flags(NamedTuple):
    """What each kind of jump sets. With no flag, it stays."""

    returned: ir.Var | None
    continued: ir.Var | None = None
    stopped: ir.Var | None = None

    def kinds(self) -> tuple[type, ...]:
        return tuple(kind for kind, flag in zip(_JUMPS, self, strict=True) if flag)


_Raised = dict[ir.Var, None]  # the flags that some statements may set, in order


def remove_jumps(body: ir.Block, results: tuple[ir.Var, ...] = ()) -> ir.Block:
    """A function's body, now assigning `results`. It has dead code, and needs declaring."""
    flags = _Flags(builder.temporary(RETURNED, Scalar.BOOL))
    arrays = [s for s in body if isinstance(s, ir.Allocate)]  # which no branch may be around
    rest = tuple(s for s in body if not isinstance(s, ir.Allocate))
    return (*arrays, *_Lowering(results).body(rest, flags))


def remove_continues(body: ir.Block) -> ir.Block:
    """One copy of the body of a loop that is unrolled. Its other jumps and its loops stay."""
    return _Lowering(()).body(body, _Flags(None, builder.temporary("continued", Scalar.BOOL)))


def _always_jumps(block: ir.Block) -> bool:
    return traversal.always_jumps(block, *_JUMPS)


@dataclasses.dataclass
class _Lowering:
    results: tuple[ir.Var, ...]

    def body(self, block: ir.Block, flags: _Flags) -> ir.Block:
        lowered, raised = self.block(block, flags, 0)
        return (*(ir.Assign(flag, builder.FALSE, span=block[0].span) for flag in raised), *lowered)

    def block(self, block: ir.Block, flags: _Flags, depth: int) -> tuple[ir.Block, _Raised]:
        lowered: list[ir.Stmt] = []
        raised: _Raised = {}
        run: list[ir.Stmt] = []  # the statements since the last that may jump
        for position, statement in enumerate(block):
            if depth < MAX_NESTING:
                statement = _absorb(statement, block, position, flags)
            statements, raises = self._statement(statement, flags, depth)
            run += statements
            last = statement is not block[position] or position == len(block) - 1
            last = last or _always_jumps((statement,))
            if raises or last:
                if raised:
                    live = builder.negation(builder.any_of(raised))
                    run = [ir.If(live, tuple(run), span=statement.span)]
                lowered += run
                run = []
                raised |= raises
            if last:
                break
        return tuple(lowered), raised

    def _statement(self, statement: ir.Stmt, flags: _Flags, depth: int) -> tuple[ir.Block, _Raised]:
        span = statement.span
        match statement:
            case ir.Return(values) if flags.returned:
                pairs = [*zip(self.results, values, strict=False), (flags.returned, builder.TRUE)]
                assignments = tuple(ir.Assign(*pair, span=span) for pair in pairs)
                if flags.continued and not flags.stopped:  # in a loop that keeps its breaks
                    return (*assignments, ir.Break(span=span)), {}
                return assignments, {flags.returned: None}
            case ir.Continue() if flags.continued:
                return (ir.Assign(flags.continued, builder.TRUE, span=span),), {
                    flags.continued: None
                }
            case ir.Break() if flags.stopped:
                return (ir.Assign(flags.stopped, builder.TRUE, span=span),), {flags.stopped: None}
            case ir.If():
                then, in_then = self.block(statement.then, flags, depth + 1)
                otherwise, in_otherwise = self.block(statement.otherwise, flags, depth + 1)
                branch = dataclasses.replace(statement, then=then, otherwise=otherwise)
                return (branch,), in_then | in_otherwise
            case ir.While() | ir.For() if flags.returned:
                return self._loop(statement, flags.returned, depth)
        return (statement,), {}

    def _loop(
        self, loop: ir.While | ir.For, returned: ir.Var, depth: int
    ) -> tuple[ir.Block, _Raised]:
        continued, stopped = (builder.temporary(n, Scalar.BOOL) for n in ("continued", "stopped"))
        waits = loop.effects & Effect.WAITS
        flags = _Flags(returned, continued, stopped if waits else None)
        body, raised = self.block(loop.body, flags, depth + 1)
        resets = [ir.Assign(f, builder.FALSE, span=loop.span) for f in raised if f is not returned]
        if leaving := [flag for flag in raised if flag is not continued]:
            body += (ir.If(builder.any_of(leaving), (ir.Break(span=loop.span),), span=loop.span),)
        lowered = dataclasses.replace(loop, body=(*resets, *body))
        return (lowered,), {returned: None} if traversal.contains(loop.body, ir.Return) else {}


def _absorb(statement: ir.Stmt, block: ir.Block, position: int, flags: _Flags) -> ir.Stmt:
    """If one branch always jumps, moves the rest of the block into the other."""
    if not isinstance(statement, ir.If):
        return statement
    if not traversal.contains((statement,), *flags.kinds()):
        return statement
    if _always_jumps(statement.then):
        return dataclasses.replace(statement, otherwise=statement.otherwise + block[position + 1 :])
    if _always_jumps(statement.otherwise):
        return dataclasses.replace(statement, then=statement.then + block[position + 1 :])
    return statement
