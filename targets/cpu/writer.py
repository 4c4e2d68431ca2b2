"""Writes the file: the lowered kernel, and the entry point that runs a part of the range."""

from __future__ import annotations

import dataclasses

from polykern.targets import comments
from polykern.targets.c.statements import signature
from polykern.targets.cpu.cost import cost
from polykern.targets.cpu.heap import move_to_heap
from polykern.targets.cpu.locality.totals import Merge, Total, count_atomics
from polykern.targets.cpu.lower import lower
from polykern.targets.cpu.printer import DIALECT, CpuPrinter, CpuWriter
from polykern.targets.cpu.profile import SUBGROUP
from polykern.targets.cpu.vectorise.registers import Primitive
from polykern.targets.emitted import Emitted, merging_name
from polykern.targets.emulated_subgroups import emulate
from polykern.targets.names import Names
from polykern.targets.plan import build_plan, total_shared_bytes
from polykern.targets.rendering import finish
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.traversal import functions
from polykern.transpiler.ir.types import Scalar

_LOCALS = "arguments extent begin end owned at rest axis length row rows are_short scratch"


def emit(kernel: ir.Kernel, optimise: bool = True) -> Emitted:
    """Without `optimise`, the kernel is only split at its barriers: tests compare the two."""
    shared_bytes = total_shared_bytes(kernel)  # the user's alone count towards the limit
    if kernel.group_size and kernel.group_size[-1] % SUBGROUP:
        kernel = emulate(kernel, SUBGROUP)
    lowered = lower(kernel, optimise)
    body, offsets, heap_bytes = move_to_heap(lowered.function.body)
    used = traversal.mentions(body)
    own = [var for var in kernel.function.parameters if var in used]
    flags = [total.is_own for total in lowered.totals]
    part = (*lowered.positions, *lowered.extents, lowered.length, lowered.by_rows)
    launch = (*part, *flags, *offsets)
    parameters = (*own, *(var for var in launch if var in used))
    function = dataclasses.replace(lowered.function, parameters=parameters, body=body)

    names = Names(function, DIALECT.reserved, unnamed=(Primitive,))
    writer = CpuWriter(CpuPrinter(names, function))
    helpers = list(filter(None, writer.helpers(function)))
    # After a fence, an array may hold what another thread has written.
    restrict = kernel.disjoint and not function.effects & Effect.FENCE
    declarators = [(var, writer.declarator(var, restrict=restrict)) for var in parameters]
    head = signature(f"static void {names[function]}", declarators or [(None, "void")])
    helpers.append(writer.definition(function, head, writer.body(function)))

    local = {name: names.fresh(name) for name in _LOCALS.split()}
    # A copy gets a fresh name, and so does not hide the function from its entry point.
    held = {v: dataclasses.replace(v) if names[v] == names[function] else v for v in own}
    passed = {
        lowered.length: local["length"],
        **{var: names[held[var]] for var in own},
        **{var: f"{local['at']}[{axis}]" for axis, var in enumerate(lowered.positions)},
        **{var: f"{local['extent']}[{axis}]" for axis, var in enumerate(lowered.extents)},
        **{var: f"{local['owned']} & {1 << bit:#x}" for bit, var in enumerate(flags)},
        **{var: f"(void*)({local['scratch']} + {offset})" for var, offset in offsets.items()},
    }
    if lowered.block and kernel.rank > 1:
        passed[lowered.positions[-2]] += f" + {local['row']}"
    if channels := kernel.channels * (lowered.by_rows in used):
        passed[lowered.by_rows] = local["are_short"]
        passed[lowered.length] = "{are_short} ? {rows} : {length}".format_map(local)
    name = names.fresh(f"{names[function]}_entry", file_scope=True)
    entry = writer.macros(
        "entry",
        name=name,
        slots=[
            (slot, names[var], writer.declarator(var, const=True), writer.printer.type(var.type))
            for slot, var in enumerate(map(held.get, kernel.function.parameters))
            if var
        ],
        call=f"{names[function]}({', '.join(passed[var] for var in parameters)})",
        rank=kernel.rank,
        unit="groups" if kernel.cooperative else "work-items",
        block=lowered.block,
        channels=channels,
        heap_bytes=heap_bytes,
        has_totals=bool(flags),
        **local,
    )
    if any(total.merges for total in lowered.totals):
        entry += f"\n\n{_merging(writer, name, lowered.totals)}"
    needed = "-O3 -march=native -ffp-contract=off -fno-tree-vectorize -fwrapv -fno-strict-aliasing"
    header = comments.header(kernel, f"Compile with {needed}, and on x86 -mno-mmx.")
    prologue = writer.macros("prologue", native=any(f.is_native for f in functions(function)))
    text = writer.file(header, prologue.split("\n"), helpers, entry)
    plan = dataclasses.replace(build_plan(kernel, names), shared_bytes=shared_bytes)
    slot = kernel.function.parameters.index
    plan = dataclasses.replace(
        plan,
        entry=name,
        cost=cost(kernel.function),
        grain=lowered.grain,
        atomics=count_atomics(kernel.function),
        totals=tuple((slot(total.array), bool(total.merges)) for total in lowered.totals),
    )
    return dataclasses.replace(finish(text, plan), remarks=lowered.remarks)


def _merging(writer: CpuWriter, entry: str, totals: list[Total]) -> str:
    def spelled(merge: Merge) -> tuple[str, Merge]:
        printer, (family, type, *_) = writer.printer, merge
        bits = printer.type(Scalar(f"uint{8 * type.itemsize}"))
        merged, common = None, {"family": family, "bits": bits}
        if type.is_float or family == "extreme":
            types = {"type": printer.type(type), "is_float": type.is_float}
            merged = printer.require("merged", f"merged_{family}_{type}", **common, **types)
        return printer.require("merge", f"merge_{family}_{type}", merged=merged, **common), merge

    cases = [(k, [*map(spelled, each.merges)]) for k, each in enumerate(totals) if each.merges]
    return writer.macros("merging", name=merging_name(entry), cases=cases)
