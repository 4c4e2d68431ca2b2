"""Structs and structured arrays, against plain Python and NumPy."""

import re
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.transpiler.frontend.harness import assert_runs_as_python, load


class Point(NamedTuple):
    x: pk.float32
    y: pk.float32 = 7

    SCALE = 4

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def __iadd__(self, other):
        return Point(self.x + other.x, -1)

    def __mul__(self, other):
        if isinstance(other, Point):
            return Point(self.x * other.x, self.y * other.y)
        if isinstance(other, (int, float)):
            return type(self)(self.x * other, self.y * other)
        return NotImplemented

    def __rmul__(self, factor):
        return self.__class__(factor * self.x, 0)

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __neg__(self):
        return Point(-self.x, -self.y)

    def __abs__(self):
        return abs(self.x) + abs(self.y)

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __bool__(self):
        return bool(self.x > 0)

    def __call__(self, t):
        return self.x + t * self.y

    def shifted(self, dx=1, *, dy=0):
        return Point(self.x + dx * self.SCALE, self.y + dy)

    @property
    def swapped(self):
        return Point(y=self.x, x=self.y)

    @staticmethod
    def diagonal(t):
        return Point(t, t)

    @classmethod
    def on_axis(cls, x):
        return cls(x, 0)


class Segment(NamedTuple):
    start: Point
    end: Point = Point(1, 2)
    tag: pk.uint8 = 3

    def __rmul__(self, other):
        return self.end * other


ORIGIN = Point(0.5, -2)
CORNERS = (Point(0, 1), Point(2, 3), Point(4, 5))
XY = [("x", "f4"), ("y", "f4")]


def halves(count):
    return np.arange(count, dtype=np.float32) / 2 - 1


def points(count, dtype=XY):
    made = np.zeros(count, dtype)
    made["x"], made["y"] = halves(count), halves(count)[::-1] * 3
    return made


def farther(a: Point, b: Point) -> Point:
    if a < b:
        return b
    return a


def test_a_struct_is_its_class_in_python():
    @pk.kernel
    def everything(x, given, out):
        i = pk.global_id()
        p, q = Point(x[i]), Point(y=x[i], x=2)
        s = Segment(p)
        total = ORIGIN
        for corner in CORNERS:
            total = total + corner * p
        grown = p
        grown += q
        first, second = p.swapped
        (a, b), _, tag = s
        shift = p.shifted
        results = (
            *(p + q, p * q, p * 2, 2 * p, -p, p * s, grown, total, given.end + p),
            *(p.shifted(), shift(2, dy=first), Point.diagonal(b), p.diagonal(1), p.on_axis(a)),
            *(Point.on_axis(3), Point.shifted(q), p._replace(y=1), s._replace(start=q).start),
            *(s.end, p if x[i] > 0 else ORIGIN, CORNERS[i % 3], (p, q)[i % 2], p or q, p[::-1]),
            *(farther(p, q), min(p, q), max(CORNERS), sum((p, q), ORIGIN), Point._make((a, 1))),
            *((p @ q, abs(p)), (p(2), second), (p[i % 2], q[-1]), (len(s), tag + given.tag)),
            *((p < q, p > q), (p == q, p != q), (p == (x[i], 7), s == Segment(p)), (p <= q, not p)),
            *((p in CORNERS, 2 in q), (len(p._fields), getattr(p, p._fields[1])), Point(*q)),
        )
        for k, (u, v) in enumerate(results):
            out[i, k, 0], out[i, k, 1] = u, v

    out = np.zeros((7, 40, 2), np.float32)
    given = Segment(Point(1, 1), Point(3, 4), 9)
    compiled = out.copy()
    everything(halves(7), given, compiled, ndrange=7)
    for i in range(7):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pk, "global_id", lambda i=i: i)
            everything.__wrapped__(halves(7).tolist(), given, out)
    np.testing.assert_array_equal(compiled, out)


