"""A kernel on `sim`, and one launch of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polykern.runtime.devices.contract import Address, Dimensions
from polykern.runtime.devices.sim.counters import Counter
from polykern.runtime.devices.sim.happens_before import Ordering
from polykern.runtime.devices.sim.interpreter import Interpreter
from polykern.runtime.devices.sim.items import Items
from polykern.runtime.devices.sim.memory import Array, Memory, Storage
from polykern.runtime.memory.windows import Window
from polykern.runtime.progress import Progress
from polykern.runtime.tools import profiling
from polykern.transpiler import limits
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.passes.shared_buffers import by_length
from polykern.transpiler.pipeline import room_to_recurse

BATCH_ITEMS = 1 << 14
BATCH_BYTES = 16 << 20  # of shared and private arrays; checking them takes up to 20 times that
CONTENDERS = 256  # in a batch with a CAS: a loop around one may take a round for each of them


class Program:
    max_group_size = limits.GROUP_ITEMS

    def __init__(self, kernel: ir.Kernel, width: int) -> None:
        self._kernel = kernel
        self._width = width

    def launch(
        self, arguments: Sequence[Any], groups: Dimensions, group_size: Dimensions, stream: None
    ) -> None:
        count = len(self._kernel.bindings)
        kernel = _with_shared_sized(self._kernel, arguments[:count], iter(arguments[count:]))
        items = Items(tuple(map(int, arguments[-kernel.rank :])), kernel.group_size, self._width)
        ordering = Ordering(items)
        report = profiling.active.get()
        counter = Counter(report, items) if report else None
        memory = Memory(ordering, counter)
        values = self._bind(arguments[:count], memory)
        with (
            np.errstate(all="ignore"),
            room_to_recurse(pause_collector=False),
            Progress(f"checking {kernel.function.name}()", items.end) as progress,
        ):
            for numbers in items.batches(min(BATCH_ITEMS, _most_items(kernel))):
                ordering.begin(numbers)
                if counter:
                    counter.begin(numbers)
                progress.reach(int(numbers[0]))
                interpreter = Interpreter(ordering, memory, progress.tick)
                try:
                    interpreter.run(kernel.function, values)
                finally:
                    printed = sorted(interpreter.printed, key=lambda entry: entry[0])
                    print("".join(text for _, text in printed), end="", flush=bool(printed))
                memory.drop_local()

    def _bind(self, arguments: Sequence[Any], memory: Memory) -> list[np.generic]:
        """The value of each parameter, once `memory` has the arrays."""
        kernel = self._kernel
        given = dict(zip(kernel.bindings, arguments, strict=True))
        values = list(arguments)
        sharing: dict[Storage, list[Array]] = {}
        written = set()
        for position, (var, binding) in enumerate(
            zip(kernel.function.parameters, kernel.bindings, strict=True)
        ):
            if isinstance(var.type, Pointer):
                array = _array(binding, var.type, given)
                values[position] = np.int64(memory.add(array))
                sharing.setdefault(array.storage, []).append(array)
                if var.type.writable:
                    written.add(array.storage)
        for storage in written:
            memory.watch(sharing[storage])
        return values


def _most_items(kernel: ir.Kernel) -> int:
    statements = [
        statement
        for function in traversal.functions(kernel.function)
        for statement in traversal.statements(function.body)
    ]
    buffers = [s.var.type for s in statements if isinstance(s, ir.Allocate)]
    most = int(BATCH_BYTES / _bytes_per_item(buffers, kernel))
    has_swaps = any(isinstance(s, ir.Atomic) and s.kind == "cas" for s in statements)
    return min(most, CONTENDERS) if has_swaps else most


def _with_shared_sized(
    kernel: ir.Kernel, values: Sequence[Any], lengths: Iterator[Any]
) -> ir.Kernel:
    """Each shared array that the launch sizes gets its own shape, which a fault's message needs."""
    if not kernel.shared_arrays:
        return kernel
    function, sized = kernel.function, {}
    for array, (length, var) in zip(kernel.shared_arrays, by_length(function).items(), strict=True):
        shape = tuple(n if isinstance(n, int) else int(next(lengths)) for n in array.shapes[0])
        size = int(values[function.parameters.index(length)])
        assert isinstance(var.type, Buffer)
        type = replace(var.type, shape=shape if 0 < size == math.prod(shape) else (max(size, 1),))
        sized[var] = replace(var, type=type)

    def from_start(node: ir.Expr) -> ir.Expr:
        if not (isinstance(node, ir.Var) and node in sized):
            return node
        type = sized[node].type
        assert isinstance(type, Buffer)
        first = ir.Element(sized[node], (ir.Literal(0, Scalar.INT32),) * len(type.shape))
        return ir.Address(first, Pointer(type.element, type.space))

    body = rename(traversal.rewrite_block(function.body, from_start), sized)
    return replace(kernel, function=replace(function, body=body))


def _array(pointer: ir.Binding, type: Pointer, given: dict[ir.Binding, Any]) -> Array:
    own = {b: value for b, value in given.items() if b.reference == pointer.reference}
    shape = tuple(int(value) for binding, value in own.items() if binding.part == "shape")
    strides = tuple(
        int(own.get(ir.Binding(pointer.reference, "stride", axis), packed))
        for axis, packed in enumerate(Window.packed(shape, 1).strides)
    )
    address: Address = own[pointer]
    name = str(pointer.reference)
    return Array(name, address.buffer, type.element, Space.GLOBAL, shape, strides, address.offset)


def _bytes_per_item(buffers: Sequence[object], kernel: ir.Kernel) -> float:
    sharing = {Space.PRIVATE: 1, Space.SHARED: math.prod(kernel.group_size or ())}
    return 1 + sum(
        math.prod(buffer.shape) * buffer.element.itemsize / sharing[buffer.space]
        for buffer in buffers
        if isinstance(buffer, Buffer)
    )
