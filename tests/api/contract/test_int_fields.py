"""A field or an array of Python's `int` gives Python's value, or else an error at the line."""

from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import ints, kernel_of, on_both, refusal

CELL = """
from typing import NamedTuple

class Cell(NamedTuple):
    n: int

class Outer(NamedTuple):
    cell: Cell

def store(a, v):
    a[0] = v
"""


class Cell(NamedTuple):
    n: int


def launched(body, device):
    """`out` starts as 100,000 and its square."""
    out = np.int64([10**5, 10**10])
    kernel = kernel_of(body, "out, w, given", CELL)
    kernel(out, 10**5, Cell(10**5), groups=1, group_size=1, device=device)
    pk.synchronize(device)
    return out[0]


@on_both
@pytest.mark.parametrize(
    "body",
    [
        "v = given.n",
        "v = Cell(w).n",
        "c = Cell(out[0]); v = c[0]",
        "c = Outer((w,)); (v,) = c.cell",
        "a = pk.private(2, int, fill=w); v = a[1]",
        "a = pk.shared((2, 2), int); a[1, 0] = w; v = a[1][0]",
        "a = pk.shared(1, int); a[0] = w - 7; a[0] += w; a[0] -= w - 7; v = a[0]",
        "a = pk.shared(1, int); a[0] = w; v = pk.atomic_add(a, 0, w)",
    ],
)
def test_what_is_read_has_64_bits(body, device):
    assert launched(f"{body}; pk.barrier(); out[0] = v * v", device) == 10**10


@on_both
@pytest.mark.parametrize(
    "body",
    [
        "v = Cell(w * w).n",
        "v = Cell(out[1]).n",
        "v = Cell(np.uint64(-w)).n",
        "v = given._replace(n=w * w).n",
        "v = Outer((w * w,)).cell.n",
        "a = pk.private(2, int, fill=w * w); v = a[1]",
        "a = pk.private(2, int, fill=w); a[1] *= w; v = a[1]",
        "a = pk.shared(2, int); store(a[1:], out[1]); v = a[1]",
        "a = pk.shared(2, int); a[1] = out[0] * 1e5; v = a[1]",
        "a = pk.shared(1, int); a[0] = 2**31 - 1; a[0] += w; v = a[0]",
        "a = pk.shared(1, int); a[0] = -(2**31); v = pk.atomic_sub(a, 0, w)",
        "a = pk.shared(1, int); a[0] = 0; v = pk.atomic_max(a, 0, out[1])",
    ],
)
def test_what_does_not_fit_is_an_error(body, device):
    with pytest.raises(pk.KernelError, match="does not fit int32"):
        launched(f"{body}; pk.barrier(); out[0] = v", device)


@on_both
@pytest.mark.parametrize("update", ["a[0] += w", "pk.atomic_add(a, 0, w)"])
def test_a_groups_total_is_whole_or_an_error(update, device):
    start = "a = pk.shared(1, int)\nif pk.local_id() == 0: a[0] = 0\npk.barrier()"
    end = "pk.barrier()\nif pk.local_id() == 0: out[0] = a[0]"
    total, out = kernel_of(f"{start}\n{update}\n{end}", "out, w"), np.int64([0])
    total(out, 10**7, groups=1, group_size=64, device=device)
    assert out[0] == 64 * 10**7
    with pytest.raises(pk.KernelError, match="does not fit int32"):
        total(out, 10**8, groups=1, group_size=64, device=device)


def test_a_constant_that_does_not_fit_is_refused():
    assert "does not fit" in str(refusal("x[0] = Cell(np.int64(2**40)).n", prologue=CELL))


def test_memory_keeps_its_layout():
    assert pk.dtype(Cell).itemsize == 4
    body = "a = pk.shared(4, int); a[0] = x[0]; x[1] = Cell(a[0]).n; x[2] = a.dtype.itemsize"
    text = kernel_of(body, prologue=CELL).source("cuda", ints(3))
    assert "__shared__ int a[4];" in text and "x[2] = 4;" in text and "long" not in text
