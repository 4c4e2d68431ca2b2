"""A struct has its dtype's layout, and names that every language takes."""

from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.support.vendors import CHECKS
from tests.targets.support import GPU_CHECKS, RUNNERS, assert_compiles


class Point(NamedTuple):
    x: pk.float32
    y: pk.float32


INNER = np.dtype([("weight", "f2"), ("count", "i4")], align=True)
PACKED = np.dtype([("flag", "?"), ("half", "f2"), ("inner", INNER), ("größe", "i8"), ("z", "c8")])
SHUFFLED = np.dtype(
    {"names": ["last", "padding_4"], "formats": ["i2", "f4"], "offsets": [12, 0], "itemsize": 24}
)
WHOLE = np.dtype([("x", "u1"), ("hidden", "u1"), ("z", "f4")], align=True)


@pk.kernel
def update(packed, shuffled, view, points):
    i = pk.global_id()
    p = packed[i]
    packed[i].flag = p.flag ^ (p.half > 2)
    packed[i].half += packed[i].inner.weight
    packed[i].inner = p.inner._replace(count=p.inner.count + 1)
    packed[i]["größe"] <<= 33
    packed[i].z = p.z * 2j
    shuffled[i] = shuffled[i]._replace(last=shuffled[i].padding_4 + 1)
    view[i] = view[i]._replace(x=i, z=0.5)
    points[i] = points[i] if p.flag else Point(i, p.half)


def arguments():
    packed = np.array([(k % 2, k, (k / 2, -k), k + 1, k + 1j) for k in range(5)], PACKED)
    shuffled, whole = np.zeros(5, SHUFFLED), np.zeros(5, WHOLE)
    shuffled["padding_4"], whole["hidden"] = np.arange(5), 7
    return packed, shuffled, whole[["x", "z"]], np.zeros(5, pk.dtype(Point))


@pytest.mark.parametrize("device", RUNNERS)
def test_members_lie_where_the_dtype_has_them(device):
    packed, shuffled, view, points = arguments()
    update(packed, shuffled, view, points, ndrange=5, device=device)
    assert packed.tolist() == [
        (k % 2 != (k > 2), 1.5 * k, (k / 2, 1 - k), k + 1 << 33, (k + 1j) * 2j) for k in range(5)
    ]
    assert shuffled.tolist() == [(k + 1, k) for k in range(5)]
    assert view.base.tolist() == [(k, 7, 0.5) for k in range(5)]
    assert points.tolist() == [(0, 0) if k % 2 else (k, k) for k in range(5)]


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_every_compiler_takes_them(check):
    assert_compiles(check, {"update": update.source(CHECKS[check].target, *arguments())})


def test_they_read_as_written_by_hand():
    text = update.source("metal", *arguments())
    assert "\nstruct Point {\n    float x, y;\n};\n\n" in text
    assert text.index("struct inner_record {") < text.index("struct packed_record {")
    assert "    float padding_4;\n    char padding_4_2[8];\n    short last;\n" in text
    assert "static_assert(sizeof(shuffled_record) == 24" in text
    assert "packed[i].groesse <<= 33;" in text


def test_two_structs_may_share_a_name_with_each_other_and_a_variable():
    Other = NamedTuple("Point", [("Point", pk.int8)])  # noqa: UP014

    @pk.kernel
    def copy(first, second):
        Point = first[0]
        second[0] = second[0]._replace(Point=Point.x + Point.y)

    first, second = np.array([(1, 2)], pk.dtype(Point)), np.zeros(1, pk.dtype(Other))
    copy(first, second, ndrange=1)
    assert second.tolist() == [(3,)]
    text = copy.source("cuda", first, second)
    assert "struct Point {" in text and "struct Point_2 {" in text
