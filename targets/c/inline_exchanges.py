"""Writes an exchange where its result is used: `v += shuffle(v, 1);`, with no temporary."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar

if TYPE_CHECKING:
    from polykern.targets.c.statements import Writer

# Every vendor shuffles these in their own type. Any other result needs an assignment's conversion.
_UNCONVERTED = (Scalar.INT32, Scalar.UINT32, Scalar.FLOAT32)
_INNERMOST = re.compile(r"\([^()]*\)")


def fuse_exchanges(writer: Writer, block: ir.Block) -> ir.Block:
    if not any(isinstance(statement, ir.Exchange) for statement in block):
        return block
    reads = Counter(
        node
        for statement in traversal.statements(block)
        for node in traversal.expressions(statement)
        if isinstance(node, ir.Var)
    )
    return tuple(_fused(writer, list(block[::-1]), reads))


def _fused(writer: Writer, pending: list[ir.Stmt], reads: Counter[ir.Var]) -> Iterator[ir.Stmt]:
    while pending:
        match statement := pending.pop():
            case ir.Exchange(result=ir.Var(generated=True) as var, declares="const", comment=None):
                if pending and reads[var] == 1 and (both := _join(writer, statement, pending[-1])):
                    pending[-1] = both
                    continue
        yield statement


def _join(writer: Writer, exchange: ir.Exchange, user: ir.Stmt) -> ir.Stmt | None:
    """Only where every lane is sure to evaluate it, once."""
    var = exchange.result
    match user:
        case ir.Assign(value=value) | ir.Store(value=value) | ir.Return([value]):
            pass
        case _:
            return None
    match value:
        case ir.Op("add" | "sub" | "mul", operands) | ir.Call(arguments=operands):
            if var not in operands or var.type not in _UNCONVERTED:
                return None
        case _ if value is not var:
            return None
    text = writer.exchange(exchange)
    if value is not var and not _is_call(text):
        return None
    written = writer.printer.verbatim(text, var.type)
    return traversal.rewrite_block((user,), lambda node: written if node is var else node)[0]


def _is_call(text: str) -> bool:
    while _INNERMOST.search(text):
        text = _INNERMOST.sub("@", text)
    return bool(re.fullmatch(r"[\w:]+@", text))
