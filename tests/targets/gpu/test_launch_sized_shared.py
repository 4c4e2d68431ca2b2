"""Shared arrays whose shapes come from a launch's arguments."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from polykern.runtime import kernel as kernel_module
from polykern.transpiler import pipeline

EMULATED = ["cuda-emu", "hip-emu", "metal-emu"]
DEVICES = ["cpu", "sim", *(pytest.param(d, marks=pytest.mark.needs("clang")) for d in EMULATED)]


@pk.kernel(group_size=8)
def reverse(x, out, extra):
    tile = pk.shared(len(x) + extra, x.dtype)
    for k in range(pk.local_id(), len(tile), 8):
        tile[k] = x[k] if k < len(x) else 0
    pk.barrier()
    for k in range(pk.local_id(), len(x), 8):
        out[pk.group_id(), k] = tile[len(tile) - 1 - k] + pk.group_id()


def reversing(n, extra, device):
    x = np.arange(n, dtype=np.float32)
    out = pk.zeros((3, n), np.float32, device=device)
    reverse(pk.asarray(x, device=device), out, extra, groups=3)
    expected = np.append(x, np.zeros(extra))[::-1][:n] + np.arange(3)[:, None]
    np.testing.assert_array_equal(np.asarray(out), expected)


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or real(*a, **k))
    return calls


@pytest.mark.parametrize("device", DEVICES)
def test_a_new_size_is_neither_compiled_nor_prepared_again(device, monkeypatch):
    reversing(20, 1, device)
    lowered = counted(monkeypatch, pipeline, "lower_kernel")
    prepared = counted(monkeypatch, kernel_module, "prepare")
    for n, extra in [(33, 0), (9, 100), (1000, 7)]:
        reversing(n, extra, device)
    assert not [call for call in lowered if call[0] is reverse.__wrapped__]
    own = [call for call in prepared if call[0].function is reverse.__wrapped__]
    assert len(own) == (3 if device == "sim" else 0)


@pytest.mark.parametrize("device", DEVICES)
def test_the_limits_hold_on_the_warm_path_too(device):
    most = pk.device(device).shared_bytes // 4
    reversing(20, 1, device)
    if device != "sim":  # which would take long
        reversing(20, most - 20, device)
    x, out = pk.zeros(20, np.float32, device=device), pk.zeros((3, 20), np.float32, device=device)
    with pytest.raises(pk.LaunchError, match=rf"has {4 * most} .* the shape \({most + 1},\)"):
        reverse(x, out, most - 19, groups=3)
    with pytest.raises(pk.LaunchError, match="bytes of shared memory"):
        reverse(x, out, 1 << 62, groups=3)
    with pytest.raises(pk.LaunchError, match=r"`tile` cannot have the shape \(-1,\)"):
        reverse(x, out, -21, groups=3)


class Pair(NamedTuple):
    key: pk.int32
    weight: pk.float32


def filled(shape, dtype, value):
    array = pk.shared(shape, dtype)
    if pk.local_id() == 0:
        for k in range(len(array)):
            array[k] = value(k)
    return array


@pk.kernel(group_size=4)
def mixed(out, n, FIXED: pk.constexpr):
    bytes_ = filled(n, np.uint8, lambda k: k + 1)
    pairs = filled(n + 1, Pair, lambda k: Pair(k, 0.5 * k))
    fixed = pk.shared(FIXED, np.int16)
    wide = filled(2 * n, np.int64, lambda k: k << 33)
    t = pk.local_id()
    fixed[t], fixed[-1 - t] = t, -t
    pk.barrier()
    bytes_[-1] += 1
    pk.barrier()
    out[t] = bytes_[-1] + pairs[-1].key + int(pairs[2].weight) + wide[-1] + fixed[3] + fixed[-4]


@pytest.mark.parametrize("device", DEVICES)
def test_several_arrays_are_apart_and_aligned(device):
    for fixed in (9, 25_001) if device == "cuda-emu" else (9,):
        for n in (3, 5):
            out = np.zeros(4, np.int64)
            mixed(out, n, fixed, groups=1, device=device)
            assert out.tolist() == [(n + 4) + n + 1 + (2 * n - 1 << 33)] * 4


@pk.kernel(group_size=4)
def transposing(a, out, skip):
    if not skip:
        rows, columns = a.shape
        tile = pk.shared((rows, columns + 1 - 2 * skip), a.dtype)
        for i in range(pk.local_id(), rows, 4):
            for j in range(columns):
                tile[i, j] = a[i, j]
        pk.barrier()
        for j in range(pk.local_id(), columns, 4):
            for i in range(rows):
                out[j, i] = tile.T[j][i]


@pytest.mark.parametrize("device", DEVICES)
def test_two_axes_and_a_branch_that_is_not_taken(device):
    a, out = np.arange(35, dtype=np.int32).reshape(5, 7), np.zeros((7, 5), np.int32)
    transposing(a, out, 1000, groups=1, device=device)
    assert not out.any()
    transposing(a, out, 0, groups=1, device=device)
    np.testing.assert_array_equal(out, a.T)


@pk.kernel(group_size=4)
def marking(where, rows, columns):
    marks = pk.shared((rows, columns), np.int32)
    marks[1, where[pk.local_id()]] = pk.local_id()
    pk.barrier()
    where[pk.local_id()] = marks[1, 0]


@pytest.mark.parametrize("device", DEVICES)
def test_indices_are_checked_against_the_shape(device):
    for columns in (3, 0):
        with pytest.raises(IndexError, match="marks"):
            marking(np.arange(4, dtype=np.int32), 2, columns, groups=1, device=device)
    with pytest.raises(pk.LaunchError, match=r"the shape \(-2, -4\)"):
        marking(np.arange(4, dtype=np.int32), -2, -4, groups=1, device=device)


def test_sim_names_the_element_of_a_race():
    with pytest.raises(pk.KernelError, match=re.escape("race on `marks[1, 2]`")):
        marking(np.array([0, 1, 2, 2], np.int32), 2, 5, groups=1, device="sim")


def test_a_shape_that_can_be_a_constant_stays_one():
    size = 12

    @pk.kernel(group_size=4)
    def constant(out):
        out[0] = filled(size, out.dtype, lambda k: k)[3] + filled(5, out.dtype, lambda k: k)[1]

    text = constant.source("cuda", np.zeros(1, np.int32))
    assert "extern __shared__" not in text and text.count("__shared__") == 2


def test_a_field_of_a_dataclass_is_an_argument():
    @dataclasses.dataclass
    class Settings:
        size: int

    @pk.kernel(group_size=4)
    def by_field(out, settings):
        out[0] = filled(settings.size, out.dtype, lambda k: k)[3]

    assert "extern __shared__" in by_field.source("cuda", np.zeros(1, np.int32), Settings(12))


def test_a_shape_that_only_the_device_knows_is_refused():
    @pk.kernel
    def from_memory(x):
        x[0] = pk.shared(x[0], x.dtype)[0]

    with pytest.raises(pk.CompileError, match="must be known before the kernel runs"):
        from_memory(np.ones(1, np.int32), groups=1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_shape_may_use_the_counter_of_an_unrolled_loop(device):
    def tile_of(n):
        return pk.shared(n, pk.float32)

    @pk.kernel(group_size=4)
    def lengths(out, n):
        for k in pk.unroll(range(1, 9)):
            tile = tile_of(n * k)
            tile[-1 - pk.local_id()] = k
            pk.barrier()
            if pk.local_id() == 0:
                out[k] = tile[-4] + len(tile)
            pk.barrier()

    out = np.zeros(9, np.float32)
    lengths(out, 4, groups=1, device=device)
    assert out.tolist() == list(range(0, 45, 5))
