"""Decides which of a kernel's vectors can have the language's own types, such as `float3`.

Those have another size or alignment than an array's elements, so none is ever in memory. Matrices
stay structs of rows: no language here has a type for a row-major one.
"""

from __future__ import annotations

from collections.abc import Iterator

from polykern.targets.c.dialect import NativeVectors
from polykern.targets.c.structs import types_within
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.types import Buffer, Pointer, Type, Vector


def unfit_types(root: ir.Function, natives: NativeVectors) -> set[Type]:
    """The vectors that need a struct of ours, whatever their items and length."""
    unfit: set[Type] = set()
    for function in traversal.functions(root):
        for var in (*function.parameters, *traversal.mentions(function.body)):
            # Vendor code relies on the layout too.
            if isinstance(var.type, Pointer | Buffer) or function.is_native:
                unfit.update(types_within(var.type))
        if not (natives.subscripts or isinstance(function.meaning, ir.WideAccess)):
            unfit.update(_indexed(function.body))
    return unfit


def _indexed(body: ir.Block) -> Iterator[Type]:
    for access in traversal.all_expressions(body):
        if isinstance(access, ir.Replaced):
            place = vectors.at(ir.Var("v", access.type), access.indices)
            while isinstance(place, ir.Item | ir.Field):
                yield from [place.owner.type] * isinstance(place, ir.Item)
                place = place.owner
        elif isinstance(access, ir.Item) and isinstance(access.owner.type, Vector):
            yield access.owner.type
