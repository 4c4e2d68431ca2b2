"""The arithmetic of views and of staging, against NumPy's, on random views."""

import math
import random

import numpy as np
import pytest

from polykern.runtime.launch import staging
from polykern.runtime.memory.storage import address_of, on_host
from polykern.runtime.memory.windows import Window
from polykern.transpiler.specialisation import Strided, layout_of


def random_key(rng, shape):
    def item(n):
        if n and rng.random() < 0.2:
            return rng.randrange(-n, n)
        ends = [rng.choice([None, None, rng.randint(-n - 1, n + 1)]) for _ in range(2)]
        return slice(*ends, rng.choice([None, None, -1, 2, -3, 7]))

    key = [item(n) for n in shape[: rng.randint(0, len(shape))]]
    key.insert(rng.randint(0, len(key)), None if rng.random() < 0.3 else ...)
    if any(item is ... for item in key):
        key = [item if isinstance(item, slice) or item is ... else slice(1) for item in key]
    return (*key, ...) if None in key else tuple(key)


def random_view(rng, base):
    view = base.view(rng.choice(["u1", "u2", "u4", "u4"]))[random_key(rng, base.shape)]
    view = view.transpose(rng.sample(range(view.ndim), view.ndim)) if rng.random() < 0.3 else view
    return np.broadcast_to(view, (2, *view.shape)) if rng.random() < 0.1 else view


def addresses(window):
    grids = np.indices(window.shape, sparse=True)
    offsets = sum(grid * stride for grid, stride in zip(grids, window.strides, strict=True))
    return np.ravel(window.offset + offsets)


def test_indexing_and_reshaping():
    rng, base = random.Random(0), np.arange(4 * 6 * 8, dtype="u4").reshape(4, 6, 8)
    for _ in range(2000):
        key = random_key(rng, base.shape)
        window, expected = Window.packed(base.shape, 4).indexed(key), base[key]
        assert window.shape == expected.shape
        assert (addresses(window) // 4).tolist() == expected.ravel().tolist()
        if expected.size:
            assert layout_of(Strided(base.dtype, *window[1:])) in ("rows", layout_of(expected))
            first = math.gcd(expected.size, rng.choice([1, 2, 3, 4, 6]))
            shape = (first, 1, expected.size // first)
            reshaped = window.reshaped(shape, 4)
            assert (reshaped is not None) == np.shares_memory(expected.reshape(shape), base)
            assert reshaped is None or (addresses(reshaped) == addresses(window)).all()


def test_transfers_keep_overlap_alignment_and_layout():
    rng, base = random.Random(1), np.zeros((5, 6, 16), "u4")
    for _ in range(1500):
        arrays = {name: random_view(rng, base) for name in "abc"}
        homes = {}  # of each byte of the host, in each array
        for number, transfer in enumerate(staging.transfers(arrays, "a", disjoint=False)):
            pairs = set()
            for name, _, window, _ in transfer.members:
                array = arrays[name]
                window = window._replace(shape=array.shape)
                here = addresses(Window(address_of(array), array.shape, array.strides))
                there, within = addresses(window), np.arange(array.itemsize)
                assert not (there % array.itemsize).any()
                staged = on_host(np.empty(transfer.size, "u1"), array.dtype, window)
                if layout_of(array) == "contiguous":
                    assert staged.flags.c_contiguous
                elif layout_of(array) == "rows" and array.shape[-1] > 1:
                    assert staged.strides[-1] == array.itemsize
                here, there = (np.add.outer(x, within).ravel().tolist() for x in (here, there))
                pairs |= set(zip(here, there, strict=True))
                homes[name] = number, set(here)
            assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
        for name in "bc":
            assert homes[name][0] == homes["a"][0] or not homes[name][1] & homes["a"][1]


@pytest.mark.parametrize(
    "keys",
    [
        [np.s_[:, 5]],
        [np.s_[1:, 5], np.s_[:-1, 5]],
        [np.s_[:, 4:7], np.s_[::-2, 5]],
        [np.s_[::10, ::100], np.s_[10::10, 100::100]],
    ],
)
def test_thin_views_of_a_large_array_stay_small(keys):
    big = np.empty((1000, 1000), np.float32)
    arrays = {name: big[key] for name, key in enumerate(keys)}
    (transfer,) = staging.transfers(arrays, [0], disjoint=False)
    assert transfer.size <= sum(array.nbytes for array in arrays.values())
