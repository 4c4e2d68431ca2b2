"""Finds the kernels that CUDA 13.0's assembler gets wrong.

Asked to store the low byte of a register that an instruction on halves has written, it converts the
half's value to an integer instead. That happens to a half in a packed struct, and to a byte of a
half's bits. Such a kernel passes each half that it computes through an integer register.
"""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar, Struct, Type, Vector


def is_half(type: Type) -> bool:
    """Those of 8 bits are only ever integers to the assembler."""
    return type in (Scalar.FLOAT16, Scalar.BFLOAT16)


def may_store_bytes_of_halves(kernel: ir.Kernel) -> bool:
    expressions = [
        expression
        for function in traversal.functions(kernel.function)
        for expression in traversal.all_expressions(function.body)
    ]
    types = {expression.type for expression in expressions}
    if any(map(_is_packed, types)):
        return True
    return bool(types & {Scalar.INT8, Scalar.UINT8}) and any(map(_is_bits_of_half, expressions))


def is_computed_half(value: ir.Expr) -> bool:
    held = ir.Var | ir.Element | ir.Field | ir.Item | ir.Select
    return is_half(value.type) and not isinstance(value, held)


def _is_packed(type: Type) -> bool:
    """Whether it has a member that is stored a byte at a time."""
    if isinstance(type, Vector):
        return _is_packed(type.item)
    return isinstance(type, Struct) and (
        type.alignment == 1 or any(_is_packed(member.type) for member in type.members)
    )


def _is_bits_of_half(value: ir.Expr) -> bool:
    return isinstance(value, ir.Op) and value.name == "bitcast" and is_half(value.operands[0].type)
