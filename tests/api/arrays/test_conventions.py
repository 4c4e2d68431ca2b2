"""What every function of the library does alike."""

import operator
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polykern as pk

INTS = np.array([3, 0, 4, 1], np.int32)
FLOATS = INTS.astype(np.float32)


def on_sim(x):
    return pk.asarray(x, device="sim")


def test_pythons_floats_are_not_rounded_beside_doubles():
    tenth = on_sim(np.array([0.1]))
    assert (tenth == [0.1]).all()
    assert pk.matmul(on_sim(np.ones(1)), [0.1]) == 0.1
    assert pk.add([0.1], 0, out=pk.empty_like(tenth)).tolist() == [0.1]
    assert pk.bincount([0, 1], [0.1, 0.2], device="sim").tolist() == [0.1, 0.2]
    assert (on_sim(FLOATS) + [0.1]).dtype == np.float32  # noqa: RUF005


def test_converting_to_pythons_float_gives_doubles():
    tenth = on_sim(np.array([0.1]))
    for result in (
        tenth.astype(float),
        tenth.view(float),
        tenth.cumsum(dtype=float),
        tenth.sum(dtype=float, keepdims=True),
        tenth.astype(complex),
    ):
        assert result.tolist() == [0.1]


def test_a_captured_array_chooses_the_device():
    table = on_sim(np.array([5, 1, 7, 0, 2], np.int32))
    assert pk.map(lambda k: (table[k], k), INTS, out=(None, None))[0].tolist() == [0, 5, 2, 1]
    assert pk.mapreduce(lambda k: table[k], operator.add, INTS) == 8
    assert pk.reduce(lambda a, b: a + b + table[1], INTS) == 11
    assert pk.scan(lambda a, b: a + b + table[1], INTS).tolist() == [3, 4, 9, 11]
    assert pk.sort(INTS, key=lambda k: table[k]).tolist() == [3, 1, 4, 0]
    with pytest.raises(pk.LaunchError, match="one device"):
        pk.sort(INTS, key=lambda k: table[k], device="cpu")


def test_out_may_be_what_op_captures():
    out = np.arange(10, dtype=np.float32)
    pk.reduce(lambda a, b: a + b + out[1], np.ones((3, 10), np.float32), axis=0, out=out)
    assert out.tolist() == [5] * 10


def test_reduce_and_scan_take_the_same_arguments():
    def both(a, b):
        return a[0] + b[0], max(a[1], b[1])

    pair = on_sim(FLOATS), on_sim(INTS)
    assert pk.reduce(both, pair, init=(1, 0)) == (9, 4)
    assert [x[-1].item() for x in pk.scan(both, pair, init=(1, 0))] == [9, 4]
    for init in (np.array(3.5, np.float32), on_sim(3.5)):
        assert pk.reduce(pk.max, pair[0], init) == 4
        assert pk.scan(pk.max, pair[0], init).tolist() == [3.5, 3.5, 4, 4]


@pytest.mark.parametrize(
    "call",
    [
        lambda a: pk.map(lambda x, y: x, a),
        lambda a: pk.map(lambda x: None, a),
        lambda a: pk.map(lambda x: x.missing, a),
        lambda a: pk.foreach(lambda i, j: None, 3, device="sim"),
        lambda a: pk.reduce(lambda x: x, a),
        lambda a: pk.mapreduce(lambda x: "x", operator.add, a),
        lambda a: pk.scan(lambda x, y: (x, y), a),
        lambda a: pk.sort(a, key=lambda: 0),
    ],
)
def test_an_error_points_at_the_users_function(call):
    with pytest.raises(pk.CompileError) as caught:
        call(on_sim(FLOATS))
    assert __file__ in str(caught.value)
    assert "_arrays" not in str(caught.value) and "operands" not in str(caught.value)


def test_a_number_that_does_not_fit_is_named_as_it_was_passed():
    small = on_sim(INTS.astype(np.uint8))
    with pytest.raises(OverflowError, match="`x2` is 300"):
        small + 300
    with pytest.raises(OverflowError, match=r"`arrays\[1]` is -1"):
        pk.map(operator.add, small, -1)


@pytest.mark.parametrize(
    "call",
    [
        *(lambda f=f: f(None) for f in (pk.sort, pk.argsort, pk.cumsum, pk.flip, pk.bincount)),
        lambda: pk.compress(None, INTS),
        lambda: pk.sort(INTS, out=np.zeros(4, "U3")),
        lambda: pk.sum(FLOATS, out=np.zeros((), "f4, f4")),
        lambda: pk.scan(pk.sum, INTS),
        lambda: pk.Array([1, 2]),
    ],
)
def test_what_is_no_array_is_a_type_error(call):
    with pytest.raises(TypeError) as caught:
        call()
    assert isinstance(caught.value, pk.Error)


def test_methods_take_numpys_arguments():
    x = np.array([[2.5, 0, 1.26], [0.5, 15, -3.5]], np.float32)
    for method in (
        lambda a: a.argsort(0),
        lambda a: a.argsort(kind="stable"),
        lambda a: a.round(),
        lambda a: a.round(1),
        lambda a: a.astype(np.int32).round(),
        lambda a: a.astype(np.int32).round(-1),
        lambda a: a.nonzero()[1],
        lambda a: a.mT,
    ):
        np.testing.assert_array_equal(method(on_sim(x)).numpy(), method(x), strict=True)
    assert round(on_sim(x)[0, 0]) == 2


def test_threads_share_the_library():
    def check(k):
        x = np.random.default_rng(k).integers(0, 99, 5000 + k, np.int32)
        assert pk.mapreduce(lambda v: v * k, operator.add, x, init=k) == x.sum() * k + k
        assert (pk.cumsum(x) == x.cumsum()).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(12)))


def test_the_number_of_threads_changes_no_sum():
    program = """
import numpy as np, polykern as pk
x = np.random.default_rng(0).standard_normal((1500, 1001), np.float32)
for y in pk.sum(x), pk.sum(x, 0), pk.sum(x, 1), pk.cumsum(x)[::999]:
    print(y.tobytes().hex())
"""

    def printed(threads):
        env = os.environ | {"POLYKERN_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", program], env=env)

    assert printed("1") == printed("3")
