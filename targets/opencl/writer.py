"""OpenCL C 1.2, which every runtime takes; 2.0 or 3.0 for subgroups."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets.c.dialect import (
    NON_FINITE_MACROS,
    SHORT_TYPES,
    VECTOR_FUNCTIONS,
    Dialect,
    Form,
    NativeVectors,
    Precedence,
    Vectors,
    short_vectors,
    vector_types,
)
from polykern.targets.c.expressions import Code
from polykern.targets.c.statements import signature
from polykern.targets.c.vendor_collectives import Primitive
from polykern.targets.emitted import GRID_RANK, Adaptations, Emitted
from polykern.targets.gpu.fences import Fences
from polykern.targets.gpu.khronos import SOURCES, KhronosWriter
from polykern.targets.gpu.writer import GpuPrinter
from polykern.targets.names import Named
from polykern.targets.opencl.flags import OPENCL_FAST_MATH, OPENCL_ROUNDING
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.operations import BIT_COUNTS
from polykern.transpiler.ir.types import Pointer, Scalar, Space
from polykern.transpiler.shared_arrays import GRANULE

_NAN = "as_float(0x7FC00000)"
_TYPES = SHORT_TYPES | {Scalar.FLOAT16: "half"}

OPENCL = Dialect(
    templates=("c.jinja", "opencl.jinja"),
    types=_TYPES,
    long_suffix="L",
    spaces={Space.GLOBAL: "__global", Space.SHARED: "__local"},
    shared="__local",
    helper="static",
    half_operators=frozenset({Scalar.FLOAT16}),
    # `vload4` takes any address, but for that very reason some compilers split it.
    vectors=Vectors(
        vector_types({t: name for t, name in SHORT_TYPES.items() if t is not Scalar.BOOL}),
        make="({type})({items})",
        align="__attribute__((aligned(16)))",
    ),
    native_vectors=NativeVectors(
        short_vectors(Scalar.FLOAT64),
        operators=True,
        functions=VECTOR_FUNCTIONS,
        moves={"load": "vload{n}(0, {0})", "store": "vstore{n}({1}, 0, {0})"},
    ),
    printf="printf",
    function="{name}",
    forms={
        **NON_FINITE_MACROS,
        # `NAN` has other bits than NumPy's, which a compare-and-swap would notice.
        "nan.float32": Form(_NAN),
        "nan.float64": Form(f"(double){_NAN}", Precedence.UNARY),
        "bitcast": Form("as_{type}({0})"),
        # These give an unsigned type.
        **{n: Form(f"({{type}}){n}({{0}})", Precedence.UNARY) for n in ("abs", *BIT_COUNTS)},
    },
)

_SUBGROUP_QUERIES = {
    "subgroup_size": "get_max_sub_group_size()",
    "subgroup_id": "get_sub_group_id()",
    "lane_id": "get_sub_group_local_id()",
}
_UPDATES = {
    **{kind: f"{kind}({{address}}, {{0}})" for kind in ("add", "sub", "min", "max")},
    **{kind: f"{kind}({{address}}, {{0}})" for kind in ("and", "or", "xor")},
    **dict.fromkeys(("exchange", "store"), "xchg({address}, {0})"),
    "cas": "cmpxchg({address}, {0}, {1})",
}
_FLAGS = {Space.SHARED: "CLK_LOCAL_MEM_FENCE", Space.GLOBAL: "CLK_GLOBAL_MEM_FENCE"}
_ATOMIC_PREFIXES = {"int32": "atomic", "uint32": "atomic", "int64": "atom", "uint64": "atom"}


class OpenclPrinter(GpuPrinter):
    def id(self, id: ir.Id) -> Code:
        return Code(_SUBGROUP_QUERIES.get(id.kind) or f"get_{id.kind}({self.dimension(id)})")


class OpenclWriter(KhronosWriter):
    runs_on_nvidia = True
    title = "OpenCL"
    language = OPENCL
    printer_class = OpenclPrinter
    group_word, item_word = "work-groups", "work-items"
    atomics: ClassVar[Mapping[str, str]] = {
        **{
            f"{kind}.{type}": f"{prefix}_{call}"
            for type, prefix in _ATOMIC_PREFIXES.items()
            for kind, call in _UPDATES.items()
        },
        **{f"{kind}.float32": f"atomic_{_UPDATES[kind]}" for kind in ("exchange", "store")},
    }

    def __init__(self, kernel: ir.Kernel, adaptations: Adaptations) -> None:
        super().__init__(kernel, adaptations)
        self._fences = Fences(self.kernel)
        functions = traversal.functions(self.function)
        self.needs_groups = self.uses_subgroups or any(isinstance(f, Primitive) for f in functions)
        self.plan = replace(self.plan, newest_language=self.needs_groups or self.has(ir.Fence))

    def entry(self) -> str:
        text = signature(f"__kernel void {self.plan.entry}", self.parameters())
        if self.required_width:
            text = f"__attribute__((intel_reqd_sub_group_size({self.required_width})))\n{text}"
        if self.kernel.group_size:
            sizes = (*self.plan.group(), 1, 1)[:GRID_RANK]
            text = f"__attribute__((reqd_work_group_size{sizes}))\n{text}"
        return self.definition(self.function, text, self.body(self.without_launch_sized()))

    def parameter(self, var: ir.Var) -> str:
        if var.type is Scalar.BOOL:  # which no kernel's parameter may be
            return f"{self.printer.stored_type(Scalar.BOOL)} {self.names[var]}"
        return self.shared_pointer(var) if var in self.launch_sized else super().parameter(var)

    def shared_notes(self) -> Sequence[str]:
        return [
            f"Give {self.names[array]} {self.bytes_in(length)} bytes of local memory, "
            f"rounded up to a positive multiple of {GRANULE}."
            for length, array in self.launch_sized.items()
        ]

    def is_external(self, thing: Named) -> bool:
        """In PoCL 3.0, a `static` function that is always passed the same `__local` array reads
        other memory."""
        if not isinstance(thing, ir.Function):
            return False
        types = (var.type for var in thing.parameters)
        return any(isinstance(type, Pointer) and type.space is Space.SHARED for type in types)

    def definition(self, function: ir.Function, signature: str, body: str) -> str:
        if self.is_external(function):
            signature = signature.removeprefix(f"{self.dialect.helper} ")
        return super().definition(function, signature, body)

    def printf(self, format: str, arguments: list[str]) -> str:
        """Without the `l`, PoCL rounds a `double` to a `float`."""
        return super().printf(
            re.sub(r"%%|%\.15g", lambda m: m[0].replace("g", "lg"), format), arguments
        )

    def bare(self, statement: ir.Stmt) -> str:
        if not isinstance(statement, ir.Barrier):
            return super().bare(statement)
        flags = " | ".join(
            map(_FLAGS.__getitem__, self._fences.spaces(statement) or [Space.SHARED])
        )
        return f"{'sub_group_' * (statement.scope == 'subgroup')}barrier({flags});"

    def fence(self) -> str:
        return f"{self.printer.require('device_fence', 'device_fence')}();"

    def exchange(self, exchange: ir.Exchange) -> str:
        printer, value = self.printer, exchange.operands[0]
        if exchange.kind == "ballot":
            return f"as_ulong(sub_group_ballot({printer.text(value)}).xy)"
        parameter, source = SOURCES[exchange.kind]
        hint = f"{exchange.kind}_source"
        lane = printer.require("source_lane", hint, parameter=parameter, source=source)
        moved = printer.exact(ir.Cast(value, Scalar.INT32) if value.type is Scalar.BOOL else value)
        return f"sub_group_shuffle({moved.text}, {lane}({printer.text(exchange.operands[1])}))"

    def has_primitive(self, collective: ir.Collective, type: Scalar) -> bool:
        """A text for no device in particular stays OpenCL C 1.2 unless it needs subgroups."""
        offered = collective.scope == "subgroup" or self.features.subgroup_size is not None
        return offered and super().has_primitive(collective, type)

    def primitive(self, collective: ir.Collective, type: Scalar, value: str) -> str:
        scope = "work_group" if collective.scope == "group" else "sub_group"
        kind = "reduce" if collective.kind == "reduce" else "scan_inclusive"
        return f"{scope}_{kind}_{collective.operator}({value})"

    def build_notes(self) -> Sequence[str]:
        notes = []
        if self.plan.newest_language:
            notes.append("Build with -cl-std=CL3.0 or CL2.0.")
        kinds = {s.kind for s in self.statements() if isinstance(s, ir.Exchange)}
        extensions = sorted({f"cl_khr_subgroup_{kind.partition('_')[0]}" for kind in kinds})
        if extensions:  # which no pragma enables
            notes.append(f"It needs {' and '.join(extensions)}.")
        if self.kernel.fast_math:
            notes.append(f"Build with {OPENCL_FAST_MATH}.")
        elif self.uses(Scalar.FLOAT32, "div", "sqrt"):
            notes.append(f"Build with {OPENCL_ROUNDING}, if the device offers it.")
        return notes

    def prologue(self) -> Sequence[str]:
        types = self.printer.types & self.dialect.types.keys()
        wide = {
            s.kind if s.type.is_integer else "cas"
            for s in self.statements()
            if isinstance(s, ir.Atomic) and s.type.itemsize == 8
        }
        needed = {
            "cl_khr_fp16": Scalar.FLOAT16 in types,
            "cl_khr_fp64": Scalar.FLOAT64 in types,
            "cl_khr_int64_base_atomics": wide,
            "cl_khr_int64_extended_atomics": wide & {"min", "max", "and", "or", "xor"},
        }
        pragmas = [f"#pragma OPENCL EXTENSION {name} : enable" for name in needed if needed[name]]
        return pragmas if self.kernel.fma else [*pragmas, "#pragma OPENCL FP_CONTRACT OFF"]


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return OpenclWriter(kernel, adaptations).emit()
