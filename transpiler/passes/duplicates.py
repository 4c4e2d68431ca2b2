"""Says once what the front end has repeated: the comments of unrolled code, and twin helpers."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions, redirect, tidy
from polykern.transpiler.ir.types import Buffer, Pointer, Struct


def drop_repeated_comments(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, lambda f: replace(f, body=_commented_once(f.body, set())))


def _commented_once(block: ir.Block, seen: set[Hashable]) -> ir.Block:
    kept: list[ir.Stmt] = []
    for statement in block:
        text = statement.text if isinstance(statement, ir.Comment) else statement.comment
        if text is not None and (statement.span, text) in seen:
            if isinstance(statement, ir.Comment):
                continue
            statement = replace(statement, comment=None)
        elif text is not None:
            seen.add((statement.span, text))
        kept.append(traversal.map_blocks(statement, lambda inner: _commented_once(inner, seen)))
    return tuple(kept) if len(kept) == len(block) else tidy(kept)


def merge_twins(kernel: ir.Kernel) -> ir.Kernel:
    """A helper is lowered apart for weak and for typed numbers, or for arguments that it turns out
    not to use, and often comes out the same."""
    functions = traversal.functions(kernel.function)
    versions = Counter(function.span for function in functions)
    if len(versions) == len(functions):
        return kernel
    merged: dict[ir.Function, ir.Function] = {}
    firsts: dict[Hashable, ir.Function] = {}
    for old in functions:
        new = replace(old, body=redirect(old.body, merged))
        if versions[new.span] > 1 and not new.is_native:
            parts = new.meaning, new.span, new.parameters, new.results, new.body
            new = firsts.setdefault(_form(parts, {}), new)
        merged[old] = new
    return replace(kernel, function=merged[kernel.function])


def _form(node: object, numbers: dict[ir.Var, int]) -> Hashable:
    """Equal for code that differs only in the identity of its variables."""
    match node:
        case ir.Var():
            return numbers.setdefault(node, len(numbers)), node.name, node.type, node.slot
        case tuple():
            return tuple(_form(item, numbers) for item in node)
        case float():
            return repr(node)  # tells the zeros apart
        case ir.Function() | ir.Constant() | ir.Table() | Struct() | Pointer() | Buffer():
            return node
        case _ if dataclasses.is_dataclass(node):
            fields = tuple(getattr(node, f.name) for f in dataclasses.fields(node) if f.compare)
            return type(node).__name__, _form(fields, numbers)
    return node
