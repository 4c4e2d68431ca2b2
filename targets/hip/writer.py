"""HIP for hipcc and hiprtc: CUDA, but for these differences."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets.c.dialect import Code, Form, Precedence
from polykern.targets.cuda.writer import CUDA, NATIVE_VECTORS, VECTORS, CudaPrinter, CudaWriter
from polykern.targets.emitted import Adaptations, Emitted
from polykern.targets.hip.flags import hip_flags
from polykern.transpiler import limits
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space

_BIT_CAST = Form("__builtin_bit_cast({type}, {0})")
_HEADERS = {Scalar.FLOAT16: "hip/hip_fp16.h", Scalar.BFLOAT16: "hip/hip_bfloat16.h"}
_PORTABLE_SHARED_BYTES = 64 * 1024

HIP = replace(
    CUDA,
    templates=(*CUDA.templates, "hip.jinja"),
    types={**CUDA.types, Scalar.BFLOAT16: "hip_bfloat16"},
    # Only so does hipcc merge a wide access's two branches, where the memory needs no alignment.
    vectors=VECTORS._replace(by_lanes=True),
    native_vectors=NATIVE_VECTORS._replace(operators=True),
    forms={
        # `hip_bfloat16` has no such functions, and nothing here narrows a double in one step.
        **{k: f for k, f in CUDA.forms.items() if "bfloat16" not in k and "double2" not in f.text},
        "bitcast.bfloat16": _BIT_CAST,
        "bitcast.int16.bfloat16": _BIT_CAST,
        "bitcast.uint16.bfloat16": _BIT_CAST,
        # These are unsigned here.
        "popcount.uint32": Form("(int)__popc({0})", Precedence.UNARY),
        "popcount.uint64": Form("(int)__popcll({0})", Precedence.UNARY),
    },
)


class HipPrinter(CudaPrinter):
    def warp_size(self) -> str:
        return "warpSize"

    def code(self, expression: ir.Expr) -> Code:
        """Merged with its rounding to a half, a product would lose the sign of a zero, and a
        quotient would be approximate."""
        match expression:
            case ir.Op("div", operands, Scalar.FLOAT16):
                floats = tuple(ir.Cast(operand, Scalar.FLOAT32) for operand in operands)
                return self.rounded_apart(self.text(ir.Op("div", floats, Scalar.FLOAT32)))
            case ir.Cast(operand, Scalar.FLOAT16) if _is_computed_float(operand):
                return self.rounded_apart(self.text(operand))
        return super().code(expression)

    def is_infix(self, op: ir.Op) -> bool:
        return super().is_infix(op) and (op.name, op.type) != ("div", Scalar.FLOAT16)

    def rounded_apart(self, value: str) -> Code:
        self.types.add(Scalar.FLOAT16)
        return Code(f"{self.require('narrow_apart', 'float_to_half')}({value})")

    def operation(self, op: ir.Op) -> Code:
        type = op.operands[0].type
        if op.name in ("le", "ge") and type in _HEADERS:  # AMD's operators are true of a NaN
            op = replace(op, operands=tuple(ir.Cast(x, Scalar.FLOAT32) for x in op.operands))
        return super().operation(op)


def _is_computed_float(value: ir.Expr) -> bool:
    stored = ir.Literal | ir.Constant | ir.Lookup | ir.Element
    return value.type is Scalar.FLOAT32 and not isinstance(value, stored)


class HipWriter(CudaWriter):
    title = "HIP"
    language = HIP
    printer_class = HipPrinter
    flags = staticmethod(hip_flags)
    static_shared_limit = math.inf
    deepest_block = limits.GROUP_ITEMS
    widest_warp = 64
    atomics_flush = False
    miscompiles_half_bytes = False
    runs_on_nvidia = False
    coarsens = False
    longest_shuffle = 1 << 30
    atomics: ClassVar[Mapping[str, str]] = {
        **CudaWriter.atomics,
        "exchange.float64": CudaWriter.atomics["exchange"],
    }

    def launch_note(self) -> str:
        if self.plan.shared_bytes <= _PORTABLE_SHARED_BYTES:
            return super().launch_note()
        return (
            f"{super().launch_note()} Each takes {self.plan.shared_bytes} bytes of shared memory: "
            "gfx950 has 160 KB, and earlier GPUs only 64."
        )

    def includes(self) -> Sequence[str]:
        names = ["hip/hip_runtime.h", *(_HEADERS[t] for t in _HEADERS if t in self.printer.types)]
        return ["#ifndef __HIPCC_RTC__", *(f"#include <{name}>" for name in names), "#endif"]

    def atomic(self, atomic: ir.Atomic) -> str:
        if atomic.kind not in ("load", "store"):
            return super().atomic(atomic)
        array = atomic.element.array.type
        assert isinstance(array, Pointer | Buffer)
        scope = "WORKGROUP" if array.space is Space.SHARED else "AGENT"
        operands = [f"&{self.printer.text(atomic.place)}"]
        operands += [*map(self.printer.text, atomic.operands), "__ATOMIC_RELAXED"]
        return f"__hip_atomic_{atomic.kind}({', '.join(operands)}, __HIP_MEMORY_SCOPE_{scope})"

    def subgroup_barrier(self) -> str:
        return f"{self.printer.require('wavefront_barrier', 'wavefront_barrier')}();"

    def warp_call(self, name: str) -> str:
        return f"{name}("  # the forms with a mask are on by default only from ROCm 7

    def shuffle(self, shuffle: ir.Exchange, value: str) -> str:
        if shuffle.result.type is Scalar.BFLOAT16:  # which has no shuffles of its own
            bits = self.printer.text(ir.Op("bitcast", shuffle.operands[:1], Scalar.UINT16))
            bits = super().shuffle(shuffle, bits)
            return _BIT_CAST.text.format(f"(unsigned short){bits}", type="hip_bfloat16")
        return super().shuffle(shuffle, value)

    def has_primitive(self, collective: ir.Collective, type: Scalar) -> bool:
        return False


class UnfusedHipPrinter(HipPrinter):
    def cast(self, code: Code, type: Scalar) -> Code:
        return self.rounded_apart(code.text) if type is Scalar.FLOAT16 else super().cast(code, type)


class UnfusedHipWriter(HipWriter):
    """For `fma=False`. The pragma does not reach the operators in `__half`'s header, so each
    operation is done in `float` and rounded."""

    language = replace(
        HIP,
        half_operators=frozenset({Scalar.BFLOAT16}),
        forms={key: form for key, form in HIP.forms.items() if key != "cast.float32.float16"},
    )
    printer_class = UnfusedHipPrinter

    def includes(self) -> Sequence[str]:
        return [*super().includes(), "#pragma clang fp contract(off)"]


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return (HipWriter if kernel.fma else UnfusedHipWriter)(kernel, adaptations).emit()
