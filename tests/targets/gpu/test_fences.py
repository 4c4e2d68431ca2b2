"""A barrier orders global memory only where work-items may pass something through it."""

import re
import textwrap

import numpy as np
import pytest

from tests.transpiler.frontend.harness import load

KERNEL = """
def rotate(a, i):
    v = a[i ^ 1]
    pk.barrier()
    a[i] = v

def wait():
    pk.barrier()

def row_of(a):
    return a[1:]

@pk.kernel(group_size=8)
def k(x, y, n):
    i = pk.local_id()
    tile = pk.shared(8, x.dtype)
    tile[i] = 1
{}
    tile[i] += 1
    y[i + 8] = tile[i]
"""
# Each body, and whether each barrier orders global memory.
BODIES = {
    "staged": ("tile[i] = x[i]\npk.barrier()", [False]),
    "written, then read": ("x[i] = 1\npk.barrier()\ntile[i] = x[i ^ 1]", [True]),
    "read, then written": ("tile[i] = x[i ^ 1]\npk.barrier()\nx[i] = 1", [True]),
    "written twice": ("y[(i ^ 1) + 8] = 0\npk.barrier()", [True]),
    "only before": ("x[i] += 1\npk.barrier()", [False]),
    "one of two": ("pk.barrier()\nx[i] = 1\npk.barrier()\ntile[i] = x[0]", [False, True]),
    "the next round": ("for _ in range(n):\n pk.barrier()\n x[i] = x[i + 8]", [True]),
    "a view": ("v = x[1:]\nw = v[n:]\nw[i] = 1\npk.barrier()\ntile[i] = x[i]", [True]),
    "a helper's view": ("row_of(x)[i] = 1\npk.barrier()\ntile[i] = x[i]", [True]),
    "a choice": ("(x if n else y)[i] = 1\npk.barrier()", [True]),
    "inside a helper": ("rotate(x, i)", [True]),
    "around a helper": ("x[i] = 1\nwait()\ntile[i] = x[0]", [True]),
    "atomics": ("pk.atomic_add(x, 0, 1)\npk.barrier()\ntile[i] = pk.atomic_load(x, 0)", [True]),
    "a fence": ("x[i] = 1\npk.barrier()\npk.fence()", [True]),
}


def ordering(text):
    return ["mem_device" in b or "GLOBAL" in b for b in re.findall(r"barrier\(.*", text)]


@pytest.mark.parametrize("name", BODIES)
def test_a_barrier_names_the_memory_that_it_must_order(tmp_path, name):
    body, expected = BODIES[name]
    kernel = load(tmp_path, KERNEL.format(textwrap.indent(body, "    "))).k
    x, y = np.zeros((2, 16), np.int32)
    for target in ("metal", "opencl"):
        assert ordering(kernel.source(target, x, y, 1)) == expected


def test_arrays_that_overlap_are_one(tmp_path):
    kernel = load(tmp_path, KERNEL.format("    tile[i] = x[i]\n    pk.barrier()")).k
    x = np.zeros(16, np.int32)
    assert ordering(kernel.source("opencl", x, x, 1)) == [True]
