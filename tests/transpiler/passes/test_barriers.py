import textwrap

import pytest

from polykern.transpiler.analysis.uniformity import Level, uniformity
from polykern.transpiler.errors import CompileError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

PREAMBLE = """
def sync():
    pk.barrier()

def sync_if(flag):
    if flag > 0:
        sync()

def second(a, b):
    return a, b + 1

def sign(v):
    if v < 0:
        return -1
    return 1

def mark(out, v):
    if v > 3:
        return
    out[0] = v

def kernel(x, out, n):
    lid, group = pk.local_id(), pk.group_id()
    tile = pk.shared(64, np.int32)
"""


def kernel(body):
    """`;` separates lines."""
    return PREAMBLE + textwrap.indent(body.replace(";", "\n"), "    ")


@pytest.mark.parametrize(
    "body",
    [
        "s = 32;while s > 0:; if lid < s:;  tile[lid] += tile[lid + s]; pk.barrier(); s //= 2",
        "if group * 64 >= x.shape[0]:; return;pk.barrier()",
        "for k in range(lid, n, 64):; if x[k] < 0:;  break;pk.barrier()",
        "for k in range(n):; pk.barrier(); if lid > k:;  continue; out[lid] = k",
        "for k in range(n):; for j in range(n):;  if lid == j:;   break; pk.barrier()",
        "while True:; pk.barrier(); if tile[0] == 0:;  break",
        "for k in range(x[group], x[group + 1]):; pk.barrier()",
        "if pk.uniform(x[lid]) > 0:; pk.barrier()",
        "if pk.global_size() > pk.num_groups() + pk.group_size():; pk.barrier()",
        "v = n;if v > 0:; pk.barrier();if lid == 0:; v = 0;out[lid] = v",
        "if group > n:; if lid > 0:;  return; out[group] = 0; return;pk.barrier()",
        "if n > 0:; if lid > 0:;  return; out[0] = 1;else:; pk.barrier()",
        "sync_if(n);sync_if(group)",
        "a, b = second(lid, n);out[a] = sign(lid);if b > sign(n):; pk.barrier()",
        "mark(out, lid);pk.barrier()",
    ],
)
def test_a_barrier_that_all_reach_is_accepted(body, normalised):
    bodies = (f.body for f in traversal.functions(normalised(kernel(body)).function))
    assert any(isinstance(s, ir.Barrier) for body in bodies for s in traversal.statements(body))


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("if lid < 4:; pk.barrier()", ["if lid < 4:"]),
        ("if pk.global_id() < n:; pass;else:; pk.barrier()", ["if pk.global_id() < n:"]),
        ("if lid < 4:; if n > 0:;  pk.barrier()", ["if lid < 4:"]),
        ("if lid >= n:; return;pk.barrier()", ["return", "if lid >= n:"]),
        ("for k in range(lid):; pk.barrier()", ["for k in range(lid):"]),
        ("while x[lid] > 0:; pk.barrier()", ["while x[lid] > 0:"]),
        ("for k in range(n):; pk.barrier(); if lid > k:;  break", ["break", "if lid > k:"]),
        ("for k in range(n):; pk.barrier(); if lid > k:;  return", ["return", "if lid > k:"]),
        ("for k in range(n):; if lid > k:;  continue; pk.barrier()", ["continue", "if lid > k:"]),
        (
            "for k in range(lid):; if n > 0:;  return;pk.barrier()",
            ["return", "for k in range(lid):"],
        ),
        ("v = 0;if lid > 1:; v = 1;if v > 0:; pk.barrier()", ["if v > 0:", "if lid > 1:"]),
        ("v = 0;while v < lid:; v += 1;if v > 0:; pk.barrier()", ["if v > 0:", "while v < lid:"]),
        ("v = 0;for k in range(n):; if v > 0:;  pk.barrier(); v = lid", ["if v > 0:"]),
        ("if pk.atomic_add(out, 0, 1) > 0:; pk.barrier()", ["if pk.atomic_add(out, 0, 1) > 0:"]),
        ("own = pk.private(2, np.int32, 0);if own[0] > 0:; pk.barrier()", ["if own[0] > 0:"]),
        ("row = x[lid:];if row[0] > 0:; pk.barrier()", ["if row[0] > 0:"]),
        ("if sign(lid - 1) > 0:; pk.barrier()", ["if sign(lid - 1) > 0:"]),
        ("if lid > 0:; sync_if(n)", ["sync()", "sync_if(n)", "if lid > 0:"]),
        ("sync_if(n);sync_if(lid)", ["sync()", "sync_if(lid)", "if flag > 0:"]),
    ],
)
def test_a_barrier_that_some_may_miss_shows_why(body, shown, normalised):
    with pytest.raises(CompileError, match="every work-item of a group must reach") as raised:
        normalised(kernel(body))
    assert raised.value.span.text.strip() == "pk.barrier()"
    assert [span.text.strip() for _, span in raised.value.related] == shown
    assert "pk.uniform" in raised.value.hint


def test_an_id_is_uniform_along_an_axis_of_one_work_item(normalised):
    text = """
        def kernel(out):
            i, j = pk.global_id()
            if i > 2:
                pk.barrier()
            out[j] = i
        """
    function = normalised(text, group_size=(1, 8)).function
    levels = uniformity(function, (1, 8))
    store = function.body[-1]
    assert levels.level(store.value) is levels.control(store) is Level.GROUP
    assert levels.level(store.element) is Level.LANE
    with pytest.raises(CompileError, match="must reach this barrier"):
        normalised(text, group_size=(8, 1))


def test_helpers_are_analysed_once_however_many_paths_reach_them(normalised):
    text = "def level0(a, b):\n    if a > 0:\n        pk.barrier()\n    return a + b\n"
    for k in range(1, 26):
        text += f"def level{k}(a, b):\n    return level{k - 1}(a, b) // level{k - 1}(a + 1, a)\n"
    text += "def kernel(out, n):\n    out[0] = level25(n, pk.local_id())\n"
    assert len(traversal.functions(normalised(text).function)) < 60
