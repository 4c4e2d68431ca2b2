"""Finds the variables that make up each tuple, and the type that can hold them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from polykern.transpiler import structs
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Struct, Type, vector_of
from polykern.transpiler.passes.struct_splitting import without_repacking


@dataclass(eq=False)
class Bundle:
    """A tuple of one function, every item of which still has a variable."""

    whole: ir.Whole
    parts: tuple[ir.Var | Bundle, ...]
    stored: Container[Type]  # the kernel's types in memory, where a tuple is always a struct
    is_indexed: bool = False

    @cached_property
    def leaves(self) -> tuple[ir.Var, ...]:
        return tuple(leaf for part in self.parts for leaf in leaves_of(part))

    @property
    def type(self) -> Struct:
        types = [part.type for part in self.parts if isinstance(part.type, Data)]
        struct = structs.of_tuple(types)
        if len(set(types)) > 1 or (struct in self.stored and not self.is_indexed):
            return struct
        return vector_of(types[0], (len(types),))

    def assembled(self, values: Iterable[ir.Expr]) -> ir.Expr:
        """From a value for each leaf."""
        values = iter(values)
        items = (p.assembled(values) if isinstance(p, Bundle) else next(values) for p in self.parts)
        return without_repacking(ir.Construct(tuple(items), self.type))

    def places(
        self, path: tuple[int, ...] = ()
    ) -> Iterator[tuple[ir.Var | Bundle, tuple[int, ...]]]:
        """Itself and all that it holds, outer ones first, each with its indices."""
        yield self, path
        for k, part in enumerate(self.parts):
            yield from part.places((*path, k)) if isinstance(part, Bundle) else [(part, (*path, k))]


def leaves_of(part: ir.Var | Bundle) -> tuple[ir.Var, ...]:
    return part.leaves if isinstance(part, Bundle) else (part,)


def bundles_of(variables: Iterable[ir.Var], stored: Container[Type]) -> list[Bundle]:
    """Each comes after those that it holds."""
    items: dict[ir.Whole, list[tuple[int, ir.Var | Bundle]]] = defaultdict(list)
    for var in variables:
        if var.within and isinstance(var.type, Data):
            items[var.within.whole].append((var.within.position, var))
    found: list[Bundle] = []
    for depth in range(max(map(_depth, items), default=0), 0, -1):
        for whole in [whole for whole in items if _depth(whole) == depth]:
            parts = dict(items[whole])
            if len(parts) == len(items[whole]) == whole.length:
                found.append(Bundle(whole, tuple(parts[k] for k in range(whole.length)), stored))
                if whole.within:
                    items[whole.within.whole].append((whole.within.position, found[-1]))
    return found


def _depth(whole: ir.Whole) -> int:
    return 1 + (_depth(whole.within.whole) if whole.within else 0)


def stored_types(root: ir.Function) -> set[Type]:
    return {
        var.type.element
        for function in traversal.functions(root)
        for var in (*function.parameters, *traversal.mentions(function.body))
        if isinstance(var.type, Pointer | Buffer)
    }
