"""Metal Shading Language 3."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets import lacking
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
from polykern.targets.emitted import Adaptations, Emitted
from polykern.targets.gpu.adapting import Added, join_arrays
from polykern.targets.gpu.aliasing import reassigned
from polykern.targets.gpu.fences import Fences
from polykern.targets.gpu.writer import GpuPrinter, GpuWriter
from polykern.targets.metal.existing_lanes import pass_lanes
from polykern.targets.metal.flags import compile_advice, math_mode
from polykern.targets.metal.profile import MISSING, PROFILE
from polykern.targets.metal.remainders import define_remainders
from polykern.targets.names import Names
from polykern.targets.wrapping import INDENT
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import BIT_COUNTS, OPERATIONS
from polykern.transpiler.ir.types import Pointer, Scalar, Space, as_struct
from polykern.transpiler.library.prelude import special
from polykern.transpiler.shared_arrays import GRANULE

MAX_BUFFERS = 31

# These functions have a fast variant, which is the default whatever the math mode. The fast
# variants of the first few are only approximate. Those of the rest are wrong for some operands:
# `tanh(50)` and `pow(-2, 2)` are NaN, `asinh(-1e4)` is infinite, and `log(0)` is undefined.
_APPROXIMATE = "sqrt rsqrt exp exp2 sin cos tan atan"
_WRONG_IF_FAST = (
    "log log2 log10 asin acos sinh cosh tanh asinh acosh atanh pow atan2 fmod fmin fmax"
)

_TYPES = SHORT_TYPES | {Scalar.FLOAT16: "half", Scalar.BFLOAT16: "bfloat"}
# These need only their element's alignment.
_PACKED = {t: f"packed_{name}" for t, name in _TYPES.items() if t.bits < 64 and t.kind != "b"}


def _precise(names: str) -> dict[str, Form]:
    return {
        name: Form(f"precise::{name}({'{0}, {1}' if OPERATIONS[name].arity == 2 else '{0}'})")
        for name in names.split()
    }


FAST_METAL = Dialect(
    templates=("c.jinja", "metal.jinja"),
    types=_TYPES,
    long_suffix="L",
    spaces={Space.GLOBAL: "device", Space.SHARED: "threadgroup", Space.PRIVATE: "thread"},
    shared="threadgroup",
    helper="static",
    references=True,
    static_assert="static_assert",
    half_operators=frozenset({Scalar.FLOAT16, Scalar.BFLOAT16}),
    vectors=Vectors(vector_types(_PACKED), lane="[{k}]", aligned=""),
    native_vectors=NativeVectors(
        short_vectors(), subscripts=True, operators=True, functions=VECTOR_FUNCTIONS
    ),
    function="{name}",
    forms={
        **NON_FINITE_MACROS,
        **_precise(_WRONG_IF_FAST),
        "bitcast": Form("as_type<{type}>({0})"),
        **{name: Form(f"(int){name}({{0}})", Precedence.UNARY) for name in BIT_COUNTS},
    },
)
METAL = replace(FAST_METAL, forms={**FAST_METAL.forms, **_precise(_APPROXIMATE)})

_ATTRIBUTES = {
    "global_id": "thread_position_in_grid",
    "global_size": "threads_per_grid",
    "local_id": "thread_position_in_threadgroup",
    "group_id": "threadgroup_position_in_grid",
    "group_size": "threads_per_threadgroup",
    "num_groups": "threadgroups_per_grid",
}
_SIMD_ATTRIBUTES = {
    "subgroup_size": "threads_per_simdgroup",
    "subgroup_id": "simdgroup_index_in_threadgroup",
    "lane_id": "thread_index_in_simdgroup",
}
_SOURCES = {"shuffle_up": "sub", "shuffle_down": "add", "shuffle_xor": "bit_xor"}
_FLAGS = {Space.SHARED: "mem_flags::mem_threadgroup", Space.GLOBAL: "mem_flags::mem_device"}
_SIMD_WORDS = {"add": "sum", "mul": "product"}
_ATOMIC = "(({space} atomic_{type}*){address}, {0}, memory_order_relaxed)"
_LOAD = "atomic_load_explicit(({space} atomic_{type}*){address}, memory_order_relaxed)"


class MetalPrinter(GpuPrinter):
    def __init__(self, dialect: Dialect, names: Names, rank: int) -> None:
        super().__init__(dialect, names, rank)
        self.ids: dict[str, str] = {}  # the parameter for each kind that has been printed
        self.fields: dict[ir.Var, str] = {}  # the scalars that are read from their struct

    def variable(self, var: ir.Var) -> Code:
        return Code(self.fields[var]) if var in self.fields else super().variable(var)

    def code(self, expression: ir.Expr) -> Code:
        if isinstance(expression, ir.Id) and expression.type is Scalar.UINT32:
            return self.id(expression)
        code = super().code(expression)
        if (
            isinstance(expression, ir.Address)
            and expression.type.element != expression.element.type
        ):
            return Code(f"({self.type(expression.type)}){code.text}", Precedence.UNARY)  # of bytes
        return code

    def select(self, select: ir.Select) -> Code:
        choices = select.if_true, select.if_false
        if as_struct(select.type) and not all(map(_is_private, choices)):
            if_true, if_false = map(self._copied, choices)
            select = replace(select, if_true=if_true, if_false=if_false)
        return super().select(select)

    def _copied(self, value: ir.Expr) -> ir.Expr:
        """Objects in two address spaces have no common type, and their copies do."""
        if isinstance(value, ir.Call):
            return value
        return self.verbatim(f"{self.type(value.type)}({self.text(value)})", value.type)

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
        if self.dimensions == 1 or kind in _SIMD_ATTRIBUTES:
            return Code(self.ids[kind])
        return Code(f"{self.ids[kind]}.{'xyz'[self.dimension(id)]}")


class MetalWriter(GpuWriter):
    title = "Metal"
    language = METAL
    printer_class = MetalPrinter
    printer: MetalPrinter
    group_word, item_word = "threadgroups", "threads"
    shared_limit = 32 * 1024
    atomic_bits = PROFILE.atomic_bits
    atomics: ClassVar[Mapping[str, str]] = {
        **{
            kind: f"atomic_fetch_{kind}_explicit{_ATOMIC}"
            for kind in ("add", "sub", "min", "max", "and", "or", "xor")
        },
        "exchange": f"atomic_exchange_explicit{_ATOMIC}",
        "load": _LOAD,
        "store": f"atomic_store_explicit{_ATOMIC}",
        "load.float32.shared": f"as_type<float>({_LOAD.replace('{type}', 'uint')})",
        "store.float32.shared": "atomic_store_explicit((threadgroup atomic_uint*){address}, "
        "as_type<uint>({0}), memory_order_relaxed)",
        **{f"{kind}.uint64": f"atomic_{kind}_explicit{_ATOMIC}" for kind in ("min", "max")},
        "min.float32": "",
        "max.float32": "",
        **{f"{kind}.float32.shared": "" for kind in ("add", "sub", "exchange")},
    }

    def __init__(self, kernel: ir.Kernel, adaptations: Adaptations) -> None:
        if any(isinstance(s, ir.Fence) for s, _ in lacking.statements(kernel.function)):
            # Otherwise a store may stay in one core's cache, whatever the fence says.
            spaces = {**self.language.spaces, Space.GLOBAL: "coherent(device) device"}
            self.language = replace(self.language, spaces=spaces)
        if kernel.function.name != "transpose":  # a kernel can overload Metal's; a constant cannot
            self.language = replace(self.language, reserved=frozenset({"transpose"}))
        super().__init__(kernel, adaptations)
        self._fences = Fences(self.kernel)

    def prepare(self, kernel: ir.Kernel) -> ir.Kernel:
        return pass_lanes(super().prepare(define_remainders(kernel)))

    def adapt(self, kernel: ir.Kernel, adaptations: Adaptations) -> tuple[ir.Kernel, Added]:
        kernel, added = super().adapt(kernel, adaptations)
        for references in kernel.joined:
            kernel = join_arrays(kernel, references, added)
        return kernel, added

    def has_primitive(self, collective: ir.Collective, type: Scalar) -> bool:
        if collective.scope != "subgroup" or not _has_simd_functions(type):
            return False
        # Metal's min and max of floats drop a NaN.
        return collective.operator in _SIMD_WORDS or (
            collective.kind == "reduce" and type.is_integer
        )

    def primitive(self, collective: ir.Collective, type: Scalar, value: str) -> str:
        assert collective.operator
        word = _SIMD_WORDS.get(collective.operator, collective.operator)
        return f"simd_{'prefix_inclusive_' * (collective.kind == 'scan')}{word}({value})"

    def bare(self, statement: ir.Stmt) -> str:
        if not isinstance(statement, ir.Barrier):
            return super().bare(statement)
        flags = " | ".join(_FLAGS[space] for space in self._fences.spaces(statement))
        group = "threadgroup" if statement.scope == "group" else "simdgroup"
        return f"{group}_barrier({flags or 'mem_flags::mem_none'});"

    def exchange(self, exchange: ir.Exchange) -> str:
        printer, (value, *others) = self.printer, exchange.operands
        if exchange.kind == "ballot":
            arguments = ", ".join(map(printer.text, exchange.operands))
            return f"{printer.require('ballot', 'ballot')}({arguments})"
        name = f"simd_{exchange.kind}"
        if len(others) > 1:
            name, (source, _, lane) = printer.require("shuffle", "shuffle_from"), others
            if exchange.kind in _SOURCES:  # unsigned, so a lane below the first is past the last
                others[0] = ir.Op(_SOURCES[exchange.kind], (lane, source), Scalar.UINT32)
        rest, type, code = ", ".join(map(printer.text, others)), value.type, printer.exact(value)
        assert isinstance(type, Scalar)
        if _has_simd_functions(type):
            return f"{name}({code.text}, {rest})"
        if type is Scalar.BOOL:
            return f"{name}({printer.cast(code, Scalar.UINT16).text}, {rest}) != 0"
        bits = "uint2" if type.bits == 64 else "ushort"
        return f"as_type<{printer.type(type)}>({name}(as_type<{bits}>({code.text}), {rest}))"

    def check(self, kernel: ir.Kernel) -> None:
        # The front end has its own of the `MISSING`. Only IR from elsewhere could still hold one.
        lacking.refuse(kernel, self.title, {"float64", "printing", *MISSING})
        for statement, span in lacking.statements(kernel.function):
            if _is_wide_atomic(statement) and not _is_wide_extreme(statement):
                raise UnsupportedError(
                    "Metal has no 64-bit atomics, but for the min and max of a uint64 in an "
                    "argument, with the old value unused",
                    span,
                    hint="use an array of 32-bit numbers",
                )
        super().check(kernel)
        parameters = self.function.parameters
        arrays = sum(isinstance(var.type, Pointer) for var in parameters)
        most = MAX_BUFFERS - (arrays + len(self.launch_sized) < len(parameters))
        if arrays > most:
            raise UnsupportedError(
                f"Metal can pass this kernel {most} arrays, and it uses {arrays}",
                kernel.function.span,
                hint="stack arrays of one dtype into one array, or split the kernel",
            )

    def entry(self) -> str:
        function, names = self.function, self.names
        arrays = [var for var in function.parameters if isinstance(var.type, Pointer)]
        numbers = (var for var in function.parameters if isinstance(var.type, Scalar))
        scalars = [var for var in numbers if var not in self.launch_sized]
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
        parameters += [
            f"{self.shared_pointer(length)} [[threadgroup({k})]]"
            for k, length in enumerate(self.launch_sized)
        ]
        body = "\n".join([*copies, self.body(self.without_launch_sized())])
        vector = f"uint{self.printer.dimensions}".removesuffix("1")
        parameters += [
            f"{type} {self.printer.ids[kind]} [[{attribute}]]"
            for type, attributes in ((vector, _ATTRIBUTES), ("uint", _SIMD_ATTRIBUTES))
            for kind, attribute in attributes.items()
            if kind in self.printer.ids
        ]
        text = signature(f"kernel void {self.plan.entry}", [(None, text) for text in parameters])
        if group := self.kernel.group_size:
            text = f"[[max_total_threads_per_threadgroup({math.prod(group)})]]\n{text}"
        return struct + self.definition(function, text, body)

    def shared_notes(self) -> Sequence[str]:
        return [
            f"Set the length of threadgroup memory {k} to {self.bytes_in(length)} bytes, "
            f"rounded up to a positive multiple of {GRANULE}."
            for k, length in enumerate(self.launch_sized)
        ]

    def build_notes(self) -> Sequence[str]:
        notes = [compile_advice(self.kernel.fast_math)] if self._has_floats() else []
        if self.has(ir.Fence):
            notes.append("Needs Metal 3.2.")
        elif Scalar.BFLOAT16 in self.printer.types or self.uses(Scalar.FLOAT32, "nextafter"):
            notes.append("Needs Metal 3.1.")
        if any(map(_is_wide_atomic, self.statements())):
            notes.append("Needs a GPU with 64-bit atomics.")
        return notes

    def _has_floats(self) -> bool:
        return any(type.is_float for type in self.printer.types)

    def prologue(self) -> Sequence[str]:
        lines = ["#include <metal_stdlib>", "using namespace metal;"]
        if self._has_floats():
            lines += ["", f"#pragma METAL fp math_mode({math_mode(self.kernel.fast_math)})"]
            if not self.kernel.fma:
                lines.append("#pragma METAL fp contract(off)")
                lines.append("#pragma STDC FP_CONTRACT OFF  // the same, for older compilers")
        return lines


class FastMetalWriter(MetalWriter):
    language = FAST_METAL

    def helper_body(self, function: ir.Function) -> str:
        body = super().helper_body(function)
        if function.prelude and hasattr(special, function.name):
            # Reassociation would cancel the corrections in `log1p` and its like.
            return f"#pragma METAL fp math_mode(safe)\n{body}"
        return body


def _is_private(struct: ir.Expr) -> bool:
    match struct:
        case ir.Field(owner):
            return _is_private(owner)
        case ir.Select(_, if_true, if_false):
            return _is_private(if_true) and _is_private(if_false)
    return isinstance(struct, ir.Var | ir.Construct)


def _has_simd_functions(type: Scalar) -> bool:
    return type.bits < 64 and type not in (Scalar.BOOL, Scalar.BFLOAT16)


def _is_wide_atomic(statement: ir.Stmt) -> bool:
    if not isinstance(statement, ir.Atomic) or statement.augmented:
        return False
    return statement.type.bits > PROFILE.atomic_bits


def _is_wide_extreme(statement: ir.Stmt) -> bool:
    match statement:
        case ir.Atomic("min" | "max", ir.Element(array), result=None):
            is_global = isinstance(array.type, Pointer) and array.type.space is Space.GLOBAL
            return is_global and statement.type is Scalar.UINT64
    return False


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return (FastMetalWriter if kernel.fast_math else MetalWriter)(kernel, adaptations).emit()
