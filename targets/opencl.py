"""OpenCL C 1.2, which every runtime takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from polykern.targets.dialect import NON_FINITE_MACROS, SHORT_TYPES, Dialect, Form, Precedence
from polykern.targets.emitted import GRID_RANK, Adaptations, Emitted
from polykern.targets.expressions import Code
from polykern.targets.gpu import GpuPrinter, GpuWriter
from polykern.targets.statements import signature
from polykern.transpiler import ir
from polykern.transpiler.types import Scalar, Space

OPENCL = Dialect(
    templates=("c.jinja", "opencl.jinja"),
    types=SHORT_TYPES,
    stored_bool="uchar",  # the size of a `bool` is the device's choice
    long_suffix="L",
    spaces={Space.GLOBAL: "__global", Space.SHARED: "__local"},
    shared="__local",
    helper="static",
    function="{name}",
    forms={
        **NON_FINITE_MACROS,
        "bitcast": Form("as_{type}({0})"),
        # These give an unsigned type.
        **{n: Form(f"({{type}}){n}({{0}})", Precedence.UNARY) for n in ("abs", "popcount", "clz")},
    },
)


class OpenclPrinter(GpuPrinter):
    def id(self, id: ir.Id) -> Code:
        return Code(f"get_{id.kind}({self.dimension(id)})")


class OpenclWriter(GpuWriter):
    title = "OpenCL"
    language = OPENCL
    printer_class = OpenclPrinter
    group_word, item_word = "work-groups", "work-items"
    atomics: ClassVar[Mapping[str, str]] = {
        **{
            kind: f"atomic_{kind}({{address}}, {{0}})"
            for kind in ("add", "sub", "min", "max", "and", "or", "xor")
        },
        "exchange": "atomic_xchg({address}, {0})",
        "cas": "atomic_cmpxchg({address}, {0}, {1})",
        **{f"{kind}.float32": "" for kind in ("add", "sub", "min", "max", "cas")},
    }

    def entry(self) -> str:
        text = signature(f"__kernel void {self.plan.entry}", self.parameters())
        if self.kernel.group_size:
            sizes = (*self.plan.grid(self.kernel.group_size), 1, 1)[:GRID_RANK]
            text = f"__attribute__((reqd_work_group_size{sizes}))\n{text}"
        return self.definition(self.function, text, self.body(self.function))

    def parameter(self, var: ir.Var) -> str:
        if var.type is Scalar.BOOL:  # which no kernel's parameter may be
            return f"{self.dialect.stored_bool} {self.names[var]}"
        return super().parameter(var)

    def build_notes(self) -> Sequence[str]:
        if self.kernel.fast_math:
            return ["Build with -cl-unsafe-math-optimizations -cl-finite-math-only."]
        if self.uses(Scalar.FLOAT32, "div", "sqrt"):
            return ["Build with -cl-fp32-correctly-rounded-divide-sqrt, if the device offers it."]
        return []

    def prologue(self) -> Sequence[str]:
        if Scalar.FLOAT64 in self.printer.types:
            return ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"]
        return []


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return OpenclWriter(kernel, adaptations).emit()
