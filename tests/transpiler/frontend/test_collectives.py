"""Reductions, scans and broadcasts: their order, their types and their code."""

import functools
import itertools
import re

import numpy as np
import pytest

import polykern as pk
from polykern import targets
from polykern.targets.cpu import writer as cpu
from polykern.transpiler.frontend.builtins import reductions
from tests.transpiler.frontend.harness import load

ORDERED = """
def compose(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]

def everything(f):
    return (
        pk.group_reduce(compose, f),
        pk.group_scan(compose, f, init=(3, 5)),
        pk.group_scan(compose, f, True, (3, 5)),
        pk.subgroup_reduce(compose, f),
        pk.subgroup_scan(compose, f, init=(3, 5)),
        pk.subgroup_scan(compose, f, exclusive=True, init=(3, 5)),
    )

@pk.kernel
def ordered(x, out):
    i = pk.local_linear_id()
    for turn in range(len(x)):
        for k, result in enumerate(everything((x[turn, i] | 1, x[turn, i]))):
            out[turn, k, i] = result[1]
"""


def in_order(compose, values):
    maps = [(int(v) | 1, int(v)) for v in values]
    started = [shift % 2**32 for _, shift in itertools.accumulate(maps, compose, initial=(3, 5))]
    return [[functools.reduce(compose, maps)[1] % 2**32] * len(maps), started[1:], started[:-1]]


@pytest.mark.parametrize(
    ("like", "width", "shape"),
    [
        ("sycl", 8, (21,)),
        ("sycl", 16, (7,)),
        ("sycl", 64, (70,)),
        ("opencl", 32, (3,)),
        ("opencl", 32, (2, 5, 5)),
        ("cuda", 32, (352,)),
        ("cpu", 32, (2, 32)),
        ("cpu", 32, (1,)),
    ],
)
def test_each_method_keeps_the_order_at_each_width(tmp_path, monkeypatch, like, width, shape):
    """The cpu runs the code of another target, with subgroups of another width."""
    method = reductions._method
    monkeypatch.setattr(
        reductions, "_method", lambda _, *rest: method(targets.profile(like), *rest)
    )
    monkeypatch.setattr(cpu, "SUBGROUP", width)
    module = load(tmp_path, ORDERED)
    size = int(np.prod(shape))
    x = np.random.default_rng(0).integers(2**32, size=(2, size), dtype=np.uint32)
    out = np.zeros((2, 6, size), np.uint32)
    module.ordered(x, out, groups=(1,) * len(shape), group_size=shape)
    for values, got in zip(x, out, strict=True):
        runs = [in_order(module.compose, values[k : k + width]) for k in range(0, size, width)]
        np.testing.assert_array_equal(got, [*in_order(module.compose, values), *np.hstack(runs)])