def test_the_constructor_and_annotations_convert():
    class Pixel(NamedTuple):
        level: pk.uint8
        count: int
        weight: float
        phase: pk.complex64

    def level_of(pixel: Pixel):
        return pixel.level

    @pk.kernel
    def convert(x, given, out):
        pixel = Pixel(x[0], 2.0, 0.1, 2j)
        pinned: Point = (x[0], 1)
        pinned = (pinned.y, pinned.x)
        out[0], out[1], out[2] = pixel.level, pixel.count, pixel.weight
        out[3], out[4], out[5] = level_of((x[0] + 1, 0, 0, 0)), pinned.y, given.weight
        out[6] = (given.phase * pixel.phase).real

    out = np.zeros(7)
    convert(np.array([300], np.int32), Pixel(1, 2, 0.3, 1 + 4j), out, ndrange=1)
    assert out.tolist() == [44, 2, 0.1, 45, 300, 0.3, -8]


@pytest.mark.parametrize("align", [False, True])
def test_structured_arrays_are_numpys(align):
    @pk.kernel
    def update(p, other):
        i = pk.global_id()
        p[i].at.x += 1
        p[i]["at"]["y"] = p[i].at.x * p[i]["size"]
        p[i]["size"] += 1
        p[i][0] = p[i][0] + 1
        p.at.x[i] -= p["at"]["y"][i]
        p["size"][i] = p["size"][::-1][len(p) - 1 - i] * 2
        other[i, 0] = p[i].at
        other[i, 1] = (p[i].flag, 0.5)
        other[i][2] = 3
        other[i, 1].x, other[i, 1].y = other[i, 1].y, other[i, 1].x

    p = np.zeros(5, np.dtype([("flag", "u1"), ("at", XY), ("size", "i8")], align=align))
    p["at"], p["size"] = points(5), np.arange(5)
    other = np.zeros((5, 3), [("x", "f8"), ("y", "f2")])
    expected = p.copy().view(np.recarray), other.copy().view(np.recarray)
    update(p.view(np.recarray), other, ndrange=5)
    e, o = expected
    e.at.x += 1
    e.at.y = e.at.x * e["size"]
    e["size"] = (e["size"] + 1) * 2
    e.flag += 1
    e.at.x -= e.at.y
    o[:, 0], o[:, 1], o[:, 2] = e.at, (0.5, 1), 3
    assert (p.tolist(), other.tolist()) == (e.tolist(), o.tolist())


def test_an_element_is_copied_and_the_gaps_of_a_view_are_kept():
    @pk.kernel
    def swap(p):
        before = p[0]
        p[0], p[1] = p[1], p[0]
        p[2] = (p[2].b, p[2].a)
        p[p[3].a] = (0, before.b)

    whole = np.array([(k, 50 + k, 10 + k) for k in range(4)], "u1, u1, i2")
    whole.dtype.names = "a", "between", "b"
    swap(whole[["a", "b"]], ndrange=1)
    assert whole.tolist() == [(1, 50, 11), (0, 51, 10), (12, 52, 2), (0, 53, 10)]


def test_private_and_shared_arrays_hold_structs():
    dtype = pk.dtype(Segment)

    @pk.kernel(group_size=4)
    def rotate(p, out):
        i = pk.local_id()
        mine, tile = pk.private((2, 2), Point, fill=ORIGIN), pk.shared(4, dtype)
        zeros = pk.private(2, p.dtype, fill=0)
        mine[i % 2, 1].x = i
        tile[i] = Segment(p[i], mine[1, 1] + zeros[i % 2])
        pk.barrier()
        out[i] = tile[(i + 1) % 4].start + tile[i].end

    p, out = points(4), points(4)
    rotate(p, out, groups=1)
    ends = [Point(i if i % 2 else 0.5, -2) for i in range(4)]
    assert out.tolist() == [Point(*p[(i + 1) % 4]) + ends[i] for i in range(4)]


SHAPES = """
from typing import NamedTuple

class Cell(NamedTuple):
    x: pk.float32
    y: pk.float32
    def value(self):
        return self.x

class Other(NamedTuple):
    x: pk.float32
    y: pk.float32
    def value(self):
        return self.y
"""


