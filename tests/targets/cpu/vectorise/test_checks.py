"""A checked loop keeps its vectors, and still reports each fault."""

import math

import numpy as np
import pytest

import polykern as pk
from polykern.targets.cpu import writer
from polykern.targets.cpu.vectorise.registers import Register
from polykern.transpiler.ir.traversal import writes
from tests.targets.cpu.test_verified import lower_and_verify

COUNT, LENGTH = 100, 7


def gather(table, places, out):
    i = pk.global_id()
    out[i] = table[places[i, 0]]


def in_place(table, places, out):
    i = pk.global_id()
    out[i] = table[places[i, 0] + int(out[i])] + 100


def stored_first(table, places, out):
    i = pk.global_id()
    out[i] = out[i] - 1
    out[i] = table[places[i, 0] + int(out[i] + 1)]


def scatter(table, places, out):
    i = pk.global_id()
    table[places[i, 0]] = 50


def neighbours(table, places, out):
    i = pk.global_id()
    total = 0.0
    for k in range(places.shape[1]):
        total += math.sqrt(table[places[i, k]])
    out[i] = total


def chain(table, places, out):
    i = pk.global_id()
    at, total = places[i, 0], 0.0
    for k in range(places.shape[1]):
        total += math.sqrt(table[at])
        at = places[i, k] // 2
    out[i] = total


def through_a_view(table, places, out):
    i = pk.global_id()
    row = places[i]
    for k in range(places.shape[1]):
        row[k] = int(math.sqrt(table[places[i, k]])) % 2


def asserting(table, places, out):
    i = pk.global_id()
    assert -LENGTH <= places[i, 0] < LENGTH
    out[i] = 1 << (places[i, 0] + LENGTH)


KERNELS = [gather, in_place, neighbours, asserting, scatter, chain, through_a_view, stored_first]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("function", KERNELS, ids=lambda function: function.__name__)
def test_a_fault_in_any_lane_is_found(function, dtype, monkeypatch):
    def lower(*arguments):
        lowered = lower_and_verify(*arguments)
        vectorised.append(
            any(isinstance(var.type, Register) for var in writes(lowered.function.body))
        )
        return lowered

    def arrays():
        places = np.arange(3 * COUNT).reshape(COUNT, 3) % 6 - 3
        return np.arange(LENGTH, dtype=np.float32) ** 2, places.astype(dtype), np.zeros(COUNT, "f4")

    vectorised, kernel = [], pk.kernel(function)
    monkeypatch.setattr(writer, "lower", lower)
    actual, expected = arrays(), arrays()
    kernel(*actual, ndrange=COUNT)
    kernel(*expected, ndrange=COUNT, device="sim")
    assert all(map(np.array_equal, actual, expected))
    # These only scatter, or loop along their own rows, which one work-item at a time does well.
    assert vectorised == [True] or function in (scatter, chain, through_a_view)

    for lane, bad in (0, LENGTH), (41, -LENGTH - 1), (COUNT - 1, np.iinfo(dtype).max // 2 + 2):
        table, places, out = arrays()
        places[lane, 0] = bad
        with pytest.raises(pk.KernelError, match=f"work-item {lane} of") as caught:
            kernel(table, places, out, ndrange=COUNT)
        assert function is asserting or f"index {bad} is out" in str(caught.value)
        assert function is not scatter or table[3] == 9  # no good index is 3


def test_a_sparse_row_is_tested_once(monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "1")

    @pk.kernel
    def sums(bounds, x, out):
        for k in range(bounds[0], bounds[1]):
            out[0] += x[k] * x[k + 1]

    text = sums.source("cuda", pk.Array1D[np.int32], *[pk.Array1D[np.float32]] * 2)
    quick, careful = text.split("for (")[1:]
    assert "report(" not in quick and "report(" in careful
