"""The order in which a loop may store an array, so that it reads the right side as it was.

Lowering first supposes that each such loop may go forwards. The analysis of integers then says
where every element that it reads and writes lies. If each read is of another array, or is level
with the write or ahead of it, that stands. If reads lag behind, the loop goes backwards, and if
they mirror the writes, it takes both ends at once. Anything else goes through a private array.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from polykern.transpiler import limits
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.integers.execution import Execution, form
from polykern.transpiler.analysis.integers.forms import Atom, Form
from polykern.transpiler.analysis.integers.places import Location
from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.rows.axes import Axes, Order, Site
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.types import Buffer, Pointer
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH

_TESTED_ROOM = 1024  # elements, where nothing bounds a length and so the kernel tests it


class _Way(enum.Enum):
    FORWARDS = enum.auto()
    BACKWARDS = enum.auto()
    MIRRORED = enum.auto()


class _Nest(NamedTuple):
    """The loops of one store, and the elements that they read of arrays like its own."""

    loops: list[ir.For]
    store: ir.Store
    reads: list[ir.Element]


def settle(kernel: ir.Kernel, axes: Axes, is_checked: bool) -> bool:
    """Finds the orders, and tells whether any calls for another attempt at the kernel."""
    sites: dict[Site, list[_Nest]] = defaultdict(list)
    for function in traversal.functions(kernel.function):
        for loop in traversal.statements(function.body):
            if isinstance(loop, ir.For) and loop.counter in axes.stores:
                site, nest = axes.stores[loop.counter], _nest(loop)
                if nest.reads and site not in axes.orders:
                    sites[site].append(nest)
    if not sites:
        return False
    execution = Execution(kernel, Interval(*ANY_SUBGROUP_WIDTH), (), is_final=False)
    known = len(axes.orders)
    for site, nests in sites.items():
        found = (ways for nest in nests for ways in _directions(nest, execution, kernel.disjoint))
        allowed = [frozenset(_Way).intersection(*ways) for ways in zip(*found, strict=True)]
        if allowed == [{_Way.MIRRORED}]:
            axes.orders[site] = Order(is_mirrored=True)
        elif not all(ways - {_Way.MIRRORED} for ways in allowed):
            rooms = [*_rooms(site, nests, execution, kernel, axes, is_checked)]
            axes.orders[site] = Order(room=tuple(map(max, zip(*rooms, strict=True))))
        elif any(backwards := tuple(_Way.FORWARDS not in ways for ways in allowed)):
            axes.orders[site] = Order(backwards)
    return len(axes.orders) > known


def _nest(outermost: ir.For) -> _Nest:
    loops = [outermost]
    while isinstance(inner := loops[-1].body[-1], ir.For):
        loops.append(inner)
    store = next(s for s in traversal.statements(loops[-1].body) if isinstance(s, ir.Store))
    parts = [*traversal.all_expressions(outermost.body)]
    unread = {id(part.element) for part in parts if isinstance(part, ir.Address)}
    reads = [
        part
        for part in parts
        if isinstance(part, ir.Element) and id(part) not in unread and part != store.element
    ]
    return _Nest(loops, store, [read for read in reads if _kind(read) == _kind(store.element)])


def _kind(element: ir.Element) -> Hashable:
    """A launch refuses arrays of different dtypes that overlap."""
    array = element.array.type
    assert isinstance(array, Pointer | Buffer)
    return array.space, array.element.itemsize


def _directions(nest: _Nest, execution: Execution, disjoint: bool) -> Iterator[list[set[_Way]]]:
    """For each read, the ways that each loop may go."""
    writes = _writes(nest.store, execution)
    for element in nest.reads:
        reads = execution.locations(element)
        uses = sum(other is element for other in nest.reads)
        is_paired = len(reads) == uses * len(writes)  # a helper is executed at each of its calls
        for visit, read in enumerate(reads):
            write = writes[visit // uses] if is_paired else None
            is_apart = read and write and read.array is not write.array
            if is_apart and (disjoint or not accesses.is_global(element.array)):
                continue
            moving = _moving(write, len(nest.loops)) if write and not is_apart else []
            stops = (execution.visits[id(loop)][visit // uses].operands[1] for loop in nest.loops)
            rounds = {Form.of(atom): form(n) for (atom, _), n in zip(moving, stops, strict=False)}
            if read and write and moving and not _may_stretch(element, rounds, execution, visit):
                yield [
                    _ways(read.indices[k], write.indices[k], counter, rounds[Form.of(counter)])
                    for counter, k in moving
                ]
            else:
                yield [set()] * len(nest.loops)


def _writes(store: ir.Store, execution: Execution) -> list[Location | None]:
    """One for each execution, though an update reads its element too."""
    uses = sum(part is store.element for part in traversal.expressions(store))
    return execution.locations(store.element)[::uses]


def _may_stretch(
    part: ir.Expr, rounds: Mapping[Form, Form], execution: Execution, visit: int
) -> bool:
    """The execution takes it that no axis of length 1 is broadcast. That is sure only of one whose
    length is the count of its loop's `rounds`."""
    match part:
        case ir.Select(ir.Op("eq") as test, is_usual=True):
            own = execution.visits[id(test)][visit].operands[0]
            return own != rounds.get(form(execution.visits[id(part)][visit].result))
        case ir.Select(is_usual=True):
            return True
    return any(_may_stretch(each, rounds, execution, visit) for each in traversal.operands(part))