def test_a_dtype_with_no_class_takes_one(tmp_path):
    module = load(
        tmp_path,
        SHAPES + """
def of_element(v: Other):
    return v.value()

def of_array(a: pk.Array1D[Other]):
    a[1].x = 9
    return a[1:][0].value()

@pk.kernel
def annotated(a: pk.Array1D[Cell], b: "pk.Array1D[Other]", c, out):
    out[0], out[1] = a[0].value(), b[0].value()
    out[2], out[3], out[4] = of_element(c[0]), of_array(c), c[1].x

@pk.kernel
def named(a, out):
    out[0] = a[0].value() + Other(0, 0).x

@pk.kernel
def ambiguous(a, out):
    out[0] = a[0].value()
""",
    )
    gapped = {"names": ["x", "y"], "formats": ["f4", "f4"], "offsets": [5, 0], "itemsize": 9}
    out = np.zeros(5, np.float32)
    module.annotated(points(3), points(3, gapped), points(3, gapped), out, ndrange=1)
    assert out.tolist() == [-1, 0, 0, -1.5, 9]
    module.named(points(4), out, ndrange=1)
    assert out[0] == 1.5
    with pytest.raises(pk.CompileError, match=r"(?s)Cell and Other both have.*Array1D\[Cell\]"):
        module.ambiguous(points(3), out, ndrange=1)


def test_a_captured_array_takes_the_class_in_sight():
    table = points(3)

    @pk.kernel
    def look_up(out):
        out[0] = table[2].swapped + table[0]

    out = points(1)
    look_up(out, ndrange=1)
    assert out.tolist() == [(-4, 0)]


def test_a_changed_class_is_never_stale(tmp_path):
    module = load(
        tmp_path,
        SHAPES + """
BIAS = 0
START = Cell(1, 2)

@pk.kernel
def values(a, given, out):
    total = START
    total += (1, 1)
    out[0], out[1], out[2], out[3] = a[0].value(), given.value(), Cell(5, 6).value(), len(total)

def biased(self):
    return self.x + BIAS
""",
    )
    cell, other = module.Cell, module.Other
    other.__name__ = other.__qualname__ = "Cell"

    def run(element, given):
        out = np.zeros(4, np.float32)
        module.values(np.array([(1, 2)], pk.dtype(element)), given(3, 4), out, ndrange=1)
        return out.tolist()

    assert run(cell, cell) == [1, 3, 5, 4]
    assert run(other, cell) == [2, 3, 5, 4]
    assert run(cell, other) == [1, 4, 5, 4]
    cell.value, module.BIAS = module.biased, 10
    assert run(cell, cell) == [11, 13, 15, 4]
    module.BIAS = 20
    cell.__iadd__ = lambda self, _: self
    assert run(cell, cell) == [21, 23, 25, 2]
    module.Cell = other
    assert run(cell, cell) == [21, 23, 6, 2]


def test_named_tuples_that_are_no_structs_have_fields():
    class Grid(NamedTuple):
        cells: np.ndarray
        step: float

    @pk.kernel
    def scale(grid, out):
        i = pk.global_id()
        cells, step = grid
        out[i] = grid.cells[i] * grid.step + grid._replace(step=1)[1] + cells[0] * step

    out = halves(4)
    scale(Grid(halves(4), 2.0), out, ndrange=4)
    np.testing.assert_array_equal(out, halves(4) * 2 + 1 - 2)


def test_a_captured_structs_plain_fields_stay_weak_constants():
    class Options(NamedTuple):
        size: int
        scale: float

    options = Options(3, 0.1)

    @pk.kernel
    def use(x, out):
        out[0] = x[0] * options.size
        out[1] = len(pk.private(options.size, np.int8)) + (lambda: options.scale)()

    assert_runs_as_python(use, np.array([100], np.uint8), np.zeros(2))


