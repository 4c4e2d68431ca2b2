"""CUDA C++ that nvcc and NVRTC both compile, so with no header."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets.dialect import NON_FINITE_MACROS, Dialect, Form, Precedence
from polykern.targets.emitted import Emitted
from polykern.targets.expressions import Code
from polykern.targets.gpu import GpuPrinter, GpuWriter
from polykern.targets.statements import signature
from polykern.transpiler import ir
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.types import Scalar

CUDA = Dialect(
    templates=("c.jinja", "cuda.jinja"),
    shared="__shared__",
    restrict="__restrict__",
    helper="static __device__",
    references=True,
    function="{name}{f}",
    forms={
        **NON_FINITE_MACROS,
        "abs.int64": Form("llabs({0})"),
        "popcount.uint32": Form("__popc({0})"),
        "popcount.uint64": Form("__popcll({0})"),
        "clz.uint32": Form("__clz({0})"),
        "clz.uint64": Form("__clzll({0})"),
        "bitcast.float32.int32": Form("__float_as_int({0})"),
        "bitcast.float32.uint32": Form("__float_as_uint({0})"),
        "bitcast.float64.int64": Form("__double_as_longlong({0})"),
        "bitcast.float64.uint64": Form("({type})__double_as_longlong({0})", Precedence.UNARY),
        "bitcast.int32": Form("__int_as_float({0})"),
        "bitcast.uint32": Form("__uint_as_float({0})"),
        "bitcast.int64": Form("__longlong_as_double({0})"),
        "bitcast.uint64": Form("__longlong_as_double({0})"),
        **{name: Form(f"{name}({{0}})") for name in ("isnan", "isinf", "isfinite", "signbit")},
    },
)

_BUILT_IN = {"local_id": "threadIdx", "group_id": "blockIdx", "num_groups": "gridDim"}


class CudaPrinter(GpuPrinter):
    def id(self, id: ir.Id) -> Code:
        x = "xyz"[self.dimension(id)]
        if id.kind in _BUILT_IN:
            return Code(f"{_BUILT_IN[id.kind]}.{x}")
        groups = Code(f"blockIdx.{x}" if id.kind == "global_id" else f"gridDim.{x}")
        if id.type is Scalar.INT64:
            groups = self.cast(groups, id.type)  # the vendor's 32 bits would wrap
        items = self.join("mul", groups, Code(f"blockDim.{x}"))
        return self.join("add", items, Code(f"threadIdx.{x}")) if id.kind == "global_id" else items


class CudaWriter(GpuWriter):
    title = "CUDA"
    language = CUDA
    printer_class = CudaPrinter
    group_word, item_word = "blocks", "threads"
    shared_limit = 48 * 1024
    deepest_block = 64
    atomics: ClassVar[Mapping[str, str]] = {
        **{
            kind: f"atomic{kind.title()}({{address}}, {{0}})"
            for kind in ("add", "sub", "min", "max", "and", "or", "xor")
        },
        "exchange": "atomicExch({address}, {0})",
        "cas": "atomicCAS({address}, {0}, {1})",
        "min.float32": "",
        "max.float32": "",
        "cas.float32": "",
    }

    def check(self, kernel: ir.Kernel) -> None:
        super().check(kernel)
        match kernel.group_size:
            case [z, _, _] if z > self.deepest_block:
                raise UnsupportedError(
                    f"CUDA allows {self.deepest_block} work-items on the first of a group's "
                    f"three axes, not {z}",
                    kernel.function.span,
                    hint="put the long axis last",
                )

    def entry(self) -> str:
        group = self.kernel.group_size
        bounds = f" __launch_bounds__({math.prod(group)})" if group else ""
        head = f'extern "C" __global__ void{bounds} {self.plan.entry}'
        text = signature(head, self.parameters())
        return self.definition(self.function, text, self.body(self.function))

    def build_notes(self) -> Sequence[str]:
        return ["Compile with --use_fast_math."] if self.kernel.fast_math else []

    def prologue(self) -> Sequence[str]:
        definitions = [self.macros(name) for name in sorted(self.printer.non_finite)]
        return [*self.includes(), *definitions]

    def includes(self) -> Sequence[str]:
        if self.has_assert():
            return ["#ifndef __CUDACC_RTC__", "#include <assert.h>", "#endif"]
        return []

    def atomic(self, atomic: ir.Atomic) -> str:
        if atomic.kind == "sub" and atomic.element.type is Scalar.FLOAT32:
            negated = ir.Op("neg", atomic.operands, Scalar.FLOAT32)
            atomic = replace(atomic, kind="add", operands=(negated,))
        return super().atomic(atomic)


def emit(kernel: ir.Kernel) -> Emitted:
    return CudaWriter(kernel).emit()
