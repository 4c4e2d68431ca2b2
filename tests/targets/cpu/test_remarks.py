"""What a user is told of the lines that are not in whole vectors."""

import math
import operator

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import emit

X, J = np.zeros(999, np.float32), np.zeros(999, np.int32)
SQUARES = tuple(float(k * k) for k in range(100))


def said(function, *arguments, **options):
    copies = (a.copy() if isinstance(a, np.ndarray) else a for a in arguments)
    return [(r.source, r.what) for r in emit(function, *copies, **options).remarks]


def rare_operands(x, j):
    i = pk.global_id()
    x[i] = math.sin(x[i]) + math.log(x[i]) ** x[i] + np.int64(j[i]) ** 2 // j[i]


def edges(x, j):
    i = pk.global_id()
    for d in range(-len(j), len(j)):
        j[i] += int(x[min(max(i + d, 0), len(x) - 1)])


def short_periods(x, j):
    i = pk.global_id()
    j[i] = int(x[i % len(x)])


def one_total(x, j):
    j[0] += x[pk.global_id()] > 0


@pytest.mark.parametrize("kernel", [rare_operands, edges, short_periods, one_total])
def test_what_is_rare_has_no_remark(kernel):
    assert said(kernel, X, J) == []


def test_nor_has_what_one_work_item_of_a_group_does():
    def leaders(x, j):
        total = pk.group_reduce(operator.add, x[pk.global_id()])
        if pk.local_id() == 0:
            pk.atomic_add(x, j[pk.global_id()], total)
        if pk.local_id() % 2 == 0:
            pk.atomic_add(j, j[pk.global_id()], 1)

    expected = [("pk.atomic_add(j, j[pk.global_id()], 1)", "runs lane by lane")]
    assert said(leaders, X, J, group_size=(64,)) == expected


def test_each_line_is_told_once_and_in_order():
    def look_up(v):
        return SQUARES[int(v)] * 1.5

    def kernel(x, j, y):
        i = pk.global_id()
        y[j[i]] = look_up(x[i])
        x[i] = look_up(x[i] + 1)

    assert said(kernel, X, J, X) == [
        ("return SQUARES[int(v)] * 1.5", "gathers"),
        ("y[j[i]] = look_up(x[i])", "runs lane by lane"),
    ]


def test_a_collective_belongs_to_each_line_that_calls_it():
    def larger(a, b):
        return a if a[0] > b[0] else b

    def kernel(x, j):
        i = pk.global_id()
        x[i] = pk.group_broadcast(x[i], j[0])
        x[i], j[i] = pk.group_scan(larger, (x[i], i))

    emitted = emit(kernel, X, J, group_size=(48,))
    files = {origin[0] for origin in emitted.source_map if origin}
    assert files | {r.file for r in emitted.remarks} == {__file__}


def test_mathematics_is_in_vectors_without_fma_too():
    def kernel(x):
        i = pk.global_id()
        x[i] = math.exp(x[i])

    assert said(kernel, X, fma=False) == []


def test_a_sum_that_must_keep_its_order():
    def kernel(x, j, y):
        i, total = pk.global_id(), 0.0
        for k in range(i * 64, i * 64 + 64):
            total += math.exp(x[k])
        y[i] = total

    assert said(kernel, X, J, X) == [("total += math.exp(x[k])", "runs lane by lane")]
    assert said(kernel, X, J, X, fast_math=True) == []


def test_the_division_of_a_hash_is_in_vectors():
    def kernel(hashes, n):
        hashes[pk.global_id()] %= n

    assert said(kernel, J.astype(np.uint64), np.uint64(7)) == []


def locks(x, j):
    while pk.atomic_cas(j, 0, 0, 1) != 0:
        pass
    x[0] = x[0] + 1
    pk.atomic_exchange(j, 0, 0)


def prints(x, j):
    if pk.global_id() == 0:
        print(j[0])
    x[pk.global_id()] = 1


def narrow(x, j):
    x[pk.global_id()] = pk.local_id()


@pytest.mark.parametrize(
    ("kernel", "line", "options"),
    [
        (locks, "while pk.atomic_cas(j, 0, 0, 1) != 0:", {}),
        (prints, "print(j[0])", {}),
        (narrow, "def narrow(x, j):", {"group_size": (2,)}),
    ],
)
def test_what_keeps_a_whole_kernel_from_vectors(kernel, line, options):
    assert said(kernel, X, J, **options) == [(line, "is not vectorised")]


def test_the_arguments_decide():
    @pk.kernel
    def copy(x, y):
        i = pk.global_id()
        y[i] = x[i]

    assert str(copy.compile("cpu", X, X.copy())).endswith("\n  vectors    throughout")
    (remark,) = copy.compile("cpu", X[::3], X.copy()).remarks
    assert (remark.file, remark.line) == (__file__, copy.__wrapped__.__code__.co_firstlineno + 3)
    assert remark.what == "gathers" and "apart in `x`" in remark.reason


def test_a_tested_index_in_a_while_loop_is_no_spin_lock():
    def kernel(links, out):
        i = node = pk.global_id()
        while links[node] >= 0:
            node = links[node]
        out[i] = node

    links, out = np.arange(-1, 99, dtype=np.int32), np.ones(100, np.int32)
    assert {what for _, what in said(kernel, links, out)} == {"gathers"}
    pk.kernel(kernel)(links, out, ndrange=100)
    assert not out.any()