def _moving(write: Location, count: int) -> list[tuple[Atom, int]]:
    """Each loop's counter, and the axis that it moves along; none unless each has its own."""
    indices = enumerate(write.indices)
    moving = sorted((atom, k) for k, index in indices for atom in index.atoms if atom.counts)
    moving = moving[-count:]
    return moving if len(dict(moving)) == len({k for _, k in moving}) == count else []


def _ways(read: Form, write: Form, counter: Atom, rounds: Form) -> set[_Way]:
    # Each test of an index has made an atom of its own.
    positions = sorted(atom for atom in read.atoms | write.atoms if atom.kind == "position")
    first = {tuple(atom.operands): Form.of(atom) for atom in reversed(positions)}
    same = {atom: first[tuple(atom.operands)] for atom in positions}
    read, write = read.substitute(same), write.substitute(same)
    lead = ((read - write) * write.coefficient(counter)).range
    mirror = write.substitute({counter: rounds - 1 - counter})
    holds = lead.low >= 0, lead.high <= 0, read in (write, mirror)
    return set(itertools.compress(_Way, holds))


def _rooms(
    site: Site,
    nests: list[_Nest],
    execution: Execution,
    kernel: ir.Kernel,
    axes: Axes,
    is_checked: bool,
) -> Iterator[list[int]]:
    """The most elements that the right side can have along each loop, at each execution."""
    arrays = dict(zip(kernel.function.parameters, kernel.bindings, strict=True))
    for loops, store, _ in nests:
        stops = zip(*(execution.visits[id(loop)] for loop in loops), strict=False)
        for visits, write in zip(stops, _writes(store, execution), strict=False):
            most = limits.PRIVATE_BYTES // store.element.type.itemsize
            counts = (form(visit.operands[1]).range.high for visit in visits)
            room = [n if varies else 1 for n, varies in zip(counts, site.varies, strict=True)]
            for loop, (_, axis) in enumerate(_moving(write, len(loops)) if write else ()):
                assert write
                if isinstance(buffer := write.array.type, Buffer):
                    lengths = [math.prod(buffer.shape)] if kernel.merges_axes else buffer.shape
                    room[loop] = min(room[loop], lengths[axis])
                elif room[loop] > most and not kernel.merges_axes:
                    given = Given("shape", arrays[write.array].reference, axis)
                    room[loop] = axes.room_for(given, most) or room[loop]
            if math.prod(room) > most and not is_checked:
                raise CompileError(
                    "the right side may overlap what is assigned, and may be too long to copy",
                    store.span,
                    "store it in another array first; for a type, give a length: `float32[:, 64]`",
                )
            share = int(_TESTED_ROOM ** (1 / max(sum(site.varies), 1)))
            yield room if math.prod(room) <= most else [min(n, share) for n in room]
