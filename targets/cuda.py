"""CUDA C++ that nvcc and NVRTC both compile, so with no header."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets.dialect import NON_FINITE_MACROS, Dialect, Form, Precedence
from polykern.targets.emitted import Adaptations, Emitted
from polykern.targets.expressions import Code
from polykern.targets.gpu import GpuPrinter, GpuWriter
from polykern.targets.plan import shared_bytes
from polykern.targets.statements import signature
from polykern.targets.wrapping import indent
from polykern.transpiler import ir
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.types import Buffer, Scalar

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
    static_shared_limit: ClassVar[float] = 48 * 1024  # more is dynamic, and the device's to limit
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

    def __init__(self, kernel: ir.Kernel, adaptations: Adaptations) -> None:
        super().__init__(kernel, adaptations)
        self.dynamic = _dynamic_offsets(self.function.body, self.static_shared_limit)
        if self.dynamic:
            self.shared_memory = self.names.fresh("shared_memory", file_scope=True)
            self.plan = replace(self.plan, dynamic_shared_bytes=self.plan.shared_bytes)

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
        body = self.body(self.function)
        if self.dynamic:
            body = f"{indent(self.macros('dynamic_shared', name=self.shared_memory))}\n{body}"
        return self.definition(self.function, text, body)

    def allocate(self, allocate: ir.Allocate) -> str:
        var = allocate.var
        if var not in self.dynamic:
            return super().allocate(allocate)
        assert isinstance(var.type, Buffer)
        return self.macros(
            "dynamic_array",
            type=self.printer.stored_type(var.type.element),
            name=self.names[var],
            extents=self.extents(allocate),
            start=f"{self.shared_memory}[{self.dynamic[var]}]",
        )

    def launch_note(self) -> str:
        if not self.dynamic:
            return super().launch_note()
        return (
            f"{super().launch_note()} Give each {self.plan.dynamic_shared_bytes} bytes of dynamic "
            "shared memory, after raising cudaFuncAttributeMaxDynamicSharedMemorySize to that."
        )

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


def _dynamic_offsets(body: ir.Block, static_limit: float) -> dict[ir.Var, int]:
    """Where each shared array starts in dynamic memory, in bytes; empty if all can be static."""
    arrays = [
        (s.var, size, s.var.type.element.dtype.itemsize)
        for s in body
        if isinstance(s, ir.Allocate) and isinstance(s.var.type, Buffer)
        if (size := shared_bytes(s))
    ]
    # With the widest elements first, every array is aligned with no padding.
    arrays.sort(key=lambda array: -array[2])
    # The compiler keeps its own order, and may pad.
    if sum(size + -size % arrays[0][2] for _, size, _ in arrays) <= static_limit:
        return {}
    starts = itertools.accumulate((size for _, size, _ in arrays), initial=0)
    return {var: start for (var, _, _), start in zip(arrays, starts, strict=False)}


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return CudaWriter(kernel, adaptations).emit()