@pytest.mark.parametrize(("field", "double"), [("f4", False), ("f8", True), ("c16", True)])
def test_a_wide_field_sets_the_default_float(field, double):
    @pk.kernel
    def third(p, out):
        out[0] = (p[0].n / 3 - np.float32(1 / 3)) != 0

    out = np.zeros(1, bool)
    third(np.ones(1, [("n", "i4"), ("inner", [("v", field)])]), out, ndrange=1)
    assert out[0] == double


def test_the_source_has_real_structs():
    @pk.kernel
    def move(p, by):
        i = pk.global_id()
        p[i] = p[i] + by

    source = move.source("cuda", points(2), Point(1, 2))
    assert "struct Point {" in source
    assert re.search(r"Point Point_add\(.*Point.* self, .*Point.* other\)", source)
    assert "p[i] = Point_add(p[i], by);" in source


MISUSES = {
    "q = p[0]; q.x = 1": r"`q` is a copy.*q\._replace\(x=\.\.\.\)",
    "q = Line(p[0], p[1]); q.a['x'] += 1": r"`q\.a` is a copy",
    "p[0].z = 1": "no field `z`.*fields are x, y",
    "out[0] = p[0].lenght()": "no field or method `lenght`.*did you mean `length`",
    "out[0] = p['z'][0]": "no field `z`",
    "out[0] = p.length()": "methods need one element",
    "p[0][pk.global_id()] = 1": "must be known when the kernel is compiled",
    "p[0] = (1, 2, 3)": r"needs a Dot, not a tuple of 3.*\(x, y\)",
    "p[0] = Flipped(1, 2)": "in another order",
    "out[0] = p[0]": "needs a number, not a Dot",
    "p[0] = p[0] + p[1]": "Dot does not define `\\+`.*__add__",
    "p[0] = 2 * p[1]": "__rmul__",
    "p[0] = -p[1]": "__neg__",
    "out[0] = abs(p[1])": "__abs__",
    "out[0] = out[0] @ out[1]": "`@` needs arrays",
    "p[0] = Dot(1)": r"missing.*'y'.*it takes \(x, y\)",
    "p[0] = Dot(out, 1)": r"`Dot\.x` needs a number",
    "q = Line(1, 2)": r"`Line\.a` needs a Dot",
    "q = pk.private(1, Holder)": "holds only numbers and other structs",
    "q = Custom(1)": "its own constructor",
    "p[0] = p[1]._replace(z=1)": "no field `z`",
    "p[0] = p[1]._replace(1)": "only keywords",
    "q = p[0]._asdict()": "cannot be called in a kernel",
    "q = p[0] if out[0] else Flipped(1, 2)": "both a Dot and a Flipped",
    "out[0] = first(1)": "annotated Dot, but is an int",
    "pk.atomic_add(p, 0, 1)": "one field at a time",
    "p[0] = p.dtype.type(1, 2)": "a cast takes one value",
    "out[0] = getattr(p[0], 1)": "constant name",
    "out[0] = isinstance(p[0], 1)": "needs a class",
    "z = pk.private(1, np.complex64); z[0].real = 1": "of a number cannot be assigned",
}


@pytest.mark.parametrize("statement", MISUSES)
def test_a_misuse_says_what_to_write(tmp_path, statement):
    module = load(
        tmp_path,
        f"""
        from typing import NamedTuple

        class Dot(NamedTuple):
            x: pk.float32
            y: pk.float32
            def length(self):
                return self.x

        class Custom(Dot):
            def __new__(cls, v):
                return super().__new__(cls, v, v)

        Line = NamedTuple("Line", [("a", Dot), ("b", Dot)])
        Flipped = NamedTuple("Flipped", [("y", float), ("x", float)])
        Holder = NamedTuple("Holder", [("a", np.ndarray)])

        def first(v: Dot):
            return v.x

        @pk.kernel
        def misuse(p: pk.Array1D[Dot], out: pk.Array1D[pk.float32]):
            {statement}
        """,
    )
    with pytest.raises(pk.CompileError, match=f"(?s){MISUSES[statement]}") as caught:
        module.misuse.source("cpu")
    assert statement in str(caught.value)
