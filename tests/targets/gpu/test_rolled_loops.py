"""The loops that NVIDIA's assembler must not unroll."""

import pytest

import polykern as pk
from tests.api.contract.support import kernel_of

ADD = "x[0] = x[0] + x[k]"
ROLLED = [
    f"k = 3\nwhile k >= -len(x):\n    {ADD}\n    k -= 2",
    f"k, low = n, -2 * n\nwhile True:\n    if low > k: break\n    {ADD}\n    k -= 3",
    f"k = 3\nwhile k + n >= 0:\n    {ADD}\n    k -= 2",
    f"for k in range(n, -n - 1, -2): {ADD}",
    f"for k in range(n, -n - 1, -1): {ADD}",
    f"k = 3\nwhile k >= -len(x):\n    {ADD}\n    k -= 1",
    f"for k in range(n, n + 2, 2**30 + 1): {ADD}",
    f"k = 0\nwhile k < n:\n    {ADD}\n    k += 1 << 28",
]
FREE = [
    f"for k in range(-n, n + 1, 2): {ADD}",
    f"for k in range(n, -1, -1): {ADD}",
    f"for k in range(len(x) - 1, -1, -2): {ADD}",
    f"k = len(x)\nwhile k >= n:\n    {ADD}\n    k -= 2",
]


@pytest.mark.parametrize("body", ROLLED + FREE)
@pytest.mark.parametrize("target", ["cuda", "opencl", "hip"])
def test_only_those_loops_stay_rolled(body, target):
    text = kernel_of(body, "x, n").source(target, pk.Array1D[pk.int32], int)
    assert text.count("#pragma unroll 1\n") == (body in ROLLED and target != "hip")
