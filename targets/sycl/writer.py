"""SYCL 2020: a host function that submits one `nd_range` kernel to a queue."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets.c import swapping
from polykern.targets.c.dialect import (
    C_TYPES,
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
from polykern.targets.c.statements import Parameter, signature
from polykern.targets.emitted import Adaptations, Emitted
from polykern.targets.gpu.aliasing import reassigned, synchronising
from polykern.targets.gpu.khronos import SOURCES, KhronosWriter
from polykern.targets.gpu.writer import GpuPrinter
from polykern.targets.names import Names
from polykern.targets.sycl.flags import SYCL_ROUNDING, sycl_flags
from polykern.targets.wrapping import INDENT, indent
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import BIT_COUNTS
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space, Type
from polykern.transpiler.passes.shared_buffers import launch_length

MAX_ACCESSOR_RANK = 3

# A `sycl::vec` holds a plain array, which the compiler moves one element at a time.
_VECTORS = vector_types({t: name for t, name in SHORT_TYPES.items() if t is not Scalar.BOOL})

SYCL = Dialect(
    templates=("c.jinja", "sycl.jinja"),
    types=C_TYPES | {Scalar.FLOAT16: "sycl::half"},
    helper="static",
    references=True,
    structured_bindings=True,
    static_assert="static_assert",
    half_operators=frozenset({Scalar.FLOAT16}),
    vectors=Vectors(_VECTORS, "[{k}]", aligned="(std::uintptr_t){pointer} % {bytes} == 0"),
    native_vectors=NativeVectors(
        short_vectors(Scalar.FLOAT64, prefix="sycl::"),
        "[{k}]",
        subscripts=True,
        operators=True,
        functions=VECTOR_FUNCTIONS,
    ),
    printf="sycl::ext::oneapi::experimental::printf",
    function="sycl::{name}",
    forms={
        "infinity": Form("std::numeric_limits<{type}>::infinity()"),
        "nan": Form("std::numeric_limits<{type}>::quiet_NaN()"),
        "bitcast": Form("sycl::bit_cast<{type}>({0})"),
        # `abs` too is unsigned in some implementations.
        **{
            name: Form(f"({{type}})sycl::{name}({{0}})", Precedence.UNARY)
            for name in ("abs", *BIT_COUNTS)
        },
    },
)

_QUERIES = {
    "global_id": "get_global_id",
    "global_size": "get_global_range",
    "local_id": "get_local_id",
    "group_id": "get_group",
    "num_groups": "get_group_range",
}
_SUBGROUP_QUERIES = {
    "subgroup_size": "get_max_local_range()[0]",
    "subgroup_id": "get_group_linear_id()",
    "lane_id": "get_local_linear_id()",
}
_OPERATORS = {"add": "plus", "min": "minimum", "max": "maximum"}


class SyclPrinter(GpuPrinter):
    def __init__(self, dialect: Dialect, names: Names, rank: int) -> None:
        super().__init__(dialect, names, rank)
        self.item = names.fresh("item")
        self.uses_item = False
        self.subgroup_name: str | None = None  # once the function being written has used it
        self._subgroup = names.fresh("subgroup")

    def subgroup(self) -> str:
        self.subgroup_name = self._subgroup
        return self._subgroup

    def id(self, id: ir.Id) -> Code:
        self.uses_item = True
        if id.kind in _SUBGROUP_QUERIES:
            return Code(f"{self.subgroup()}.{_SUBGROUP_QUERIES[id.kind]}")
        return Code(f"{self.item}.{_QUERIES[id.kind]}({id.axis})")  # SYCL's order is NumPy's

    def element(self, element: ir.Element) -> Code:
        buffer = element.array.type
        if not (_is_shared(buffer) and len(element.indices) > MAX_ACCESSOR_RANK):
            return super().element(element)
        assert isinstance(buffer, Buffer)
        offset = self.code(element.indices[0])
        for index, length in zip(element.indices[1:], buffer.shape[1:], strict=True):
            offset = self.join("add", self.join("mul", offset, Code(str(length))), self.code(index))
        return Code(f"{self.code(element.array).text}[{offset.text}]")

    def address(self, element: ir.Element) -> Code:
        if _is_shared(element.array.type):  # an accessor is no pointer
            return Code(f"&{self.element(element).text}", Precedence.UNARY)
        return super().address(element)


class SyclWriter(KhronosWriter):
    title = "SYCL"
    language = SYCL
    printer_class = SyclPrinter
    printer: SyclPrinter
    group_word, item_word = "work-groups", "work-items"
    address_type = "std::uintptr_t"
    atomics: ClassVar[Mapping[str, str]] = {
        **{
            kind: f"{{space}}<{{type}}>({{element}}).fetch_{kind}({{0}})"
            for kind in ("add", "sub", "min", "max", "and", "or", "xor")
        },
        "exchange": "{space}<{type}>({element}).exchange({0})",
        "store": "{space}<{type}>({element}).store({0})",
        **{f"{kind}.float{bits}": "" for kind in ("min", "max") for bits in (32, 64)},
    }

    def __init__(self, kernel: ir.Kernel, adaptations: Adaptations) -> None:
        super().__init__(kernel, adaptations)
        self.handler = self.names.fresh_in_root("handler")
        self.item_type = f"sycl::nd_item<{self.printer.dimensions}>"
        self.synchronising = synchronising(self.function)  # these need the item, for its group

    def entry(self) -> str:
        function, names, printer = self.function, self.names, self.printer
        queue, extent = names.fresh_in_root("queue"), names.fresh_in_root("range")
        parameters: list[Parameter] = [
            (None, f"sycl::queue& {queue}"),
            (None, f"sycl::nd_range<{printer.dimensions}> {extent}"),
        ]
        copies, changed = [], reassigned(function)
        for var in function.parameters:
            outer = var
            if var in changed:  # what a kernel captures is const
                outer = ir.Var(f"{var.name}_initial", var.type)
                copies.append(f"{INDENT}{self.declarator(var)} = {names[outer]};")
            parameters.append((outer, self.declarator(outer)))
        shared, rest = _split_off_shared(function.body)
        body = "\n".join([*copies, self.body(replace(function, body=rest))])
        named = printer.uses_item or function in self.synchronising
        item = f"{self.item_type} {printer.item}" if named else self.item_type
        launch = self.macros(
            "parallel_for",
            on=self.handler if shared else queue,
            range=extent,
            item=item,
            attributes=self._attributes(),
            body=body,
        )
        if shared:
            launch = self.macros(
                "submit",
                queue=queue,
                handler=self.handler,
                body=f"{self.block(shared)}\n{indent(launch)}",
            )
        text = signature(f"sycl::event {self.plan.entry}", parameters)
        return self.definition(function, text, indent(f"return {launch}"))

    def helper_body(self, function: ir.Function) -> str:
        text = super().helper_body(function)
        if isinstance(function.meaning, ir.WideAccess):
            for (type, length), name in _VECTORS.items():
                if re.search(rf"[ (]{name}\b", text):
                    element = self.printer.type(type)
                    self.printer.support[name] = self.macros(
                        "vector", name=name, element=element, length=length
                    )
        return text

    def helper_parameters(self, function: ir.Function) -> list[Parameter]:
        parameters = super().helper_parameters(function)
        if function in self.synchronising:
            parameters.insert(0, (None, f"{self.item_type} {self.printer.item}"))
        return parameters

    def arguments(self, invoke: ir.Invoke) -> list[str]:
        item = [self.printer.item] if invoke.function in self.synchronising else []
        return item + super().arguments(invoke)

    def barrier(self) -> str:
        return self.macros("barrier", item=self.printer.item)

    def body(self, function: ir.Function) -> str:
        printer = self.printer
        printer.subgroup_name = None
        text = super().body(function)
        if name := printer.subgroup_name:
            return f"{indent(self.macros('subgroup', name=name, item=printer.item))}\n{text}"
        return text

    def subgroup_barrier(self) -> str:
        return self.macros("subgroup_barrier", subgroup=self.printer.subgroup())

    def exchange(self, exchange: ir.Exchange) -> str:
        printer, (value, *others) = self.printer, exchange.operands
        if exchange.kind == "ballot":
            name = printer.require("ballot", "ballot")
        else:
            parameter, source = SOURCES[exchange.kind]
            hint = "shuffle_from" if exchange.kind == "shuffle" else exchange.kind
            name = printer.require("shuffle", hint, parameter=parameter, source=source)
        arguments = [printer.subgroup(), printer.exact(value).text, *map(printer.text, others)]
        return f"{name}({', '.join(arguments)})"

    def primitive(self, collective: ir.Collective, type: Scalar, value: str) -> str:
        assert collective.operator
        printer = self.printer
        group = f"{printer.item}.get_group()" if collective.scope == "group" else printer.subgroup()
        kind = "reduce" if collective.kind == "reduce" else "inclusive_scan"
        operator = f"sycl::{_OPERATORS[collective.operator]}<>()"
        return f"sycl::{kind}_over_group({group}, {value}, {operator})"

    def printf(self, format: str, arguments: list[str]) -> str:
        """Its formats are OpenCL's, where `l` is 64 bits and there is no `ll`."""
        return super().printf(re.sub(r"(%%)|(%[-+ \d]*l)l", r"\1\2", format), arguments)

    def _attributes(self) -> str:
        attributes = []
        if self.kernel.group_size:
            group = self.plan.group()[::-1]
            attributes.append(f"sycl::reqd_work_group_size({', '.join(map(str, group))})")
        if self.required_width:
            attributes.append(f"sycl::reqd_sub_group_size({self.required_width})")
        arrays = {var for var in self.function.parameters if isinstance(var.type, Pointer)}
        # The attribute covers accessors too, which barriers must be seen to change.
        has_accessors = self.plan.shared_bytes or self.launch_sized
        if len(arrays) > 1 and arrays == self.restricted and not has_accessors:
            attributes.append("intel::kernel_args_restrict")
        return ", ".join(attributes)

    def allocate(self, allocate: ir.Allocate) -> str:
        buffer = allocate.var.type
        if not _is_shared(buffer):
            return super().allocate(allocate)
        assert isinstance(buffer, Buffer)
        extents = self.extents(allocate)
        if length := launch_length(allocate):
            padding = " + 3" * swapping.reaches_shared(self.function)  # to the end of a word
            extents = [self.names[length] + padding]
        elif len(extents) > MAX_ACCESSOR_RANK:
            extents = [" * ".join(f"({text})" if " " in text else text for text in extents)]
        return self.macros(
            "accessor",
            type=self.printer.type(buffer.element),
            name=self.names[allocate.var],
            extents=extents,
            handler=self.handler,
        )

    def atomic_space(self, space: Space) -> str:
        word = "global" if space is Space.GLOBAL else "local"
        return self.printer.require("atomic_alias", f"{word}_atomic", space=word)

    def shape(self, sizes: Sequence[str]) -> str:
        return super().shape(sizes[::-1])

    def build_notes(self) -> Sequence[str]:
        fast = self.kernel.fast_math
        needless = () if self.uses(Scalar.FLOAT32, "div", "sqrt") else SYCL_ROUNDING
        flags = ["-fsycl", *(flag for flag in sycl_flags(fast) if flag not in needless)]
        if self.kernel.index_type is Scalar.INT64:
            flags.append("-fno-sycl-id-queries-fit-in-int")
        return [f"{'For a GPU, compile' if fast else 'Compile'} with icpx {' '.join(flags)}."]

    def prologue(self) -> Sequence[str]:
        unfused = [] if self.kernel.fma else ["#pragma clang fp contract(off)"]
        return ["#include <sycl/sycl.hpp>", *unfused]


def _is_shared(type: Type) -> bool:
    return isinstance(type, Buffer) and type.space is Space.SHARED


def _split_off_shared(body: ir.Block) -> tuple[ir.Block, ir.Block]:
    """The shared arrays, each with the comments just above it, and the other statements."""
    shared: list[ir.Stmt] = []
    rest: list[ir.Stmt] = []
    for statement in body:
        if isinstance(statement, ir.Allocate) and _is_shared(statement.var.type):
            position = len(shared)
            while rest and isinstance(rest[-1], ir.Comment):
                shared.insert(position, rest.pop())
            shared.append(statement)
        else:
            rest.append(statement)
    return tuple(shared), tuple(rest)


def emit(kernel: ir.Kernel, adaptations: Adaptations) -> Emitted:
    return SyclWriter(kernel, adaptations).emit()
