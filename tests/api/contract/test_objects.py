"""Named tuples of arrays, dataclasses, enum members and 0-D arrays mean what they do in Python."""

import collections
import dataclasses
import enum
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk

each_device = pytest.mark.parametrize("device", ["cpu", "sim"])


def check(function, make, device):
    """`make` gives the arguments after `out`."""
    expected, out = np.zeros(8), np.zeros(8)
    function(expected, *make())
    pk.kernel(function)(out, *make(), ndrange=1, device=device)
    np.testing.assert_array_equal(out, expected)


class Sparse(NamedTuple):
    starts: np.ndarray
    values: np.ndarray
    scale: float = 1.0

    @property
    def rows(self):
        return len(self.starts) - 1

    def row_sum(self, i):
        return self.scale * sum(self.values[k] for k in range(self.starts[i], self.starts[i + 1]))

    def __neg__(self):
        return Sparse(self.starts, self.values, -self.scale)

    def __add__(self, other):
        return self.row_sum(0) + other.row_sum(0)

    @classmethod
    def plain(cls, other):
        return cls(other.starts, other.values)


class Doubled(Sparse):
    def row_sum(self, i):
        return 2 * super().row_sum(i)


def sparse(cls=Sparse):
    return cls(np.array([0, 2, 3]), np.array([1.0, 2.0, 4.0]), 10.0)


CAPTURED = sparse(Doubled)


@each_device
def test_a_named_tuple_of_arrays_has_its_methods(device):
    def use(out, a, b):
        out[0] = a.row_sum(a.rows - 1)
        out[1] = (-a).row_sum(0)
        out[2] = a + b
        out[3] = a._replace(scale=3.0).row_sum(1) + Sparse.plain(b).row_sum(1)
        out[4] = CAPTURED.row_sum(0)
        out[5] = isinstance(b, Doubled)

    for other in (Sparse, Doubled):
        check(use, lambda other=other: (sparse(), sparse(other)), device)


def test_a_method_that_is_replaced_is_seen(monkeypatch):
    class Pair(collections.namedtuple("Pair", "a b")):
        def first(self):
            return self.a[0]

    @pk.kernel
    def read(out, p, q):
        out[0] = (p if out[1] else q).first()

    out, pair = np.zeros(2), Pair(np.array([1.0]), np.array([2.0]))
    read(out, pair, pair, ndrange=1)
    monkeypatch.setattr(Pair, "first", lambda self: self.b[0])
    read(out, pair, pair, ndrange=1)
    assert out[0] == 2


@dataclasses.dataclass
class Grid:
    cells: np.ndarray
    spacing: float

    def __getitem__(self, at):
        i, j = at
        return self.cells[i % len(self), j]

    def __setitem__(self, at, value):
        self.cells[at] = value

    def __len__(self):
        return len(self.cells)

    @property
    def corner(self):
        return self.cells[0, 0] * self.spacing

    @property
    def column(self):
        return self.cells[:, 1]

    @property
    def median(self):
        return np.median(self.cells[1])


@each_device
def test_a_dataclass_has_its_operators_and_properties(device):
    def use(out, grid):
        out[0] = grid[-1, 1] + len(grid) + grid.corner
        grid[0, 0] = 100
        grid.column[0] = 7
        out[1] = grid.corner + grid.cells[0, 1]
        out[2] = grid.median

    check(use, lambda: [Grid(np.arange(1.0, 7.0).reshape(3, 2), 0.5)], device)


def test_what_a_kernel_cannot_do_with_a_dataclass():
    def update(grid):
        grid[0, 0] += 1

    def rebind(grid):
        grid.spacing = 1

    def make(grid):
        grid[0, 0] = Grid(grid.cells, 1.0).spacing

    for function, words in [(update, "could lose"), (rebind, "assigns only"), (make, "NamedTuple")]:
        with pytest.raises(pk.CompileError, match=words):
            pk.kernel(function)(Grid(np.ones((2, 2)), 0.5), ndrange=1)


class Level(enum.IntEnum):
    LOW, HIGH = 1, 5


class Access(enum.IntFlag):
    READ, WRITE = 1, 2


@each_device
def test_the_value_of_a_member_that_is_a_number(device):
    def use(out, level, access):
        out[0] = level.value * Level.HIGH.value + (level == Level.HIGH)
        out[1], out[2] = ~access.value, ~access

    check(use, lambda: (Level.HIGH, Access.READ), device)


class Side(enum.Flag):
    LEFT, RIGHT = 1, 2


@each_device
def test_flags_combine_and_objects_have_a_truth(device):
    def use(out, sides, plain):
        out[0] = Side.LEFT in sides
        out[1] = Side.LEFT in sides | Side.LEFT
        out[2] = 1 if sides & Side.LEFT else 2
        out[3] = 1 if sides ^ Side.LEFT else 2
        out[4] = 1 if plain else 2
        out[5] = bool(plain) + 2 * bool(sides) + 4 * bool((0, 0))

    @dataclasses.dataclass
    class Plain:
        x: float

    check(use, lambda: (Side.RIGHT, Plain(0.0)), device)


@each_device
def test_a_0d_array_goes_where_a_number_does(device):
    def use(out, a, n):
        out[n] = min(a, 9) + float(n) + np.sqrt(a * a) + (10, 20, 30)[n]
        out[n + 1] = a if n > 1 else 0.0
        total = a
        for _ in range(n):
            total = total * a
        out[4] = total
        before = a.item()
        a[()] = 100
        out[5] = before + a + out[n:][0]

    check(use, lambda: (np.array(1.5), np.array(2, np.int32)), device)
