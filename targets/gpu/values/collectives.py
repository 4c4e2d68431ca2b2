"""Makes collectives carry small arrays as vectors.

The front end hands them a tuple of the elements, which shared memory would hold in a struct of its
own. Each step would then convert between that and the vector.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from typing import Any

from polykern.targets.c.structs import types_within
from polykern.transpiler import structs
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions, rename
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Struct, Type, Vector, vector_of


def carry_vectors(kernel: ir.Kernel) -> ir.Kernel:
    """A tuple and the vector of its items have the same members at the same offsets."""
    functions = traversal.functions(kernel.function)
    carried = _passed_to([f for f in functions if isinstance(f.meaning, ir.Collective)])
    carried -= _passed_to([kernel.function, *(f for f in functions if f.is_native)])
    if not carried:
        return kernel
    used = {each.type for f in functions for each in traversal.all_expressions(f.body)}
    vectors = {type for type in carried if _as_vector(type) in used}
    return map_functions(kernel, lambda f: _retyped(f, vectors)) if vectors else kernel


def _passed_to(functions: list[ir.Function]) -> set[Type]:
    """The structs of tuples in their parameters and results."""
    variables = (var for f in functions for var in (*f.parameters, *f.results))
    return {type for var in variables for type in types_within(var.type) if _is_tuple(type)}


def _is_tuple(type: Type) -> bool:
    return isinstance(type, Struct) and type.origin is tuple


def _as_vector(type: Type) -> Vector | None:
    assert isinstance(type, Struct)
    item, *others = {member.type for member in type.members}
    return None if others else vector_of(item, (len(type.members),))


def _data(type: Data, vectors: Container[Type]) -> Data:
    if not (isinstance(type, Struct) and _is_tuple(type)):
        return type
    items = [member.type for member in type.members]
    new = [_data(item, vectors) for item in items]
    struct = structs.of_tuple(new)
    return _as_vector(struct) or struct if type in vectors or new != items else type


def _retyped(function: ir.Function, vectors: Container[Type]) -> ir.Function:
    def changed(type: Any) -> Any:
        if isinstance(type, Pointer | Buffer):
            return replace(type, element=_data(type.element, vectors))
        return _data(type, vectors)

    def typed(value: ir.Expr) -> ir.Expr:
        if isinstance(value, ir.Construct | ir.Select | ir.Address):
            return replace(value, type=changed(value.type))
        return value

    variables = (*function.parameters, *function.results, *traversal.mentions(function.body))
    new = {v: replace(v, type=type) for v in variables if (type := changed(v.type)) != v.type}
    return replace(
        function,
        parameters=tuple(new.get(var, var) for var in function.parameters),
        results=tuple(new.get(var, var) for var in function.results),
        body=traversal.rewrite_block(rename(function.body, new), typed),
    )
