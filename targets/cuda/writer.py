"""CUDA C++ that nvcc and NVRTC both compile, with no header but NVIDIA's own."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets.c import swapping, wide
from polykern.targets.c.dialect import (
    C_TYPES,
    NON_FINITE_MACROS,
    Dialect,
    Form,
    NativeVectors,
    Precedence,
    Vectors,
    short_vectors,
    vector_types,
)
from polykern.targets.c.expressions import Code, known_value
from polykern.targets.c.statements import signature
from polykern.targets.cuda.flags import cuda_flags
from polykern.targets.cuda.half_bytes import is_computed_half, may_store_bytes_of_halves
from polykern.targets.cuda.warps import WARP_SIZE, Block
from polykern.targets.emitted import Adaptations, Emitted
from polykern.targets.gpu.ambient_ids import read_ids_in_helpers
from polykern.targets.gpu.offsets import regroup_offsets
from polykern.targets.gpu.writer import GpuPrinter, GpuWriter
from polykern.targets.plan import constant_shared_bytes
from polykern.targets.wrapping import indent
from polykern.transpiler.analysis.integers import Integers
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar, Space
from polykern.transpiler.shared_arrays import GRANULE

_HALF_WORDS = {Scalar.FLOAT16: "half", Scalar.BFLOAT16: "bfloat16"}


def _half_forms(type: Scalar) -> dict[str, Form]:
    word = _HALF_WORDS[type]
    functions = {
        f"cast.{type}.float32": f"__{word}2float",
        f"cast.float32.{type}": f"__float2{word}",
        f"bitcast.{type}.int16": f"__{word}_as_short",
        f"bitcast.{type}.uint16": f"__{word}_as_ushort",
        f"bitcast.int16.{type}": f"__short_as_{word}",
        f"bitcast.uint16.{type}": f"__ushort_as_{word}",
    }
    return {key: Form(f"{function}({{0}})") for key, function in functions.items()}


_VECTOR_NAMES = {
    Scalar.INT8: "char",
    Scalar.INT16: "short",
    Scalar.INT32: "int",
    Scalar.INT64: "longlong",
    Scalar.UINT8: "uchar",
    Scalar.UINT16: "ushort",
    Scalar.UINT32: "uint",
    Scalar.UINT64: "ulonglong",
    Scalar.FLOAT32: "float",
    Scalar.FLOAT64: "double",
}

VECTORS = Vectors(
    vector_types(_VECTOR_NAMES),
    make="make_{type}({items})",
    align="__align__(16)",
    apart='asm volatile("");  // or the compiler merges the branches, and splits the wide store',
)

# CUDA 13 deprecates `double4`.
NATIVE_VECTORS = NativeVectors(short_vectors() | vector_types({Scalar.FLOAT64: "double"}, (2, 3)))

CUDA = Dialect(
    templates=("c.jinja", "cuda.jinja"),
    types=C_TYPES | {Scalar.FLOAT16: "__half", Scalar.BFLOAT16: "__nv_bfloat16"},
    shared="__shared__",
    restrict="__restrict__",
    helper="static __device__",
    references=True,
    structured_bindings=True,
    static_assert="static_assert",
    half_operators=frozenset({Scalar.FLOAT16, Scalar.BFLOAT16}),
    vectors=VECTORS._replace(
        # The alignment of a generic address is known only at run time.
        aligned_shared="__cvta_generic_to_shared({pointer}) % {bytes} == 0",
        # `apart` would do too, but a volatile statement costs the kernel its read-only loads.
        opaque='asm("" : "+l"({pointer}));  // or from sm_100 on, the compiler drops the test',
    ),
    native_vectors=NATIVE_VECTORS,
    printf="printf",
    function="{name}{f}",
    forms={
        **NON_FINITE_MACROS,
        **_half_forms(Scalar.FLOAT16),
        **_half_forms(Scalar.BFLOAT16),
        "cast.float64.float16": Form("__double2half({0})"),
        "cast.float64.bfloat16": Form("__double2bfloat16({0})"),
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

_INTRINSICS = ("exp", "log", "log2", "log10", "sin", "cos", "tan")
FAST_CUDA = replace(
    CUDA,
    forms={
        **CUDA.forms,
        **{f"{name}.float32": Form(f"__{name}f({{0}})") for name in _INTRINSICS},
        "pow.float32": Form("__powf({0}, {1})"),
    },
)

_BUILT_IN = {"local_id": "threadIdx", "group_id": "blockIdx", "num_groups": "gridDim"}
_HEADERS = {Scalar.FLOAT16: "cuda_fp16.h", Scalar.BFLOAT16: "cuda_bf16.h"}

# Each shuffle's operand, and the lane that it reads.
_SOURCES = {
    "shuffle": ("wanted", "wanted"),
    "shuffle_up": ("delta", "lane - delta"),
    "shuffle_down": ("delta", "lane + delta"),
    "shuffle_xor": ("mask", "lane ^ mask"),
}
_COMBINED = {
    "add": "value += other",
    "min": "value = min(value, other)",
    "max": "value = max(value, other)",
    "and": "value &= other",
    "or": "value |= other",
    "xor": "value ^= other",
}

_NATIVE_ATOMICS = {
    **{
        kind: f"atomic{kind.title()}({{address}}, {{0}})"
        for kind in ("add", "sub", "min", "max", "and", "or", "xor")
    },
    "exchange": "atomicExch({address}, {0})",
    "cas": "atomicCAS({address}, {0}, {1})",
}


class CudaPrinter(GpuPrinter):
    block: Block  # the writer sets these
    hides_halves = False

    def code(self, expression: ir.Expr) -> Code:
        code = super().code(expression)
        if not (self.hides_halves and is_computed_half(expression)):
            return code
        assert isinstance(expression.type, Scalar)
        word = _HALF_WORDS[expression.type]
        name = self.require(
            "via_bits", f"{word}_via_bits", type=self.type(expression.type), word=word
        )
        return Code(f"{name}({code.text})")

    def warp_size(self) -> str:
        return self.constant(WARP_SIZE).text

    def cast(self, code: Code, type: Scalar) -> Code:
        already_int = type is Scalar.INT32 and WARP_SIZE in self.constants
        if already_int and code.text == self.names[WARP_SIZE]:
            return code
        return super().cast(code, type)

    def lane(self) -> str:
        return f"{self.block.thread(for_lane=True)} % {self.warp_size()}"

    def id(self, id: ir.Id) -> Code:
        match id.kind:
            case "subgroup_size":
                return Code(self.warp_size())
            case "subgroup_id":
                return Code(f"{self.block.thread()} / {self.warp_size()}", Precedence.PRODUCT)
            case "lane_id":
                return Code(self.lane(), Precedence.PRODUCT)
        x = "xyz"[self.dimension(id)]
        if id.kind in _BUILT_IN:
            return Code(f"{_BUILT_IN[id.kind]}.{x}")
        groups = Code(f"blockIdx.{x}" if id.kind == "global_id" else f"gridDim.{x}")
        if id.type is Scalar.INT64:
            groups = self.cast(groups, id.type)  # the vendor's 32 bits would wrap
        # A known size is written out: on AMD, `blockDim` is a load from memory.
        size = self.block.shape[id.axis] if self.block.shape else f"blockDim.{x}"
        items = groups if size == 1 else self.join("mul", groups, Code(str(size)))
        return self.join("add", items, Code(f"threadIdx.{x}")) if id.kind == "global_id" else items


class FastCudaPrinter(CudaPrinter):
    def function(self, op: ir.Op) -> Code:
        if op.name != "pow" or op.type is not Scalar.FLOAT32 or _is_plain_power(op):
            return super().function(op)
        name = self.require("signed_pow", "signed_pow")
        return Code(f"{name}({', '.join(map(self.text, op.operands))})")


class CudaWriter(GpuWriter):
    title = "CUDA"
    language = CUDA
    printer_class = CudaPrinter
    flags = staticmethod(cuda_flags)
    printer: CudaPrinter
    group_word, item_word = "blocks", "threads"
    static_shared_limit: ClassVar[float] = 48 * 1024  # more is dynamic, and the device's to limit
    deepest_block = 64
    widest_warp = 32
    longest_shuffle = 31  # the instruction reads five bits of its operand
    miscompiles_half_bytes = True
    coarsens = True
    runs_on_nvidia = True
    atomics_flush = True  # a subnormal `float32` in global memory, to zero
    atomics: ClassVar[Mapping[str, str]] = {
        **_NATIVE_ATOMICS,
        # The sign of a 64-bit integer matters only to these two, and only they take one.
        **{
            f"{kind}.int64": form.replace("{address}", "(unsigned long long*){address}")
            for kind, form in _NATIVE_ATOMICS.items()
            if kind not in ("min", "max")
        },
        **{f"{kind}.float{bits}": "" for kind in ("min", "max", "cas") for bits in (32, 64)},
        "exchange.float64": "",
        "load": "*(const volatile {type}*){address}",
        "store": "*(volatile {type}*){address} = {0}",
    }

    def __init__(self, kernel: ir.Kernel, adaptations: Adaptations) -> None:
        self.thread_block = Block(kernel.group_size or (), self.widest_warp)
        hides_halves = self.miscompiles_half_bytes and may_store_bytes_of_halves(kernel)
        if hides_halves:  # `+=` would leave no result to hide
            self.language = replace(self.language, half_operators=frozenset())
        super().__init__(kernel, adaptations)
        self.printer.block, self.printer.hides_halves = self.thread_block, hides_halves
        self.dynamic, size = _dynamic_offsets(self.function, self.static_shared_limit)
        # These follow, with the most aligned elements first, so that they need no padding.
        self.lengths = sorted(self.launch_sized, key=lambda n: -_alignment(self.launch_sized[n]))
        if self.dynamic:
            size += -size % GRANULE if self.lengths else 0
            self.plan = replace(self.plan, shared_bytes=size, dynamic_shared_bytes=size)
        if self.dynamic or self.lengths:
            self.shared_memory = self.names.fresh("shared_memory", file_scope=True)
        if self.lengths:
            last = self.names[self.lengths[-1]]
            parameters = sorted(self.plan.parameters, key=lambda each: each.name == last)
            self.plan = replace(self.plan, parameters=tuple(parameters))

    def prepare(self, kernel: ir.Kernel) -> ir.Kernel:
        return read_ids_in_helpers(super().prepare(regroup_offsets(kernel)))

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
        text = signature(
            head, [each for each in self.parameters() if [each[0]] != self.lengths[-1:]]
        )
        body = self.body(self.without_launch_sized())
        if self.dynamic or self.lengths:
            lines = [self.macros("dynamic_shared", name=self.shared_memory), *self._carved()]
            body = "\n".join([*map(indent, lines), body])
        return self.definition(self.function, text, body)

    def _carved(self) -> Iterator[str]:
        """Each array that the launch sizes starts where the one before it ends."""
        used = self.plan.dynamic_shared_bytes
        start = f"&{self.shared_memory}[{used}]" if used else self.shared_memory
        for length in self.lengths:
            pointer, _, name = self.shared_pointer(length).rpartition(" ")
            yield f"{pointer} {name} = ({pointer}){start};"
            start = f"&{name}[{self.names[length]}]"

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
        sizes = [str(self.plan.dynamic_shared_bytes)] * bool(self.dynamic)
        sizes += map(self.bytes_in, self.lengths)
        if not sizes:
            return super().launch_note()
        note = (
            f"{super().launch_note()} Give each {' + '.join(sizes)} bytes of dynamic shared memory"
        )
        if self.lengths and swapping.reaches_shared(self.function):
            note += ", rounded up to whole words"
        raising = "raising cudaFuncAttributeMaxDynamicSharedMemorySize to that"
        if self.dynamic:
            return f"{note}, after {raising}."
        return f"{note}, after {raising} if it passes 48 KB." if self.runs_on_nvidia else f"{note}."

    def build_notes(self) -> Sequence[str]:
        flags = self.flags(self.plan)
        return [f"Compile with {' '.join(flags)}."] if flags else []

    def prologue(self) -> Sequence[str]:
        definitions = [self.macros(name) for name in sorted(self.printer.non_finite)]
        return [*self.includes(), *definitions]

    def includes(self) -> Sequence[str]:
        host = ["#ifndef __CUDACC_RTC__", "#include <stdio.h>", "#endif"]
        own = [f"#include <{_HEADERS[type]}>" for type in _HEADERS if type in self.printer.types]
        return [*own, *host] if self.has(ir.Print) else own

    def augmented(self, atomic: ir.Atomic) -> str:
        flushes = self.atomics_flush and swapping.space_of(atomic) is Space.GLOBAL
        if not (flushes and atomic.is_ordinary and atomic.type is Scalar.FLOAT32):
            return super().augmented(atomic)
        if atomic.kind == "sub":
            negated = _negated(atomic.operands[0], atomic.type)
            atomic = replace(atomic, kind="add", operands=(negated,))
        return f"{swapping.call(self, atomic, self.macros('unless_tiny'))};"

    def atomic(self, atomic: ir.Atomic) -> str:
        type = atomic.type
        if atomic.kind == "sub" and (type.is_float or type.bits == 64):
            atomic = replace(atomic, kind="add", operands=(_negated(atomic.operands[0], type),))
        return super().atomic(atomic)

    def half_atomic(self, atomic: ir.Atomic) -> str:
        return self.atomic(atomic) if self.runs_on_nvidia else super().half_atomic(atomic)

    def atomic_space(self, space: Space) -> str:
        return "shared" if space is Space.SHARED else ""

    # Warps

    def subgroup_barrier(self) -> str:
        return f"__syncwarp({'' if self.thread_block.is_whole else self.warp_mask()});"

    def warp_call(self, name: str) -> str:
        """The start of a call that the whole warp makes, up to its first operand."""
        return f"{name}_sync({self.warp_mask()}, "

    def warp_mask(self) -> str:
        block = self.thread_block
        last = hex((1 << block.fewest_lanes) - 1)
        if block.is_whole or block.threads < 32:
            return last
        details = {"thread": block.thread(), "threads": block.threads, "lanes": block.fewest_lanes}
        return f"{self.printer.require('warp_mask', 'warp_mask', partial=last, **details)}()"

    def warp_lanes(self) -> str:
        """How many lanes this thread's warp has."""
        block = self.thread_block
        if block.threads <= 32:
            return str(block.threads)
        width = self.printer.warp_size()
        if block.is_whole:
            return width
        details = {"thread": block.thread(), "threads": block.threads, "width": width}
        return f"{self.printer.require('warp_lanes', 'warp_lanes', **details)}()"

    def exchange(self, exchange: ir.Exchange) -> str:
        if exchange.kind == "ballot":
            return f"{self.warp_call('__ballot')}{self.printer.text(exchange.operands[0])})"
        return self.shuffle(exchange, self.printer.exact(exchange.operands[0]).text)

    def shuffle(self, shuffle: ir.Exchange, value: str) -> str:
        operands = f"{value}, {self.printer.text(shuffle.operands[1])}"
        if self._is_plain(shuffle):
            return f"{self.warp_call(shuffle.kind.replace('shuffle', '__shfl'))}{operands})"
        operand, source = _SOURCES[shuffle.kind]
        name = self.printer.require(
            "shuffle",
            f"warp_{shuffle.kind}",
            operand=operand,
            lane=self.printer.lane(),
            source=source,
            call=self.warp_call("__shfl"),
            lanes=self.warp_lanes(),
        )
        return f"{name}({operands})"

    def _is_plain(self, shuffle: ir.Exchange) -> bool:
        """Whether the vendor's own shuffle means the same. It wraps an operand that is out of
        range, and reads a lane that a partial warp lacks."""
        if shuffle.kind == "shuffle":
            return self._integers.is_between(shuffle, 1, 0, self.thread_block.fewest_lanes - 1)
        exists = self.thread_block.is_whole or shuffle.kind == "shuffle_up"
        return exists and self._integers.is_between(shuffle, 1, 0, self.longest_shuffle)

    @functools.cached_property
    def _integers(self) -> Integers:
        """The kernel has gained parameters, so nothing is assumed of any."""
        unbound = replace(self.kernel, bindings=())
        return Integers(unbound, (32, self.widest_warp), is_final=True)

    def has_primitive(self, collective: ir.Collective, type: Scalar) -> bool:
        return (
            (collective.scope, collective.kind) == ("subgroup", "reduce")
            and collective.operator in _COMBINED
            and type in (Scalar.INT32, Scalar.UINT32)
            and self.thread_block.is_whole
        )

    def primitive(self, collective: ir.Collective, type: Scalar, value: str) -> str:
        operator = str(collective.operator)
        if operator in ("and", "or", "xor"):  # which take nothing else
            type = Scalar.UINT32
        name = self.printer.require(
            "warp_reduce",
            f"warp_{operator}_{type}",
            type=self.printer.type(type),
            primitive=f"__reduce_{operator}_sync",
            combined=_COMBINED[operator],
        )
        return f"{name}({value})"


