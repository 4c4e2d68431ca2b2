"""What the five GPU targets share: the order of the work, ids, atomics and limits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from polykern.targets import comments
from polykern.targets.c.dialect import SHORT_TYPES, Dialect
from polykern.targets.c.expressions import Printer
from polykern.targets.c.statements import Parameter, Writer
from polykern.targets.c.swapping import pad_shared
from polykern.targets.c.vendor_collectives import use_primitives
from polykern.targets.emitted import Adaptations, Emitted, grid_axes
from polykern.targets.gpu.adapting import Added, adapt
from polykern.targets.gpu.aliasing import restricted
from polykern.targets.gpu.coarsening import coarsen, is_short
from polykern.targets.gpu.grid import guard
from polykern.targets.gpu.idioms import FromEnd, Stepped, Zeroed, with_idioms
from polykern.targets.gpu.in_place import write_in_place
from polykern.targets.gpu.launches import COARSE_ITEMS, USUAL_GROUP
from polykern.targets.gpu.unrolling import keep_rolled
from polykern.targets.gpu.values import as_whole_values, say_once
from polykern.targets.names import Named, Names
from polykern.targets.plan import Role, build_plan, constant_shared_bytes
from polykern.targets.rendering import finish
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import tidy
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.passes.rebindings import merge_rebindings
from polykern.transpiler.passes.shared_buffers import by_length, launch_length


class GpuPrinter(Printer):
    def __init__(self, dialect: Dialect, names: Names, rank: int) -> None:
        super().__init__(dialect, names)
        self.dimensions = len(grid_axes(rank))

    def dimension(self, id: ir.Id) -> int:
        """0, 1 or 2 for the grid's x, y or z."""
        return self.dimensions - 1 - id.axis


