"""Steps of a graph on `cpu`, as the nodes that the launcher loops over (`cpu/graphs.h`)."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polykern.runtime.devices import Device
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.memory import copies, file_maps, overlaps, pinned
from polykern.runtime.memory.copies import Clear, Copy
from polykern.runtime.memory.storage import HostArray, Memory, View, address_of, spanned
from polykern.transpiler.checks import Word

_NODE = struct.Struct("5P3q2Pq")


def fits(step: Launch | Copy | Clear, device: Device) -> bool:
    if isinstance(step, Launch):
        return not (step.copies or step.plan.prints)
    if isinstance(step, Clear):
        return True
    target, source = _host(step.target), _host(step.source)
    if pinned.access(target, written=True) or pinned.access(source, written=False):
        return False  # it must wait for a GPU's copies
    if target.dtype != source.dtype or file_maps.are_aliases(target, source):
        return False
    is_native = overlaps.is_native(target) and overlaps.is_native(source)
    return _is_packed(step) or (is_native and not overlaps.overlaps_itself(target))


def batch(steps: Sequence[Launch | Copy | Clear], device: Device) -> Callable[[object], None]:
    steps = [part for step in steps for part in _simplified(step, device)]
    words = np.zeros(Word.END, np.uint32)  # one set serves all, since a fault ends the replay
    held: list[object] = [steps]  # the nodes have addresses in these
    nodes = b"".join(_node(step, words, held) for step in steps)
    driver: Any = device._context.driver
    replay: Callable[[object], None] = driver.launcher.replayer(
        (nodes, functools.partial(_raise_fault, steps, words), held)
    )
    return replay


def _simplified(step: Launch | Copy | Clear, device: Device) -> list[Any]:
    """A strided copy becomes launches."""
    if not isinstance(step, Copy) or _is_packed(step):
        return [step]
    target, source = _host(step.target), _host(step.source)
    stops = [np.empty_like(source, order="C")] if np.may_share_memory(target, source) else []
    views = [_view(array, device) for array in (source, *stops, target)]
    legs = (Copy(to, of, to, None) for of, to in itertools.pairwise(views))
    return [part for leg in legs for part in copies.simplified(leg)]


def _is_packed(copy: Copy) -> bool:
    return all(_host(end).flags.c_contiguous for end in (copy.target, copy.source))


def _view(array: HostArray, device: Device) -> View:
    memory, window = spanned(array)
    return View(Memory(device, memory), array.dtype, window, array.flags.writeable)


def _node(step: Launch | Copy | Clear, words: HostArray, held: list[object]) -> bytes:
    if not isinstance(step, Launch):
        target = _host(step.target)
        source = address_of(_host(step.source)) if isinstance(step, Copy) else 0
        return _NODE.pack(*[0] * 8, address_of(target), source, target.nbytes)
    program = step.program()
    slots, extent, count, spans, is_private = program.packed(
        step.arguments_in_place(words), step.extent[::-1]
    )
    tables = [np.frombuffer(table, np.int64).copy() for table in (slots, extent, spans)]  # aligned
    held += tables
    fault = address_of(words), len(words) * bool(step.plan.checks)
    return _NODE.pack(program.address, *map(address_of, tables), *fault, count, is_private, 0, 0, 0)


def _raise_fault(steps: Sequence[Any], words: HostArray, position: int) -> None:
    steps[position].explainer()(words)


def _host(array: HostArray | View) -> HostArray:
    host = array._host if isinstance(array, View) else array
    assert host is not None
    return host
