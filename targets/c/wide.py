"""Gives `load_vec` and `store_vec` bodies that move vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from polykern.targets.c.dialect import Vectors
from polykern.targets.wrapping import indent
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Pointer, Scalar, Space

if TYPE_CHECKING:
    from polykern.targets.c.statements import Writer

_WIDEST = 16  # bytes


class _Vector(NamedTuple):
    type: str
    length: int  # in the array's elements
    punned: bool  # its lanes are not those elements


def reaches_shared(root: ir.Function) -> bool:
    return any(
        isinstance(function.meaning, ir.WideAccess) and _pointer(function).space is Space.SHARED
        for function in traversal.functions(root)
    )


def body(writer: Writer, function: ir.Function, access: ir.WideAccess) -> str | None:
    """None where no vector fits, and the portable body is as good."""
    vectors, pointer = writer.dialect.vectors, _pointer(function)
    element = pointer.element
    if not vectors or pointer.space is Space.PRIVATE or not isinstance(element, Scalar):
        return None
    vector = _choose(vectors, element, access.count)
    if not vector:
        return None
    lines = indent("\n".join(_moves(writer, function, access, vector, vectors)))
    if not vectors.aligned:
        return lines
    start, size = writer.names[function.parameters[0]], vector.length * element.itemsize
    test = (pointer.space is Space.SHARED and vectors.aligned_shared) or vectors.aligned
    clause = (test.format(pointer=start, bytes=size), lines, "")
    otherwise = writer.body(function)
    if access.kind == "store" and vectors.apart:
        otherwise += "\n" + indent(vectors.apart)
    if access.kind == "load" and vectors.opaque:
        otherwise = indent(vectors.opaque.format(pointer=start)) + "\n" + otherwise
    return indent(writer.macros("branch", clauses=[clause], otherwise=otherwise))


def _pointer(function: ir.Function) -> Pointer:
    pointer = function.parameters[0].type
    assert isinstance(pointer, Pointer)
    return pointer


def _choose(vectors: Vectors, element: Scalar, count: int) -> _Vector | None:
    """The widest vector that divides the access."""
    length = min(count & -count, _WIDEST // element.itemsize)
    while length > 1:
        if type := vectors.types.get((element, length)):
            return _Vector(type, length, punned=False)
        for word in (Scalar.UINT32, Scalar.UINT16) if vectors.aligned else ():
            if type := vectors.types.get((word, length * element.itemsize // word.itemsize)):
                return _Vector(type, length, punned=True)
        length //= 2
    return None


def _moves(
    writer: Writer, function: ir.Function, access: ir.WideAccess, vector: _Vector, vectors: Vectors
) -> list[str]:
    names, dialect, pointer = writer.names, writer.dialect, _pointer(function)
    loads, count = access.kind == "load", access.count // vector.length
    qualifiers = (dialect.spaces.get(pointer.space), "const" if loads else None)
    target = " ".join(filter(None, (*qualifiers, vector.type)))
    cast = f"({target}*){names[function.parameters[0]]}"
    values = function.results if loads else function.parameters[1:]
    out = "*" if loads and not dialect.references else ""
    local = names.fresh_in(function, "wide")
    if vector.punned:
        items = f"{writer.printer.stored_type(pointer.element)} items[{vector.length}]"
        lines, whole = [f"union {{ {vector.type} vector; {items}; }} {local};"], f"{local}.vector"
        lanes = [f"{local}.items[{k}]" for k in range(vector.length)]
    else:
        lines, whole = [f"{vector.type} {local};"], local
        lanes = [local + vectors.lane.format(k=k, x="xyzw"[k % 4]) for k in range(vector.length)]
    for k in range(count):
        memory = f"({cast})[{k}]" if count > 1 else f"*{cast}"
        pairs = zip(values[k * vector.length :], lanes, strict=False)
        if not loads:
            lines += [*(f"{lane} = {names[var]};" for var, lane in pairs), f"{memory} = {whole};"]
            continue
        if k == 0 and not vector.punned:
            lines = [f"{'const ' * (count == 1)}{vector.type} {whole} = {memory};"]
        else:
            lines.append(f"{whole} = {memory};")
        lines += [f"{out}{names[var]} = {lane};" for var, lane in pairs]
    return lines
