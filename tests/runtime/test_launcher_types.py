"""The compiled launcher tells halves, complex numbers and structs apart as Python does."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import polykern as pk


class Up(NamedTuple):
    x: pk.float32
    n: pk.int32

    def moved(self):
        return self.x + self.n


class Down(NamedTuple):
    x: pk.float32
    n: pk.int32

    def moved(self):
        return self.x - self.n


def test_halves_are_rounded_as_numpy_does(slow_launches):
    @pk.kernel
    def store(halves, brains, a: pk.float16, b: ml_dtypes.bfloat16, c, d):
        halves[0], halves[1], brains[0], brains[1] = a, c, b, d

    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-8, 1 + 3 * 2.0**-8, 2.0**-25, 3 * 2.0**-25]
    values = [0.1, -0.0, 65519.0, -2047.9, 6.1e-5, 1e-7, 1e-39, np.inf, -np.inf, np.nan]
    for value in values + ties + [tie * (1 + 2.0**-40) for tie in ties]:
        halves, brains = np.ones(2, "f2"), np.ones(2, ml_dtypes.bfloat16)
        half, brain = np.float16(value), ml_dtypes.bfloat16(value)
        store(halves, brains, value, value, half, brain, ndrange=1)
        assert (halves.tobytes(), brains.tobytes()) == (2 * half.tobytes(), 2 * brain.tobytes())
    assert len(slow_launches) == 1
    with pytest.raises(pk.LaunchError, match="does not fit float16"):
        store(halves, brains, 65520.0, 0.0, half, brain, ndrange=1)


def test_complex_numbers(slow_launches):
    @pk.kernel
    def store(out, weak, typed, annotated: pk.complex64):
        out[0], out[1], out[2] = weak, typed, annotated

    floats = np.zeros(7, "f4")
    for k in range(4):
        out = floats[k % 2 :][:6].view("c8")  # only its parts need be aligned
        store(out, k - 2j, np.complex64(3 + k * 1j), k / 2, ndrange=1)
        assert list(out) == [k - 2j, 3 + k * 1j, k / 2]
    assert len(slow_launches) == 1
    with pytest.raises(pk.LaunchError, match="does not fit"):
        store(out, 1j, np.complex64(0), 1e39, ndrange=1)


def test_structs_that_look_alike(slow_launches):
    @pk.kernel
    def move(points, given, out):
        out[0], out[1] = points[0].moved(), given.moved()

    out = np.zeros(2, "f4")
    for k in range(3):
        for cls in (Up, Down):
            move(np.array([(5, k)], pk.dtype(cls)), Up(7.0, k), out, ndrange=1)
            assert list(out) == [cls(5, k).moved(), 7 + k]
        move(np.array([(5, k)], pk.dtype(Up)), Down(7.0, k), out, ndrange=1)
        assert list(out) == [5 + k, 7 - k]
    assert len(slow_launches) == 3


def test_a_method_may_be_replaced_or_overridden(slow_launches):
    class Derived(Up):
        pass

    @pk.kernel
    def move(given, out):
        out[0] = given.moved()

    out = np.zeros(1, "f4")
    for k in range(3):
        move(Derived(7.0, k), out, ndrange=1)
        assert out[0] == 7 + k
    assert len(slow_launches) == 1
    Derived.moved = Down.moved
    move(Derived(7.0, 2), out, ndrange=1)
    assert out[0] == 5


def test_dtypes_of_one_size(slow_launches):
    @pk.kernel
    def read(records, record, out):
        out[0], out[1] = records[1].a, record.a

    layouts = [
        [("a", "i4"), ("b", "u1")],
        [("b", "u1"), ("a", "i4")],
        [("a", "f4"), ("b", "u1")],
        {"names": ["a", "b"], "formats": ["i4", "u1"], "offsets": [1, 0]},
    ]
    out = np.zeros(2, "f4")
    for k in range(1, 4):
        for layout in layouts:
            records = np.zeros(2, layout)
            records["a"] = 10 * k, k
            read(records, records[0], out, ndrange=1)
            assert list(out) == [k, 10 * k]
    assert len(slow_launches) == len(layouts)

    records["b"] = 8, 9
    read(records, records[0], out, ndrange=1)
    records.dtype.names = ("b", "a")
    read(records, records[0], out, ndrange=1)
    assert list(out) == [9, 8]


def test_strides_that_are_not_whole_elements():
    @pk.kernel
    def copy(records, out):
        out[pk.global_id()] = records[pk.global_id()].a

    inner, out = np.dtype([("a", "u1"), ("b", "u2")]), np.zeros(3, "u1")
    for padding in ("V3", "V1", "V3"):
        records = np.zeros(3, [("inner", inner), ("padding", padding)])["inner"]
        records["a"] = 4, 5, 6
        copy(records, out, ndrange=3)
        assert list(out) == [4, 5, 6]


def test_an_annotated_struct_is_checked_every_time(slow_launches):
    @pk.kernel
    def first(point: Up, out):
        out[0] = point.x

    out = np.zeros(1, "f4")
    for k in range(3):
        first((k + 0.5, k), out, ndrange=1)
        assert out[0] == k + 0.5
    assert len(slow_launches) == 1
    first((1.0, 2.0), out, ndrange=1)
    with pytest.raises(pk.LaunchError, match="does not fit"):
        first((1.0, 2.5), out, ndrange=1)


def test_printing_is_in_order_with_python(run_script):
    output = run_script("""
        import polykern as pk

        @pk.kernel
        def say(n):
            print("kernel", n)

        for n in range(3):
            print("python", n)
            say(n, ndrange=1)
        print("done")
        """)
    lines = [f"{who} {n}" for n in range(3) for who in ("python", "kernel")]
    assert output.split("\n") == [*lines, "done"]
