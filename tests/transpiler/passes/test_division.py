import itertools
import textwrap

import pytest

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.operations import bounds_of
from polykern.transpiler.ir.types import Scalar
from tests.transpiler.passes.interpreter import OPERATIONS

PREAMBLE = """
SIZE = 8

def third(v):
    return v // 3

def kernel(x, out, n):
    i, size = pk.global_id(), x.shape[0]
"""


def kernel(body):
    """`;` separates lines."""
    return PREAMBLE + textwrap.indent(body.replace(";", "\n"), "    ")


@pytest.mark.parametrize(
    "body",
    [
        "out[i // size] = i % size",
        "out[i] = (i + size - 1) % size",
        "out[i] = i % n",
        "out[i] = (n & 255) // 3 + max(n, 0) // 3 + abs(int(n)) // 3",
        "out[i] = np.int32(np.int64(i) * size) // 3",
        "out[i] = np.int32(np.uint8(n)) // 3",
        "for k in range(size - 1, -1, -1):; out[k] = k % 3",
        "s = size;while s != 0:; out[s] = s % 3; s //= 3",
        "a, b = i, size;while b:; a, b = b, a % b;out[i] = a",
        "out[i] = third(i) + third(third(size))",
        "if n > 0:; out[i] = (n - 1) // 3",
        "if n < 0 or i >= n:; return;out[i] = i % n + (n - 1) // 3",
        "out[i] = n // 3 if 0 <= n < 9 else 0",
        "k = n;while k > 0:; k = (k - 1) // 3; out[k] = 1",
        "out[i] = (63 - pk.local_id()) // 3",
    ],
)
def test_operands_that_cannot_be_negative_divide_plainly(body, shown):
    text = shown(kernel(body), group_size=(64,))
    assert "floor_" not in text
    assert " // " in text or " % " in text


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = n // 3",
        "out[i] = (i - 1) % size",
        "out[i] = x[i] // 3",
        "out[i] = i // -3",
        "out[i] = np.int8(i) // 3",
        "out[i] = abs(n) // 3",
        "out[i] = np.int32(np.int64(x[0] & 255) * size * size * size * size) // 3",
        "out[i] = np.int32(np.uint32(n)) // 3",
        "out[i] = (np.int8(i & 127) + np.int8(1)) // 3",
        "out[i] = abs(np.int8(n)) // 3",
        "k = 100;while k != n:; out[i] += k // 3; k -= 1",
        "for k in range(i, n, -1):; out[i] += k // 3",
        "out[i] = third(i) + third(n)",
        "k = n;if k > 0:; k -= 5; out[i] = k // 3",
        "k = n;if k > 0:; for _ in range(size):;  out[i] += k // 3;  k -= 1",
        "if n > 0 or i > 0:; out[i] = n // 3",
        "if n > 0:; out[0] = 1;out[i] = n // 3",
        "if i > 0:; if n < 0:;  return;out[i] = n // 3",
        "if np.uint8(n) > 0:; out[i] = n // 3",
        "out[i] = ((n & 0xFFFF) << 16 >> 16) // 3",
    ],
)
def test_operands_that_may_be_negative_round_down(body, shown):
    assert "def floor_" in shown(kernel(body))


def test_a_power_of_two_is_a_shift_or_a_mask(shown):
    text = shown(kernel("out[0] = n // 8;out[1] = n % 8;out[2] = n % SIZE;out[3] = n % 4 // 3"))
    for expected in ("= n >> 3", "= n & 7", "= n & (SIZE - 1)", "= (n & 3) // 3"):
        assert expected in text
    assert "= n >> 3" in shown(kernel("out[0] = n // SIZE"))


def test_only_a_slice_bound_that_may_be_negative_counts_from_the_end(shown):
    text = shown(kernel("out[i] = len(x[i : i + n])"))
    assert "if i < 0" not in text
    assert "if i + n < 0" in text


@pytest.mark.parametrize(
    ("step", "direction"),
    [("pk.global_size()", 1), ("-pk.global_size()", -1), ("size + 1", 1), ("size", 1), ("n", 0)],
)
def test_a_loop_gets_the_direction_that_can_be_proved(step, direction, normalised):
    function = normalised(kernel(f"for k in range(i, n, {step}):; out[0] = k")).function
    [loop] = [s for s in traversal.statements(function.body) if isinstance(s, ir.For)]
    assert loop.direction == direction


@pytest.mark.parametrize("type", [Scalar.INT8, Scalar.INT32])
def test_the_range_of_an_operation_holds_each_of_its_results(type):
    points = [-128, -3, -1, 0, 1, 2, 7, 127]
    ranges = [Interval(*pair) for pair in itertools.combinations_with_replacement(points, 2)]
    binary = "add sub mul div rem floor_div floor_mod bit_and bit_or bit_xor shl shr min max"
    for name, arity in [*((n, 2) for n in binary.split()), ("neg", 1), ("abs", 1), ("bit_not", 1)]:
        for operands in itertools.product(ranges, repeat=arity):
            low, high = bounds_of(name, list(operands), type)
            samples = ([p for p in points if r.low <= p <= r.high] for r in operands)
            for values in itertools.product(*samples):
                by_zero = values[-1] == 0 and name in ("div", "rem", "floor_div", "floor_mod")
                if by_zero or (name in ("shl", "shr") and not 0 <= values[1] < type.bits):
                    continue
                exact = OPERATIONS[name](*values)
                wrapped = (exact + 128) % 256 - 128 if type is Scalar.INT8 else exact
                assert low <= wrapped <= high, (name, operands, values)
