"""Runs a program as ordinary Python on NumPy's scalars, with no part of polykern's compiler.

Each work-item is a greenlet, which lets the others run while it waits for them.
"""

import ast
import collections
import functools
import itertools
import math
import operator
import traceback
import warnings
from collections.abc import Callable

import greenlet
import numpy as np

import polykern as pk
from tests.support.random_kernels.programs import Memory, Program

FILE = "<python>"


def as_python(program: Program, width: int = 32, faults: set | None = None) -> Memory:
    """What the explicitly typed text leaves in memory, with subgroups of this width. If a plain
    kernel may fail its checks, `faults` takes the line and the work-item of each failure.
    """
    arguments, memory = program.data()
    kernel = defined(ast.parse(program.source(explicit=True)))

    def work_item() -> None:
        try:
            kernel(*arguments)
        except (IndexError, AssertionError, ZeroDivisionError) as fault:
            if faults is None or not program.is_plain:
                raise
            faults.add((line_of(fault), greenlet.getcurrent().position))

    with warnings.catch_warnings(action="ignore"):
        launch(program, work_item, width)
    return memory


def line_of(fault: Exception) -> int:
    """The innermost one of the program's own."""
    frames = traceback.walk_tb(fault.__traceback__)
    return [line for frame, line in frames if frame.f_code.co_filename == FILE][-1]


def defined(module: ast.Module, **names) -> Callable:
    """The module's kernel, for which `pk` has the meanings of this file, or those given."""
    module.body = [each for each in module.body if "polykern" not in _imported(each)]
    names = {"__name__": "python", "pk": Intrinsics()} | names
    exec(compile(module, FILE, "exec"), names)
    return names["kernel"]


def _imported(statement: ast.stmt) -> list[str]:
    return [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []


def launch(program: Program, work_item: Callable[[], None], width: int = 32) -> None:
    keywords = program.keywords()
    groups = keywords.get("groups") or keywords["ndrange"]
    sizes = keywords.get("group_size", (1,) * len(groups))
    for position in itertools.product(*map(range, groups)):
        _Group(position, groups, sizes, width).run(work_item)


class Intrinsics:
    """Stands for `pk`."""

    def __init__(self, **meanings: Callable) -> None:
        vars(self).update(_intrinsics(), **meanings)

    def __getattr__(self, name: str):
        return getattr(pk, name)


class _Group:
    def __init__(self, position, groups, sizes, width: int) -> None:
        self.position, self.sizes, self.width = position, sizes, width
        self.extent = tuple(map(operator.mul, groups, sizes))
        self.shared = functools.cache(np.zeros)  # a program has only one such array
        self.has_failed = False  # then nobody waits for the work-item that will not come
        self.meetings = collections.defaultdict(dict)  # what each work-item has brought to each

    def run(self, kernel) -> None:
        places = enumerate(itertools.product(*map(range, self.sizes)))
        items = [_WorkItem(kernel, self, lid, local) for lid, local in places]
        while items := [item for item in items if not item.dead]:
            for item in items:
                item.switch()


class _WorkItem(greenlet.greenlet):
    def __init__(self, kernel, group: _Group, lid: int, local: tuple[int, ...]) -> None:
        super().__init__(kernel)
        self.group, self.lid, self.meetings = group, lid, collections.Counter()
        parts = zip(group.position, group.sizes, local, strict=True)
        self.position = tuple(index * size + offset for index, size, offset in parts)

    def meet(self, team: str, value=None) -> tuple[list, int]:
        """Waits for its whole group or subgroup. Gives all their values, and its own place."""
        size = math.prod(self.group.sizes)
        width = size if team == "group" else self.group.width
        index, place = divmod(self.lid, width)
        count = min(width, size - index * width)
        self.meetings[team] += 1
        brought = self.group.meetings[team, index, self.meetings[team]]
        brought[place] = value
        while len(brought) < count:
            if self.group.has_failed:
                raise greenlet.GreenletExit
            self.parent.switch()
        return [brought[each] for each in range(count)], place


def assert_leaves(program: Program, memory: Memory, width: int = 32) -> None:
    """That a run of an integer program has left what Python does."""
    np.testing.assert_equal(memory, as_python(program, width), program.source())


@functools.cache
def _intrinsics() -> dict:
    me = greenlet.getcurrent

    def along(sizes, axis):
        return sizes[axis] if axis is not None else sizes if len(sizes) > 1 else sizes[0]

    def atomic(combine, array, index, value):
        old, array[index] = array[index], combine(array[index], value)
        return old

    def reduce(team, op, value):
        return functools.reduce(op, me().meet(team, value)[0])

    def scan(team, op, value, exclusive=False, init=None):
        values, place = me().meet(team, value)
        values = [type(value)(init), *values] if exclusive else values
        return functools.reduce(op, values[: place + 1])

    def fetch(team, source, value, number):
        values, place = me().meet(team, value)
        return values[k] if 0 <= (k := source(place, int(number))) < len(values) else value

    def ballot(vote):
        votes, _ = me().meet("subgroup", vote)
        return np.uint64(sum(itertools.compress((1 << lane for lane in range(64)), votes)))

    def second(first, second):
        return second

    updates = {"add": operator.add, "sub": operator.sub, "min": min, "max": max}
    updates |= {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "exchange": second}
    sources = {"": second, "_up": operator.sub, "_down": operator.add, "_xor": operator.xor}
    bind = functools.partial
    return {
        **{f"atomic_{name}": bind(atomic, combine) for name, combine in updates.items()},
        **{f"shuffle{way}": bind(fetch, "subgroup", source) for way, source in sources.items()},
        **{f"{team}_reduce": bind(reduce, team) for team in ("group", "subgroup")},
        **{f"{team}_scan": bind(scan, team) for team in ("group", "subgroup")},
        "group_broadcast": bind(fetch, "group", second),
        "ballot": ballot,
        "barrier": lambda: me().meet("group"),
        "subgroup_barrier": lambda: me().meet("subgroup"),
        "global_id": lambda axis=None: along(me().position, axis),
        "global_size": lambda axis=None: along(me().group.extent, axis),
        "group_id": lambda axis: me().group.position[axis],
        "local_linear_id": lambda: me().lid,
        "subgroup_id": lambda: me().lid // me().group.width,
        "lane_id": lambda: me().lid % me().group.width,
        "shared": lambda size, dtype: me().group.shared(size, dtype),
        "private": lambda size, dtype, fill=None: (
            [None] * size if fill is None else np.full(size, fill, dtype)
        ),
        "uniform": lambda value: value,
        "fence": lambda: None,
        "atomic_load": operator.getitem,
        "atomic_store": operator.setitem,
        "load_vec": lambda array, index, count: tuple(array[index : index + count]),
        "store_vec": lambda array, at, items: array.put(range(at, at + len(items)), items),
        "bitcast": lambda value, dtype: np.asarray(value).view(dtype)[()],
        "popcount": lambda value: (int(value) % (1 << 8 * value.itemsize)).bit_count(),
        "clz": lambda value: (value >= 0) * (8 * value.itemsize - int(value).bit_length()),
        "kernel": lambda function=None, **options: function or (lambda function: function),
    }