class GpuWriter(Writer, ABC):
    """Writes the file of one kernel: `Target(kernel, adaptations).emit()`."""

    title: str
    language: Dialect
    printer_class: ClassVar[type[GpuPrinter]]
    group_word: ClassVar[str]  # what the vendor calls groups
    item_word: ClassVar[str]  # and work-items
    shared_limit: ClassVar[int | None] = None  # bytes, where no device has more
    coarsens: ClassVar[bool] = False  # whether that has been found faster on its GPUs
    runs_on_nvidia: ClassVar[bool] = False

    # An atomic is spelled by `atomics["min.float32.shared"]`, `["min.float32"]` or `["min"]`,
    # with `{address}`, `{element}`, `{type}`, `{space}`, and the operands `{0}` and `{1}`.
    # With none, or an empty one, the macro `atomic` writes a function for it.
    atomics: ClassVar[Mapping[str, str]]

    def __init__(self, kernel: ir.Kernel, adaptations: Adaptations) -> None:
        prepared = self.prepare(pad_shared(keep_rolled(kernel) if self.runs_on_nvidia else kernel))
        guarded, self.global_sizes = guard(merge_rebindings(as_whole_values(prepared)))
        has_coarse = self.coarsens and is_short(guarded)
        if adaptations.coarse:
            guarded, self.global_sizes = coarsen(guarded, self.global_sizes)
        self.restricted = restricted(guarded)
        self.kernel, added = self.adapt(write_in_place(say_once(guarded)), adaptations)
        self.function = self.kernel.function
        self.launch_sized = by_length(self.function)  # shared arrays
        self.check(kernel)
        names = Names(
            self.function, self.language.reserved, self.is_external, self.language.references
        )
        super().__init__(self.printer_class(self.language, names, kernel.rank))
        self.printer.vectors.may_fuse = kernel.fma
        added |= {var: Role("global_size", axis) for axis, var in enumerate(self.global_sizes)}
        self.plan = replace(
            build_plan(self.kernel, self.names, added),
            split=adaptations.split,
            has_coarse=has_coarse,
            coarse=adaptations.coarse,
        )

    def prepare(self, kernel: ir.Kernel) -> ir.Kernel:
        """The target's own rewrites, which come before anything is named."""
        return use_primitives(kernel, self.has_primitive)

    def block(self, block: ir.Block) -> str:
        return super().block(with_idioms(block))

    def bare(self, statement: ir.Stmt) -> str:
        if isinstance(statement, Zeroed):
            zeros = "{}" if self.dialect.references else "{0}"
            return f"{self.allocate(statement).removesuffix(';')} = {zeros};"
        if isinstance(statement, FromEnd):
            condition = self.printer.text(statement.condition)
            return self.macros("jump", condition=condition, jump=self.bare(statement.then[0]))
        if not isinstance(statement, Stepped):
            return super().bare(statement)
        return self.macros(
            "for_loop",
            start=self.bare(statement.start).removesuffix(";"),
            condition=self.printer.text(statement.condition),
            advance=self.bare(statement.advance).removesuffix(";"),
            body=self.block(statement.body),
        )

    def statement(self, statement: ir.Stmt) -> str:
        text = super().statement(statement)
        match statement:
            case ir.For(hint=ir.Unroll(count)) | ir.While(hint=ir.Unroll(count)):
                return f"#pragma unroll{' 1' * (count == 1)}\n{text}"
        return text

    def is_external(self, thing: Named) -> bool:
        """Whether a linker sees this helper or constant."""
        return False

    def adapt(self, kernel: ir.Kernel, adaptations: Adaptations) -> tuple[ir.Kernel, Added]:
        return adapt(kernel, adaptations)

    def has_primitive(self, collective: ir.Collective, type: Scalar) -> bool:
        """Whether `primitive` spells this collective, which has an operator."""
        return False

    def emit(self) -> Emitted:
        helpers = self.helpers(self.function)
        entry = self.entry()
        notes = [self.launch_note(), *self.shared_notes(), *self.adaptation_notes()]
        notes += self.build_notes()
        if pairs := self.names.transliterated():
            notes.append(f"In ASCII, {', '.join(f'{old} is {new}' for old, new in pairs)}.")
        header = comments.header(self.kernel, *notes)
        return finish(self.file(header, self.prologue(), helpers, entry), self.plan)

    @abstractmethod
    def entry(self) -> str:
        """The kernel's definition."""

    @abstractmethod
    def build_notes(self) -> Sequence[str]:
        """What the header says of the compiler's flags."""

    @abstractmethod
    def prologue(self) -> Sequence[str]:
        """Includes and pragmas, once all the code has been printed."""

    def check(self, kernel: ir.Kernel) -> None:
        """Raises `UnsupportedError` for what the target lacks."""
        total = 0
        for statement in kernel.function.body:
            total += constant_shared_bytes(statement)
            if self.shared_limit and total > self.shared_limit:
                raise UnsupportedError(
                    f"{self.title} has {self.shared_limit:,} bytes of shared memory for a group, "
                    f"and this makes {total:,}",
                    statement.span,
                    hint="use smaller shared arrays, or reuse one",
                )

    def parameters(self) -> list[Parameter]:
        return [(var, self.parameter(var)) for var in self.function.parameters]

    def parameter(self, var: ir.Var) -> str:
        return self.declarator(var, restrict=var in self.restricted)

    def statements(self) -> Iterator[ir.Stmt]:
        """Those of the kernel and of its helpers."""
        for function in traversal.functions(self.function):
            yield from traversal.statements(function.body)

    def has(self, kind: type[ir.Statement]) -> bool:
        return any(isinstance(statement, kind) for statement in self.statements())

    def uses(self, type: Scalar, *operations: str) -> bool:
        return any(
            isinstance(node, ir.Op) and node.type is type and node.name in operations
            for statement in self.statements()
            for node in traversal.expressions(statement)
        )

    def launch_note(self) -> str:
        group, item = self.group_word, self.item_word
        if self.kernel.group_size:
            sizes = self.plan.group()
            return f"Launch with {group} of {self.shape([str(n) for n in sizes])} {item}."
        sizes_of = [[self.global_sizes[k] for k in axes] for axes in grid_axes(self.kernel.rank)]
        products = [" * ".join(self.names[var] for var in sizes) for sizes in sizes_of]
        shape = self.shape([f"({text})" if " " in text else text for text in products])
        if self.plan.coarse:
            each = f"{USUAL_GROUP} {item} for each {USUAL_GROUP * COARSE_ITEMS}"
            return f"It runs {shape} work-items: launch {each} along x."
        return f"Launch at least {shape} {item}, in whole {group} of any size."

    def shared_notes(self) -> Sequence[str]:
        """How a launch sizes the shared arrays that it must."""
        return []

    def bytes_in(self, length: ir.Var) -> str:
        """Of the shared array that has this length."""
        buffer = self.launch_sized[length].type
        assert isinstance(buffer, Buffer)
        size = buffer.element.itemsize
        return self.names[length] if size == 1 else f"{size} * {self.names[length]}"

    def shared_pointer(self, length: ir.Var) -> str:
        """Declares the shared array that has this length, as a pointer."""
        array = self.launch_sized[length]
        assert isinstance(array.type, Buffer)
        return f"{self.printer.type(Pointer(array.type.element, Space.SHARED))} {self.names[array]}"

    def without_launch_sized(self) -> ir.Function:
        """The kernel's function, for a target whose parameters bring those arrays."""
        body = tidy(s for s in self.function.body if not launch_length(s))
        return replace(self.function, body=body) if self.launch_sized else self.function

    def adaptation_notes(self) -> Sequence[str]:
        def named(part: str) -> str:
            return ", ".join(p.name for p in self.plan.parameters if p.part == part)

        notes = []
        if named("offset"):
            notes.append("Pass each array as the start of its buffer and an offset in elements.")
        if offsets := named("byte_offset"):
            notes.append("A buffer that holds several arrays is bound once, at its start.")
            notes.append(f"Pass where they start, in bytes, in {offsets}.")
        if first := named("first_item") or named("first_group"):
            unit = self.group_word if self.kernel.cooperative else self.item_word
            notes.append(f"It may run in pieces: pass the {unit} before each piece in {first}.")
        if whole := named("num_groups"):
            notes.append(f"Pass the {self.group_word} of the whole launch in {whole}.")
        return notes

    def shape(self, sizes: Sequence[str]) -> str:
        """Sizes for x, y and z, in the order that the vendor's launch takes them."""
        return " x ".join(sizes)

    def atomic(self, atomic: ir.Atomic) -> str:
        printer, kind, array = self.printer, atomic.kind, atomic.element.array.type
        assert isinstance(array, Pointer | Buffer)
        type, space = atomic.type, array.space
        element = printer.text(atomic.place)
        address = f"&{element}"
        operands = [printer.code(operand).text for operand in atomic.operands]
        details = {"type": printer.type(type), "space": self.atomic_space(space)}
        keys = (f"{kind}.{type}.{space.value}", f"{kind}.{type}", kind)
        if form := next((self.atomics[key] for key in keys if key in self.atomics), None):
            return form.format(*operands, address=address, element=element, **details)
        words = ["atomic", kind, SHORT_TYPES[type]]
        if details["space"] and space is Space.SHARED:
            words.append("shared")
        name = printer.require("atomic", "_".join(words), kind=kind, scalar=type, **details)
        return f"{name}({', '.join([address, *operands])})"

    def atomic_space(self, space: Space) -> str:
        return self.dialect.spaces.get(space, "")
