"""Splitting at barriers keeps every work-item's values and follows every path."""

import re
import threading

import numpy as np
import pytest

import polykern as pk
from tests.support.helpers import load_module
from tests.targets.cpu.harness import build, call, emit, run

LID = np.arange(8)


def in_one_group(kernel, *arguments, **options) -> str:
    return run(kernel, *arguments, extent=(1,), group_size=(8,), **options)


def test_keeps_only_what_it_cannot_compute_again():
    def kernel(x, out, n):
        s = pk.shared(8, np.int32)
        lid = pk.local_id()
        mirror = 7 - lid
        moved = lid + n
        loaded = x[lid]
        n = n + x[0]
        for _ in range(2):
            pk.barrier()
            n *= 2
        x[lid] = 0
        s[lid] = loaded
        pk.barrier()
        out[lid] = s[mirror] + 100 * loaded + 10_000 * moved + 1_000_000 * n

    out = np.zeros(8, np.int32)
    text = in_one_group(kernel, np.arange(1, 9, dtype=np.int32), out, 3)
    np.testing.assert_array_equal(out, 8 - LID + 100 * (LID + 1) + 10_000 * (LID + 3) + 16_000_000)
    assert set(re.findall(r"_Alignas\(64\) int (\w+)", text)) == {"s", "loaded"}


def test_uniform_load_sees_the_stores_before_it_and_not_those_after():
    def kernel(out):
        s = pk.shared(1, np.int32)
        lid = pk.local_id()
        s[0] = 5
        first = s[0]
        pk.barrier()
        if lid == 3:
            s[0] = 7
        pk.barrier()
        second = s[0]
        pk.barrier()
        s[0] = 9
        out[lid] = 10 * first + second

    out = np.zeros(8, np.int32)
    in_one_group(kernel, out)
    np.testing.assert_array_equal(out, 57)


def test_private_arrays_and_views_outlive_a_barrier():
    def kernel(a, b):
        lid = pk.local_id()
        own = pk.private((2, 3), np.int32, fill=lid)
        row, target = own[0], a
        if lid % 2:
            row, target = own[1], b
        pk.barrier()
        row[1] = 50
        pk.barrier()
        target[lid] = own[1, 1] + own[0, 2]

    a, b = np.zeros((2, 8), np.int32)
    in_one_group(kernel, a, b)
    assert (a.tolist(), b.tolist()) == ([0, 0, 4, 0, 8, 0, 12, 0], [0, 51, 0, 53, 0, 55, 0, 57])


def test_array_that_nothing_reads_any_more_is_gone():
    def kernel(out):
        rounds = pk.uniform(out[pk.local_id()])
        for _ in range(rounds):
            pk.barrier()
        out[pk.local_id()] = 5

    out = np.full(8, 3, np.int32)
    assert "rounds" not in in_one_group(kernel, out)
    np.testing.assert_array_equal(out, 5)


def rotate(s, value, rounds):
    lid = pk.local_id()
    for k in range(100):
        if k == rounds:
            return value, k
        s[lid] = value
        pk.barrier()
        value = s[(lid + 1) % 8]
        pk.barrier()
    return -1, -1


@pytest.mark.parametrize("optimise", [False, True])
def test_jumps_around_barriers(optimise):
    def kernel(out, stop):
        s = pk.shared(8, np.int32)
        lid = pk.local_id()
        value = lid
        for k in range(10):
            if k == 1:
                continue
            if k == pk.uniform(stop[lid]):
                break
            value, rounds = rotate(s, value, k)
            if lid < 2:
                continue
            out[lid] += rounds
        if lid == 7:
            return
        out[lid] += 100 * value

    out = np.zeros(8, np.int32)
    in_one_group(kernel, out, np.full(8, 4, np.int32), optimise=optimise)
    np.testing.assert_array_equal(out, 5 * (LID >= 2) + 100 * ((LID + 5) % 8) * (LID != 7))


def test_large_arrays_fit_a_small_stack():
    def kernel(out):
        s = pk.shared(60_000, np.int32)
        own = pk.private(4096, np.int32)
        lid = pk.local_id()
        for k in range(4096):
            own[k] = k + lid
        s[lid * 200] = lid
        pk.barrier()
        out[lid] = own[s[(255 - lid) * 200]]

    out = np.zeros(256, np.int32)
    emitted = emit(kernel, out, group_size=(256,))
    arguments = (build(emitted), emitted.plan, kernel, (out,), (1,))
    before = threading.stack_size(512 * 1024)
    try:
        thread = threading.Thread(target=call, args=arguments)
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    np.testing.assert_array_equal(out, 255)


def test_many_barriers_and_early_returns(tmp_path):
    lines = ["s = pk.shared(8, np.int32)", "lid = pk.local_id()", "v = lid"]
    for k in range(60):
        lines += ["s[lid] = v", "pk.barrier()", "v = s[(lid + 1) % 8] + 1", "pk.barrier()"]
        lines += [f"if n == {k}:", "    out[lid] = v", "    return"]
    text = "import numpy as np\nimport polykern as pk\ndef kernel(out, n):\n    "
    out = np.zeros(8, np.int32)
    source = in_one_group(load_module(tmp_path, text + "\n    ".join(lines)).kernel, out, 50)
    np.testing.assert_array_equal(out, (LID + 51) % 8 + 51)
    assert "noinline" in source


def test_long_plain_kernel_is_cut_into_functions(tmp_path):
    lines = ["i = pk.global_id()", "if i >= len(out):", "    return", "v = i"]
    lines += [f"v = (v * 3 + x[i + {k}]) & 0xFFFF" for k in range(600)] + ["out[i] = v"]
    text = "import polykern as pk\ndef kernel(x, out):\n    " + "\n    ".join(lines)
    x, out, expected = np.arange(608, dtype=np.int32), np.zeros(8, np.int32), LID
    source = run(load_module(tmp_path, text).kernel, x, out, extent=(11,))
    for k in range(600):
        expected = (expected * 3 + x[k : k + 8]) & 0xFFFF
    np.testing.assert_array_equal(out, expected)
    assert source.count("noinline") >= 4
