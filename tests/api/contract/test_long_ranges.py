"""A `range` runs Python's rounds, however near its ends are to the limits of 64 bits."""

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from tests.api.contract.support import TARGETS, floats, kernel_of, on_both

MAX, MIN, TOP = 2**63 - 1, -(2**63), 2**64 - 1
RANGES = [
    (MAX - 4, MAX, 3),
    (MIN + 4, MIN, -3),
    (MAX - 40, MAX, 1),
    (MIN + 40, MIN, -1),
    (MIN, MIN + 2, 3),
    (MAX, MAX - 2, -3),
    (MIN, MAX, 2**62 - 1),
    (MAX, MIN, MIN),
    (1, 9, MAX),
    (5, MIN, 1),
    (MAX, -5, 3),
    (MIN, 5, -3),
    (3, 50, 7),
]
# It leaves a loop that would never end.
NOTE = """
def note(out, k):
    out[0], out[1] = out[0] + 1, k
    return out[0] > 99
"""


def noted(items, dtype=np.int64):
    return np.array([len(items), items[-1] if items else 0], dtype)


@on_both
@pytest.mark.parametrize(
    ("head", "order"),
    [("k in {}", 1), ("k in reversed({})", -1), ("_, k in enumerate({})", 1)],
)
def test_with_arguments(head, order, device):
    body = f"for {head.format('range(a, b, c)')}:\n    if note(out, k): break"
    kernel = kernel_of(body, "out, a, b, c", NOTE)
    for bounds in RANGES:
        kernel(out := np.zeros(2, np.int64), *bounds, ndrange=1, device=device)
        assert out.tolist() == noted(range(*bounds)[::order]).tolist(), bounds


@on_both
def test_with_constants(device):
    loops = (
        f"for k in range{r}:\n    if note(out[{n}], k): break\nout[{n}, 2] = len(range{r})"
        for n, r in enumerate(RANGES)
    )
    out = np.zeros((len(RANGES), 3), np.int64)
    kernel_of("\n".join(loops), "out", NOTE)(out, ndrange=1, device=device)
    assert out.tolist() == [[*noted(range(*r)), len(range(*r))] for r in RANGES]


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        *(pytest.param(d, marks=pytest.mark.needs("clang")) for d in ("cuda-emu", "metal-emu")),
    ],
)
@pytest.mark.parametrize("step", ["bounds[i, 2]", "3", "-3", "1", "-1"])
def test_with_bounds_that_each_work_item_loads(step, device):
    body = f"""
    i = pk.global_id()
    count = last = 0
    for k in range(bounds[i, 0], bounds[i, 1], {step}):
        count += 1
        if count > 99: break
        if count % 2 == 0: continue
        last = k
    out[i] = count, last
    """
    ranges = [range(a, b, c if "[" in step else int(step))[:100] for a, b, c in RANGES * 3]
    out = np.zeros((len(ranges), 2), np.int64)
    kernel_of(body, "out, bounds")(out, np.int64(RANGES * 3), ndrange=len(out), device=device)
    assert out.tolist() == [[len(r), r[:99:2][-1] if r else 0] for r in ranges]


@on_both
def test_between_two_uint64s(device):
    def run(use, *bounds):
        body = f"for k in range(b[0], b[1], b[2]):\n    if note(out, {use}): break"
        out = np.zeros(2, np.uint64)
        kernel_of(body, "out, b", NOTE)(out, np.uint64(bounds), ndrange=1, device=device)
        return out.tolist()

    assert run("k % 7", MAX - 4, MAX, 3) == [2, (MAX - 1) % 7]
    assert run("k % b[2]", TOP - 4, TOP, 3) == [2, (TOP - 1) % 3]
    with pytest.raises(pk.KernelError, match="fit"):
        run("k % 7", TOP - 4, TOP, 3)
    with pytest.raises(pk.KernelError, match="fit"):
        run("k % 7", 0, 5, TOP)
    with pytest.raises(pk.KernelError, match="cannot cross"):
        run("k % b[2]", MAX - 4, MAX + 4, 3)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "loop",
    [
        "for k in range(ends[0] + pk.global_id(), ends[1], 32): x[k] = 0",
        "for k in range(ends[0], ends[1]): x[0] += k",
        "for k in range(3, ends[1], 2): x[0] += k",
        "for k in range(pk.global_id(), n, pk.global_size()): x[0] += k",
    ],
)
def test_an_ordinary_loop_stays_a_for(loop, target):
    text = kernel_of(loop, "x, ends, n").source(target, floats(4), np.int64([0, 4]), 2**40)
    assert "next_in_range" not in text
