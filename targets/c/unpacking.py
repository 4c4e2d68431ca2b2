"""Writes a struct that is only taken apart as C++ does: `const auto [low, high] = bounds(x);`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from polykern.targets.c.structs import is_plain
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import retarget
from polykern.transpiler.ir.types import Scalar, Struct, Vector

if TYPE_CHECKING:
    from polykern.targets.c.expressions import Printer


def bind_members(printer: Printer, block: ir.Block) -> ir.Block:
    if not printer.dialect.structured_bindings or not any(map(_result, block)):
        return block
    reads = Counter(e for e in traversal.all_expressions(block) if isinstance(e, ir.Var))
    out: list[ir.Stmt] = []
    at = 0
    while at < len(block):
        statement, at = block[at], at + 1
        whole = _result(statement)
        parts = _parts(whole, block[at:]) if whole else {}
        if whole and 1 < len(parts) == reads[whole]:
            statement, at = _bound(printer, statement, whole, parts), at + len(parts)
        out.append(statement)
    return tuple(out)


def _result(statement: ir.Stmt) -> ir.Var | None:
    """The temporary for a call's struct. A member that is a bool is a byte, unlike its variable."""
    match statement:
        case ir.Assign(var, ir.Call(), "const") | ir.Invoke(results=(var,), declares="const"):
            type = var.type
            if var.generated and isinstance(type, Struct) and not isinstance(type, Vector):
                has_bool = any(member.type is Scalar.BOOL for member in type.members)
                return var if is_plain(type) and not has_bool else None
    return None


def _parts(whole: ir.Var, following: ir.Block) -> dict[str, ir.Assign]:
    """The declarations that each take a member, by its name."""
    parts: dict[str, ir.Assign] = {}
    for statement in following:
        match statement:
            case ir.Assign(_, ir.Field(owner, name), declares, comment=None) if (
                owner is whole and declares and name not in parts
            ):
                parts[name] = statement
            case _:
                break
    return parts


def _bound(printer: Printer, call: ir.Stmt, whole: ir.Var, parts: dict[str, ir.Assign]) -> ir.Stmt:
    assert isinstance(whole.type, Struct) and isinstance(call, ir.Assign | ir.Invoke)
    names = (
        printer.names[parts[name].var] if name in parts else printer.names.fresh("unused")
        for name in whole.type.positions
    )
    const = "const " * all(part.declares == "const" for part in parts.values())
    target = printer.verbatim(f"{const}auto [{', '.join(names)}]", whole.type)
    return retarget(replace(call, declares=None), {whole: target})
