"""An `assert` on constants, and `raise`."""

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, kernel_of, refusal

HELPERS = """
TILE = 6

def fail():
    assert False, "unreachable"

def tiled(v, tile):
    assert tile % 4 == 0, f"bad tile {tile}"
    return v * tile

def through(v, tile):
    return tiled(v, tile)

def only_doubles(a):
    assert a.dtype == np.float64, "doubles only"
    return a[0]

def scaled(v, mode):
    if mode == 0:
        return v
    elif mode == 1:
        return 2 * v
    raise ValueError(f"no mode {mode}")
"""


@pytest.mark.parametrize(
    "body, message",
    [
        ("assert TILE % 4 == 0", "fails: TILE % 4 == 0"),
        ("assert TILE < 4, f'{TILE} is too big for {x.dtype}'", "6 is too big for float32"),
        ("assert TILE < 4, f'at {x[0]}'", "fails: f'at {x[0]}'"),
        ("assert x.ndim == 2, 'a matrix'; x[0, 0] = 1", "fails: a matrix"),
        ("if x[0] > 0: assert TILE == 4, 'four'", "fails: four"),
        ("assert False, 'never'", "fails: never"),
        ("if TILE == 4: v = 1\nelse: assert False, 'other'\nx[0] = v", "fails: other"),
        ("for k in pk.unroll(range(4)): assert k < 3, f'copy {k}'", "fails: copy 3"),
        ("fail()", "fails: unreachable"),
        ("x[0] = tiled(1, TILE)", "fails: bad tile 6"),
        ("x[0] = through(x[0], TILE)", "fails: bad tile 6"),
        ("if x[0] > 0: x[0] = only_doubles(x)", "fails: doubles only"),
        ("if TILE > 4: raise ValueError('too big')", "raises ValueError: too big"),
        ("raise NotImplementedError", "raises NotImplementedError"),
        ("x[0] = scaled(x[0], 2)", "raises ValueError: no mode 2"),
        ("if x[0] > 0: raise ValueError('positive')", "raises ValueError: positive"),
    ],
)
def test_it_is_refused_with_its_message(body, message):
    error = refusal(body, prologue=HELPERS)
    assert message in error.message
    assert "assert" in error.span.text or "raise" in error.span.text


@pytest.mark.parametrize(
    "body",
    [
        "if x[0] > 0: assert False, 'guarded'",
        "if x[0] == 0: return\nassert False, 'guarded'",
        "for k in range(int(x[0])): assert 0, 'guarded'",
        "for k in pk.unroll(range(4)):\n  if k < 4 * x[0]: assert k < 3, 'guarded'",
        "if x[0] > 0: fail()",
        "x[1] = tiled(x[0], TILE) if x[0] > 0 else 0",
    ],
)
def test_a_guarded_one_is_tested_as_the_kernel_runs(body):
    kernel = kernel_of(body, prologue=HELPERS)
    kernel(floats(2), ndrange=1)
    kernel(floats(2), ndrange=1, device="sim")
    with pytest.raises(pk.KernelError, match=r"guarded|unreachable|bad tile"):
        kernel(floats(2) + 1, ndrange=1, device="sim")


def test_constants_that_pass_leave_no_trace():
    body = "assert TILE == 6; x[0] = scaled(tiled(x[0], 8), 1)"
    x = floats(1) + 1
    kernel_of(body, prologue=HELPERS)(x, ndrange=1)
    assert x[0] == 16


def test_a_fused_function_checks_its_constants():
    @pk.fuse
    def doubled(x, mode):
        assert x.dtype == np.float32, "singles only"
        if mode != "twice":
            raise ValueError("no such mode")
        return 2 * x

    assert doubled(floats(1) + 1, "twice")[0] == 2
    with pytest.raises(pk.CompileError, match="ValueError: no such mode"):
        doubled(floats(1), "thrice")
    with pytest.raises(pk.CompileError, match="fails: singles only"):
        doubled(np.zeros(1), "twice")
