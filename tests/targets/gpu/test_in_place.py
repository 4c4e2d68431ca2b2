"""What a file needs only once is written in its place, where that means the same."""

import numpy as np
import pytest

import polykern as pk
from tests import emulators  # noqa: F401

pytestmark = pytest.mark.needs("clang")


def run(kernel, *arrays, ndrange=1):
    """Gives the text, once its results have been found to be those of the interpreter."""
    found, expected = ([each.copy() for each in arrays] for _ in range(2))
    unchecked = pk.kernel(check=False)(kernel)
    unchecked(*found, ndrange=ndrange, device="cuda-emu")
    pk.kernel(kernel)(*expected, ndrange=ndrange, device="sim")
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(each, wanted)
    return unchecked.source("cuda", *arrays)


def take(cursor):
    cursor[0] += 1
    return cursor[0]


KEYS, ZEROS = np.array([-1, 2, -5], np.int32), np.zeros(5, np.int32)


def test_an_index_is_counted_from_the_end_once():
    def mark(keys, out):
        key = keys[pk.global_id()]
        out[key] += 1
        out[key] *= 3

    assert "if (key < 0) key += out_shape0;" in run(mark, KEYS, ZEROS, ndrange=3)


def test_an_index_with_another_use_keeps_its_sign():
    def mark(keys, out):
        key = keys[pk.global_id()]
        out[key] = key

    assert "out[from_end(key, out_shape0)] = key;" in run(mark, KEYS, ZEROS, ndrange=3)


def test_a_chain_that_wraps_converts_back_once():
    def mix(keys, out):
        total = 1
        for key in keys:
            total = total * 1000003 - int(key)
        out[0] = total

    assert "wrapping" not in run(mix, KEYS, np.zeros(1, np.int64))


def test_a_row_stays_where_it_was_taken():
    def walk(table, out):
        i = 0
        for v in table[i]:
            i = int(v) % 2
            out[0] += v
        for v in table[i]:
            out[1] += v

    table = np.arange(1, 19, dtype=np.int32).reshape(2, 9)
    assert "table[i * table_shape1 + v_index]" in run(walk, table, ZEROS)


def test_a_call_joins_an_expression_that_reads_no_memory():
    def calls(cursor, out):
        out[0] = 10 * take(cursor) + 1
        out[1] = take(cursor) - 10 * cursor[0]
        for k in range(4):
            if k < 2 or take(cursor) > 3:
                out[2] += k
            if k > 0 and take(cursor) > cursor[0] - k:
                out[3] += k

    text = run(calls, ZEROS, ZEROS.copy())
    assert "out[0] = 10 * take(cursor) + 1;" in text
    assert "if (k < 2 || take(cursor) > 3) {" in text
    assert text.count("= take(cursor);") == 2
