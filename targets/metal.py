"""Metal Shading Language 3."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets import lacking
from polykern.targets.aliasing import reassigned
from polykern.targets.dialect import NON_FINITE_MACROS, SHORT_TYPES, Dialect, Form, Precedence
from polykern.targets.emitted import Adaptations, Emitted
from polykern.targets.expressions import Code
from polykern.targets.gpu import GpuPrinter, GpuWriter
from polykern.targets.names import Names
from polykern.targets.statements import signature
from polykern.targets.wrapping import INDENT
from polykern.transpiler import ir
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.operations import OPERATIONS
from polykern.transpiler.types import Pointer, Scalar, Space

MAX_BUFFERS = 31
MISSING = ("cbrt", "erf", "erfc", "expm1", "hypot", "lgamma", "log1p", "remainder", "tgamma")

# Unless qualified, these are the fast variants, whatever the math mode.
_TWO_VARIANTS = """
    sqrt rsqrt exp exp2 log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    pow atan2 fmod fmin fmax
"""

FAST_METAL = Dialect(
    templates=("c.jinja", "metal.jinja"),
    types=SHORT_TYPES,
    long_suffix="L",
    spaces={Space.GLOBAL: "device", Space.SHARED: "threadgroup", Space.PRIVATE: "thread"},
    shared="threadgroup",
    helper="static",
    references=True,
    function="{name}",
    forms={
        **NON_FINITE_MACROS,
        "bitcast": Form("as_type<{type}>({0})"),
        **{name: Form(f"(int){name}({{0}})", Precedence.UNARY) for name in ("popcount", "clz")},
    },
)
METAL = replace(
    FAST_METAL,
    forms={
        **FAST_METAL.forms,
        **{
            name: Form(f"precise::{name}({'{0}, {1}' if OPERATIONS[name].arity == 2 else '{0}'})")
            for name in _TWO_VARIANTS.split()
        },
    },
)

_ATTRIBUTES = {
    "global_id": "thread_position_in_grid",
    "global_size": "threads_per_grid",
    "local_id": "thread_position_in_threadgroup",
    "group_id": "threadgroup_position_in_grid",
    "group_size": "threads_per_threadgroup",
    "num_groups": "threadgroups_per_grid",
}
_ATOMIC = "(({space} atomic_{type}*){address}, {0}, memory_order_relaxed)"


class MetalPrinter(GpuPrinter):
    def __init__(self, dialect: Dialect, names: Names, rank: int) -> None:
        super().__init__(dialect, names, rank)
        self.ids: dict[str, str] = {}  # the parameter for each kind that has been printed
        self.fields: dict[ir.Var, str] = {}  # the scalars that are read from their struct

    def variable(self, var: ir.Var) -> Code:
        return Code(self.fields[var]) if var in self.fields else super().variable(var)

    def id(self, id: ir.Id) -> Code:
        if id.type is Scalar.INT64 and id.kind.startswith("global"):  # the vendor's has 32 bits
            groups = self._component("group_id" if id.kind == "global_id" else "num_groups", id)
            items = self.join("mul", self.cast(groups, id.type), self._component("group_size", id))
            if id.kind == "global_size":
                return items
            return self.join("add", items, self._component("local_id", id))
        return self._component(id.kind, id)

    def _component(self, kind: str, id: ir.Id) -> Code:
        if kind not in self.ids:
            self.ids[kind] = self.names.fresh_in_root(kind)
        suffix = f".{'xyz'[self.dimension(id)]}" if self.dimensions > 1 else ""
        return Code(self.ids[kind] + suffix)


class MetalWriter(GpuWriter):
    title = "Metal"
    language = METAL
    printer_class = MetalPrinter
    printer: MetalPrinter
    group_word, item_word = "threadgroups", "threads"
    shared_limit = 32 * 1024
    atomics: ClassVar[Mapping[str, str]] = {
        **{
            kind: f"atomic_fetch_{kind}_explicit{_ATOMIC}"
            for kind in ("add", "sub", "min", "max", "and", "or", "xor")
        },
        "exchange": f"atomic_exchange_explicit{_ATOMIC}",
        "min.float32": "",
        "max.float32": "",
        **{f"{kind}.float32.shared": "" for kind in ("add", "sub", "exchange")},
    }

    def check(self, kernel: ir.Kernel) -> None:
        lacking.refuse(kernel.function, self.title, {"float64", *MISSING})
        super().check(kernel)
        parameters = self.function.parameters
        arrays = sum(isinstance(var.type, Pointer) for var in parameters)
        most = MAX_BUFFERS - (arrays < len(parameters))
        if arrays > most:
            raise UnsupportedError(
                f"Metal can pass this kernel {most} arrays, and it uses {arrays}",
                kernel.function.span,
                hint="stack arrays of one dtype into one array, or split the kernel",
            )

    def entry(self) -> str:
        function, names = self.function, self.names
        arrays = [var for var in function.parameters if isinstance(var.type, Pointer)]
        scalars = [var for var in function.parameters if isinstance(var.type, Scalar)]
        parameters = [f"{self.declarator(var)} [[buffer({k})]]" for k, var in enumerate(arrays)]
        struct, copies = "", []
        if scalars:
            type = names.fresh(f"{self.plan.entry}_args", file_scope=True)
            args, changed = names.fresh_in_root("args"), reassigned(function)
            fields = [self.declarator(var) for var in scalars]
            struct = self.macros("struct", name=type, fields=fields) + "\n\n"
            parameters.append(f"constant {type}& {args} [[buffer({len(arrays)})]]")
            for var in scalars:
                if var in changed:
                    copies.append(f"{INDENT}{self.declarator(var)} = {args}.{names[var]};")
                else:
                    self.printer.fields[var] = f"{args}.{names[var]}"
        body = "\n".join([*copies, self.body(function)])
        vector = f"uint{self.printer.dimensions}".removesuffix("1")
        parameters += [
            f"{vector} {self.printer.ids[kind]} [[{attribute}]]"
            for kind, attribute in _ATTRIBUTES.items()
            if kind in self.printer.ids
        ]
        text = signature(f"kernel void {self.plan.entry}", [(None, text) for text in parameters])
        if group := self.kernel.group_size:
            text = f"[[max_total_threads_per_threadgroup({math.prod(group)})]]\n{text}"
        return struct + self.definition(function, text, body)

    def build_notes(self) -> Sequence[str]:
        exact = Scalar.FLOAT32 in self.printer.types and not self.kernel.fast_math
        notes = ["Compile with -fno-fast-math."] if exact else []
        if self.uses(Scalar.FLOAT32, "nextafter"):
            notes.append("Needs Metal 3.1.")
        return notes

    def prologue(self) -> Sequence[str]:
        lines = ["#include <metal_stdlib>", "using namespace metal;"]
        if Scalar.FLOAT32 in self.printer.types:
            mode = "fast" if self.kernel.fast_math else "safe"
            lines += ["", f"#pragma METAL fp math_mode({mode})"]
        return lines


class FastMetalWriter(MetalWriter):
    language = FAST_METAL


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return (FastMetalWriter if kernel.fast_math else MetalWriter)(kernel, adaptations).emit()