STRUCTS = """
from typing import NamedTuple

class Sum(NamedTuple):
    total: pk.int64
    odd: bool
    def __add__(self, other):
        return Sum(self.total + other.total, self.odd != other.odd)

class Scaled:
    factor = 2
    def __call__(self, a, b):
        return a * b * self.factor

SCALED = Scaled()
"""
TYPED = [
    ("pk.group_reduce(operator.add, i % 2 == 0)", np.int64, 150),
    ("pk.group_reduce(operator.add, np.int8(1))", np.int8, 300 - 256),
    ("pk.group_scan(np.add, np.int8(1), init=np.int32(0))", np.int32, 300),
    ("pk.group_scan(operator.add, i, init=0.5)", np.float32, 44850.5),
    ("pk.group_reduce(operator.add, 1) * np.uint16(1)", np.uint16, 300),
    ("pk.group_reduce(np.hypot, 3 if i == 7 else 4 * (i == 9))", np.float32, 5),
    ("pk.group_reduce(np.logical_or, i)", np.bool_, 1),
    ("pk.group_reduce(operator.and_, i > 0)", np.bool_, 0),
    ("pk.group_reduce(operator.add, pk.bfloat16(1))", pk.bfloat16, 300),
    ("pk.group_reduce(max, np.nan if i == 7 else 1.0)", np.float32, np.nan),
    ("pk.group_reduce(np.fmax, np.nan if i == 7 else 1.0)", np.float32, 1),
    ("pk.group_reduce(min, (abs(i % 100 - 40), i))[1]", np.int64, 40),
    ("pk.group_reduce(operator.add, Sum(i, True)).total", np.int64, 44850),
    ("pk.group_scan(operator.add, Sum(1, True), True, (5, False)).total", np.int64, 304),
    ("pk.group_reduce(operator.add, np.complex64(1j) * i).imag", np.float32, 44850),
    ("pk.group_reduce(SCALED, 1.0 if i < 3 else 0.5)", np.float32, 4),
    ("pk.group_reduce(lambda a, b: (a + b) % modulus, i)", np.int64, 44850 % 11),
    ("pk.group_broadcast((i, Sum(i, True)), modulus)[1].total", np.int64, 11),
    ("pk.subgroup_reduce(operator.add, i)", np.int64, sum(range(288, 300))),
    ("pk.shuffle_up(Sum(i, True), 2).total", np.int64, 297),
    ("pk.shuffle(np.complex64(1j) * i, 1).imag", np.float32, 289),
    ("pk.shuffle(i, np.int64(modulus) << 32)", np.int64, 299),
]


def test_types_and_values_of_the_last_work_item(tmp_path):
    lines = [
        f"    v = {text}\n    out[{k}, i] = v if pk.typeof(v) == pk.{dtype.__name__} else -1\n"
        for k, (text, dtype, _) in enumerate(TYPED)
    ]
    kernel = "@pk.kernel(group_size=300)\ndef typed(out, modulus):\n    i = pk.local_id()\n"
    out = np.zeros((len(TYPED), 300), np.float32)
    load(tmp_path, STRUCTS + kernel + "".join(lines)).typed(out, 11, groups=1)
    got = {text: value for (text, _, _), value in zip(TYPED, out[:, -1], strict=True)}
    np.testing.assert_equal(got, {text: expected for text, _, expected in TYPED})


def test_calls_share_one_small_scratch_array_and_are_named_for_their_op(tmp_path):
    module = load(
        tmp_path,
        """
        def spread(v):
            return pk.group_reduce(max, v) - pk.group_reduce(min, v)

        @pk.kernel(group_size=256)
        def k(x: pk.Array1D[pk.float32]):
            i = pk.global_id()
            x[i] = spread(x[i]) + spread(-x[i]) + pk.group_scan(lambda a, b: b + a, x[i])
        """,
    )
    text = module.k.source("cuda")
    assert re.findall(r"__shared__ (.*);", text) == ["float subtotals[8]"]
    names = re.findall(r"static __device__ float (group_\w+)", text)
    assert names == ["group_reduce_max", "group_reduce_min", "group_scan_add"]
    assert "sub_group" not in module.k.source("opencl")


def test_the_init_of_a_scan_is_read_before_other_work_items_go_on(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel(group_size=4)
        def k(x):
            i = pk.local_id()
            x[i] = pk.group_scan(operator.add, x[i], init=x[i])
        """,
    )
    x = np.array([1, 10, 100, 1000])
    module.k(x, groups=1)
    assert x.tolist() == [2, 21, 211, 2111]


def test_the_results_of_a_collective_land_in_the_users_variables():
    @pk.kernel(group_size=64)
    def least(x, out):
        best = x[pk.local_id()], pk.local_id()
        best = pk.group_reduce(min, best)
        out[0], out[1] = best

    text = least.source("cuda", pk.Array1D[pk.float32], pk.Array1D[pk.float32])
    assert "best = group_reduce_min(best_0, best_1, " in text and "reduced" not in text