class FastCudaWriter(CudaWriter):
    language = FAST_CUDA
    printer_class = FastCudaPrinter


def _is_plain_power(power: ir.Op) -> bool:
    """Whether a constant operand makes it exp2(exponent * log2(base)) whatever the other is."""
    base, exponent = map(known_value, power.operands)
    if base is not None and 0 < base < math.inf and base != 1:
        return True
    return exponent is not None and 0 < exponent % 1 < 1


def _negated(value: ir.Expr, type: Scalar) -> ir.Expr:
    if type is Scalar.INT64 and known_value(value) in (None, type.bounds[0]):
        value, type = ir.Cast(value, Scalar.UINT64), Scalar.UINT64  # the lowest has no opposite
    return ir.Op("neg", (value,), type)


def _alignment(array: ir.Var) -> int:
    assert isinstance(array.type, Buffer)
    return array.type.element.alignment


def _dynamic_offsets(function: ir.Function, static_limit: float) -> tuple[dict[ir.Var, int], int]:
    """Where each shared array starts in dynamic memory, and where the last ends, in bytes. There
    are none if all can be static."""
    unit = 16 if wide.reaches_shared(function) else 1
    arrays = [
        (s.var, size + -size % unit, s.var.type.element.alignment)
        for s in function.body
        if isinstance(s, ir.Allocate) and isinstance(s.var.type, Buffer)
        if (size := constant_shared_bytes(s))
    ]
    # With the most aligned elements first, every array is aligned with no padding.
    arrays.sort(key=lambda array: -array[2])
    # The compiler keeps its own order, and may pad.
    if sum(size + -size % arrays[0][2] for _, size, _ in arrays) <= static_limit:
        return {}, 0
    *starts, end = itertools.accumulate((size for _, size, _ in arrays), initial=0)
    return {var: start for (var, _, _), start in zip(arrays, starts, strict=True)}, end


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return (FastCudaWriter if kernel.fast_math else CudaWriter)(kernel, adaptations).emit()
