"""Pairs of statements are written as one only where C means the same by that."""

import numpy as np
import pytest

import polykern as pk
from tests import emulators  # noqa: F401


def take(cursor):
    cursor[0] += 1
    return cursor[0]


@pk.kernel
def loops(out):
    zeros = pk.private((2, 3), np.float32, fill=0)
    ones = pk.private(4, np.int32, fill=1)
    negative = pk.private(2, np.float32, fill=-0.0)
    plain = 8
    while plain > 0:
        out[0] += plain
        plain //= 2
    kept = 1
    while kept < 9:
        out[1] += kept
        kept *= 3
    skips = 8
    while skips > 0:
        if out[2] == 0:
            out[2] = 1
            continue
        out[2] += skips
        skips //= 2
    walked = 0
    while walked < 5:
        step = int(out[0]) // 5
        out[3] += step
        walked += step
    i = int(out[3]) % 2
    out[4] = kept + zeros[i, 2] + np.signbit(negative[i])
    ones[ones[0]] = take(ones)
    out[5] = ones[2]


@pytest.mark.needs("clang")
def test_only_what_means_the_same_is_shortened():
    out = np.zeros(6, np.float32)
    loops(out, ndrange=1, device="cuda-emu")
    assert out.tolist() == [15, 4, 16, 6, 10, 2]
    text = loops.source("cuda", out)
    assert "for (int plain = 8; plain > 0; plain " in text
    assert all(f"while ({name} " in text for name in ("kept", "skips", "walked"))
    assert "float zeros[2][3] = {};" in text and text.count("= {}") == 1


@pk.kernel
def nested(out, N: pk.constexpr):
    def count():
        return len(tuple(0 for _ in range(N)))

    def add(i):
        out[i] = count() if N > 1 else 0

    add(0)
    add(1)


def test_a_nested_function_sees_a_constexpr_as_one():
    out = np.zeros(2, np.int32)
    nested(out, 3, ndrange=1)
    assert out.tolist() == [3, 3]
    assert nested.source("cuda", out, 3).count("void add") == 1
