"""Each array operation is recorded whole or is refused: none reads an array meanwhile."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
from tests.runtime.devices.variants import step


@pk.fuse
def centred(x):
    return x - x.max()


def stored(key):
    def store(x):
        a = pk.asarray(x, copy=True)
        a[key(a)] = x[0, 1, ...]
        return a

    return store


def into(f, shape, dtype=np.int32):
    return lambda x: f(x, out=np.empty(shape, dtype))


# Each is given a view that NumPy could only flatten by copying it.
RECORDED = {
    "ufunc": lambda x: pk.add(x, x[0]),
    "fused": centred,
    "sum": lambda x: pk.sum(x, axis=1),
    "sum into a 0-D array": into(pk.sum, ()),
    "scan": pk.cumsum,
    "sort": lambda x: pk.sort(x, axis=None),
    "structs by key": lambda x: pk.sort_by_key(x[None], pk.map(complex, x, x)[None], axis=1)[1],
    "search": lambda x: pk.searchsorted(pk.sort(x[0]), x),
    "matmul": lambda x: pk.matmul(x, x.T),
    "flip": pk.flip,
    "conversion": lambda x: pk.asarray(x, np.float32),
    "element": lambda x: pk.asarray(x)[1, 2],
    "elements": lambda x: list(pk.asarray(x)[1])[2],
    "reshape": lambda x: pk.asarray(x).T.reshape(-1),
    "full_like": lambda x: pk.full_like(x, x[1, 1, ...]),
    "store": stored(lambda a: (slice(2), 0)),
    "store by a mask": stored(lambda a: a > 40),
    "gather": lambda x: pk.asarray(x)[:, pk.remainder(x[0], 5)],
    "gather by two": lambda x: pk.asarray(x).T[pk.remainder(x[0, :, None], 6), [0, -1]],
    "scatter": stored(lambda a: (1, a[0] % 5)),
}
SLOW = [pytest.mark.slow, pytest.mark.needs("clang")]


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.parametrize(
    ("device", "resident"),
    [
        ("cpu", False),
        ("cpu", True),
        pytest.param("cuda-emu", False, marks=SLOW),
        pytest.param("metal-emu", True, marks=SLOW),
    ],
)
def test_a_replay_gives_what_a_call_would(name, device, resident, monkeypatch):
    monkeypatch.setenv("POLYKERN_DEVICE", device)
    whole = pk.zeros((5, 9), np.int32) if resident else np.zeros((5, 9), np.int32)
    x = whole[::-1, 1:7]
    with pk.capture(device) as graph:
        result = RECORDED[name](x)
    for seed in (1, 2):
        whole[...] = np.random.default_rng(seed).integers(0, 99, (5, 9), np.int32)
        graph.replay()
        assert_array_equal(np.asarray(result), np.asarray(RECORDED[name](x)), strict=True)


def test_a_wild_index_is_a_fault_of_the_replay(device):
    x, index = (pk.asarray(np.int32(values), device=device) for values in ([5, 6], [1, 1 << 30]))
    with pk.capture() as graph:
        picked = x[index]
    with pytest.raises(IndexError, match=f"index {1 << 30} is out of bounds"):
        graph.replay()
        pk.synchronize(device)
    index[1] = -2
    graph.replay()
    assert picked.tolist() == [6, 5]


def test_long_rows_and_byte_swapped_keys_are_sorted():
    x = np.zeros(70_000, ">i4")
    with pk.capture() as graph:
        result = pk.sort(x)
    x[:] = np.random.default_rng(1).permutation(len(x))
    graph.replay()
    assert_array_equal(result, np.arange(len(x)))


REFUSED = {
    "numpy": lambda a: a.numpy(),
    "asarray": np.asarray,
    "float": lambda a: float(a[0]),
    "truth": lambda a: bool(a[0] > 0),
    "print": print,
    "one number": pk.sum,
    "mask": lambda a: a[a > 0],
    "bincount": pk.bincount,
    "NumPy's own": np.median,
    "init": lambda a: pk.scan(operator.add, a, init=np.array(1, np.int32)),
    "initial": lambda a: pk.max(a, initial=np.array(1), keepdims=True),
    "stacking": lambda a: pk.asarray([np.ones(2), np.ones(2)]),
    "range": lambda a: step(a, 1, ndrange=a[0]),
    "arange": lambda a: pk.arange(np.array(3)),
    "unseeded": lambda a: pk.random.rand(3),
    "synchronize": lambda a: pk.synchronize(),
    "stream": lambda a: pk.Stream(a.device).synchronize(),
    "event": lambda a: pk.Event().record(a.device),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_what_needs_a_value_on_the_host_is_refused(name, device):
    a = pk.asarray(np.ones(4, np.int32), device=device)
    with pytest.raises(pk.LaunchError, match="needs a value on the host"), pk.capture():
        REFUSED[name](a)
