"""Moves a group's large arrays to the heap: the calling thread's stack may be only 512 KB."""

from __future__ import annotations

from polykern.targets.plan import shared_bytes
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_statements

STACK_BYTES = 128 * 1024  # besides one work-item's private arrays
ALIGNMENT = 64


def move_to_heap(body: ir.Block) -> tuple[ir.Block, dict[ir.Var, int], int]:
    """The body without the moved arrays, the offset of each, and their bytes in all."""
    arrays = {
        s.var: shared_bytes(s) for s in traversal.statements(body) if isinstance(s, ir.Allocate)
    }
    offsets: dict[ir.Var, int] = {}
    stack = heap = 0
    for var in sorted(arrays, key=arrays.__getitem__):
        size = -(-arrays[var] // ALIGNMENT) * ALIGNMENT
        if stack + size <= STACK_BYTES:
            stack += size
        else:
            offsets[var] = heap
            heap += size
    body = map_statements(
        body, lambda s: () if isinstance(s, ir.Allocate) and s.var in offsets else (s,)
    )
    return body, offsets, heap
