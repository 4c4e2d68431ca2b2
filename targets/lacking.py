"""Refuses what a target lacks, at the user's line."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from polykern.transpiler.errors import Span, UnsupportedError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Type, as_struct
from polykern.transpiler.passes.shared_buffers import launch_length

LAUNCH_SIZED = "shared arrays that the launch sizes"
_HINTS = {
    LAUNCH_SIZED: "give the shape in constants, or in parameters annotated pk.constexpr",
    "printing": "store the values in an array, and print that after the launch",
    "fences": "end the kernel there, and do the rest in a second launch",
    "atomic loads and stores": "use pk.atomic_add(a, i, 0) and pk.atomic_exchange(a, i, v)",
    "complex128": "complex128 is made of two; pass complex64, and cast with np.complex64",
    "64-bit atomics": "use an array of 32-bit numbers",
}


def refuse(
    kernel: ir.Kernel, title: str, lacking: Collection[str], root: ir.Function | None = None
) -> None:
    """`lacking` names types, operations, "barriers", "atomics" and the keys of `_HINTS`. `root` is
    the kernel's function, if a target has rewritten that."""
    for statement, span in statements(root or kernel.function):
        needs = list(_needs(statement))
        if need := next((need for need in needs if need in lacking), None):
            if need == "float64" and (error := _captured_doubles(kernel, title, span)):
                raise error
            hint = _hint(
                title, "complex128" if need == "float64" and "complex128" in needs else need
            )
            raise UnsupportedError(f"{title} has no {need}", span, hint)


def _captured_doubles(kernel: ir.Kernel, title: str, span: Span) -> UnsupportedError | None:
    """Such an array makes the default float `float64`, also in lines that do not mention it."""
    names = dict.fromkeys(
        f"`{binding.reference}`"
        for var, binding in zip(kernel.function.parameters, kernel.bindings, strict=False)
        if binding.part == "pointer" and binding.reference.root is None
        if "float64" in _scalars(var.type)
    )
    if not names:
        return None
    return UnsupportedError(
        f"{title} has no float64, which the kernel uses because it captures {' and '.join(names)}",
        span,
        "give each such array 32 bits where you define it, as in np.array([...], np.float32); "
        "any float64 argument needs that too",
    )


def statements(root: ir.Function) -> Iterator[tuple[ir.Stmt, Span]]:
    """Those of a function and of all that it calls, each with the user's line that leads to it."""
    seen: set[ir.Function] = set()

    def visit(function: ir.Function, call: Span | None) -> Iterator[tuple[ir.Stmt, Span]]:
        seen.add(function)
        for statement in traversal.statements(function.body):
            span = call if call and function.prelude else statement.span
            yield statement, span
            for node in (*traversal.expressions(statement), statement):
                if isinstance(node, ir.Call | ir.Invoke) and node.function not in seen:
                    yield from visit(node.function, span)

    return visit(root, None)


def _needs(statement: ir.Stmt) -> Iterator[str]:
    nodes = list(traversal.expressions(statement))
    values = [*nodes, *traversal.assigned(statement)]
    match statement:
        case ir.Allocate(var):
            values.append(var)
            if launch_length(statement):
                yield LAUNCH_SIZED
        case ir.Invoke(function):
            values += function.results
        case ir.Barrier():
            yield "barriers"
        case ir.Fence():
            yield "fences"
        case ir.Print():
            yield "printing"
        case ir.Atomic(kind, augmented=False):
            yield "atomics"
            if kind in ("load", "store"):
                yield "atomic loads and stores"
    for type in dict.fromkeys(value.type for value in values):
        yield from _scalars(type)
    if (
        isinstance(statement, ir.Atomic)
        and statement.type.itemsize == 8
        and not statement.augmented
    ):
        yield "64-bit atomics"
    yield from (node.name for node in nodes if isinstance(node, ir.Op))


def _scalars(type: Type) -> Iterator[str]:
    if isinstance(type, Pointer | Buffer):
        type = type.element
    if isinstance(type, Scalar):
        yield str(type)
    if struct := as_struct(type):
        for member in struct.members:
            yield from _scalars(member.type)


def _hint(title: str, need: str) -> str | None:
    if need in OPERATIONS:
        return f"write it as a helper function, from the functions that {title} has"
    if need.endswith("64") and not need.startswith("complex"):
        narrower = need.replace("64", "32")
        return f"pass {narrower} arrays and scalars, and cast with np.{narrower}"
    return _HINTS.get(need)
