"""`a[i]` behaves as NumPy's scalar does, and no write is lost in a copy."""

import collections
import copy
import operator
import pickle
import random
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
from polykern.runtime.devices import queues

both_devices = pytest.mark.parametrize("device", ["cpu", "sim"])


class Point(NamedTuple):
    x: pk.float32
    y: pk.int32


def swap(a, m):
    a[0], a[1] = a[1], a[0]
    m[0, 1], m[np.int64(1), -1] = m[np.int64(1), -1], m[0, 1]
    a[np.array(2)], a[3] = a[3], a[np.array(2)]


def running_sums(a, m):
    total, totals = a[0], []
    for k in (1, 2, 3):
        totals.append(total)
        total += a[k]
    return [*totals, total]


def saved_pivot(a, m):
    pivot = m[0, 0]
    for row in m:
        row //= pivot


def in_place(a, m):
    a[0] += 1
    a[1] *= 1.5
    m[1, 1] -= a[0]
    first = kept = a[0].copy()
    first += 1
    return [first, kept]


def iteration(a, m):
    saved = list(a)
    for i, value in enumerate(a[:-1]):
        a[i + 1] += value
    return saved


def shuffle(a, m):
    random.Random(0).shuffle(a)


def elements_as_indices(a, m):
    row = m[a[1]]
    row *= 2
    m[a[1] - 1, a[1] :][:] = 0
    a[a[1]] = 7
    return [*a[[a[3], a[0]]], *[5] * a[3]]


def views(a, m):
    view = a[1, ...]
    view += 5
    value = view[()]
    m[:1, :1].squeeze()[...] = 9
    a[()][1] = 0
    return [value, view]


def hashing(a, m):
    return [len(set(a)), collections.Counter(m.ravel())[2], a[0] in {3}]


@both_devices
@pytest.mark.parametrize(
    "idiom",
    [
        *(swap, running_sums, saved_pivot, in_place, iteration, shuffle),
        *(elements_as_indices, views, hashing),
    ],
)
def test_idioms_give_what_they_give_in_numpy(device, idiom):
    def run(make):
        a, m = make([3, 1, 0, 1]), make([[2, 4], [6, 2]])
        return [int(value) for value in idiom(a, m) or ()], a.tolist(), m.tolist()

    assert run(lambda values: pk.asarray(values, device=device)) == run(np.array)


@pk.kernel
def set_to_one(out):
    out[()] = 1


@both_devices
def test_an_element_refuses_every_write(device):
    a = pk.zeros(2, device=device)
    for _ in range(2):  # so that the launch below follows a warm one
        set_to_one(a[1, ...], ndrange=1)
    for write in (
        lambda: set_to_one(a[0], ndrange=1),
        lambda: a[0].fill(1),
        lambda: next(iter(a)).fill(1),
        lambda: pk.add(a[1], 1, out=a[0]),
        lambda: pk.copy(a[0], a[1]),
        lambda: np.copyto(a[0], 1),
        lambda: np.add.at(a[0], (), 1),
    ):
        with pytest.raises(pk.Error, match="read-only"):
            write()
    own = pk.asarray(a[0])
    alias = own
    own += 2
    assert (a.tolist(), alias.item()) == ([0, 1], 2)


@both_devices
def test_a_struct_element_refuses_writes_to_its_fields(device):
    p = pk.asarray(np.array([(1, 2), (3, 4)], pk.dtype(Point)), device=device)
    with pytest.raises(ValueError, match="read-only"):
        p[0]["x"] = 5
    with pytest.raises(ValueError, match="read-only"):
        p[0]["y"] += 5
    with pytest.raises(ValueError, match=r"write a\['x'\]\[i\]"):
        p[0].x = 5
    y = p[0]["y"]
    y += 1
    p[0], p[1] = p[1], p[0]
    p["x"][0], p[1, ...]["y"] = 7, y
    assert p.tolist() == [(7, 4), (1, 3)]


def test_reading_elements_does_not_wait(monkeypatch):
    a, waits = pk.arange(300, device="sim"), []
    with monkeypatch.context() as patch:
        patch.setattr(queues.Queue, "synchronize", waits.append)
        a[0], a[1] = a[1], a[0]
        saved = list(a)
    assert not waits
    assert len({element._memory for element in saved}) == 2
    assert [int(element) for element in saved] == [1, 0, *range(2, 300)]


def test_a_copy_of_an_element_is_still_a_scalar():
    element = pk.arange(3)[2]
    for other in (copy.deepcopy(element), pickle.loads(pickle.dumps(element))):
        kept = other
        other += 1
        assert (kept.item(), other.item()) == (2, 3)


@pytest.mark.parametrize(
    "view",
    [
        np.asarray,
        np.ravel,
        np.transpose,
        np.ascontiguousarray,
        lambda a: np.asarray(a, np.float32),
        lambda a: np.split(a, 2)[0],
        lambda a: np.asfortranarray(a.T),
        lambda a: np.asarray(a.T, order="F"),
        lambda a: np.ravel(a.T, order="F"),
        lambda a: np.ravel(np.transpose(a.T)),
        lambda a: np.ravel(np.flip(a[::-1], 0)),
        lambda a: np.from_dlpack(a, device="cpu"),
    ],
)
def test_what_is_a_view_on_the_cpu_is_read_only_elsewhere(view):
    here, there = (pk.zeros((2, 2), device=device) for device in ("cpu", "sim"))
    view(here)[0] = 1
    assert here.any()
    with pytest.raises(ValueError, match="read-only"):
        view(there)[0] = 1


@both_devices
def test_numpy_copies_on_every_device_where_it_does_on_the_cpu(device):
    values = np.arange(24.0).reshape(2, 3, 4)
    ours, theirs = (x.transpose(1, 2, 0)[::-1] for x in (pk.asarray(values, device=device), values))
    for copied in (np.array, np.ravel, np.ascontiguousarray):
        result = copied(ours)
        assert result.flags.writeable and result.strides == copied(theirs).strides
        assert_array_equal(result, copied(theirs), strict=True)
    assert_array_equal(np.asarray(ours), theirs, strict=True)


@pytest.mark.parametrize(
    "view", [np.ravel, lambda a: np.transpose(a)[0], lambda a: np.split(a, 2)[0]]
)
def test_a_ufuncs_at_refuses_numpys_view_of_a_download(view):
    seen = view(pk.ones((2, 2), device="sim"))
    with pytest.raises(ValueError, match="read-only download"):
        np.add.at(seen, [0, 0], 1)
    own = seen.copy()
    np.add.at(own, [0, 0], 1)
    own += seen
    assert (own.flat[0], seen.flat[0]) == (4, 1)
    assert type(seen + 1) is type(pickle.loads(pickle.dumps(seen))) is np.ndarray
    assert repr(seen) == repr(np.array(seen))
    total = pk.zeros(seen.shape, device="sim")
    alias = total[...]
    alias += seen
    assert total.all()
    assert pk.sum(seen, device="sim") == seen.sum() == seen.size


def test_objects_are_not_narrowed_to_a_python_float():
    assert pk.asarray(np.array([1 + 1e-12], object), dtype=float).tolist() == [1 + 1e-12]


@both_devices
@pytest.mark.parametrize(
    "copied",
    [
        np.array,
        np.copy,
        pk.Array.numpy,
        lambda a: np.asarray(a, np.float64),
        lambda a: np.asarray(a, copy=True),
        lambda a: np.from_dlpack(a, device="cpu", copy=True),
        np.random.default_rng(0).permutation,
    ],
)
def test_copies_are_there_to_write_to(device, copied):
    a = pk.zeros(3, device=device)
    copied(a)[0] = 1
    assert not a.any()


@both_devices
@pytest.mark.parametrize(
    "write",
    [
        lambda a: np.fill_diagonal(a, 7),
        lambda a: np.copyto(dst=a[::2], src=-1),
        lambda a: np.putmask(a, np.eye(3), 5),
        lambda a: np.subtract.at(a.T, ([0, 0], [1, 1]), 2),
        lambda a: np.add(a, 1, out=a, where=np.eye(3) > 0),
        lambda a: operator.setitem(a, 0, a[1]),
    ],
)
def test_numpys_writes_arrive(device, write):
    x = np.arange(9).reshape(3, 3)
    a = pk.asarray(x, device=device)
    write(a)
    write(x)
    assert_array_equal(a, x)


@both_devices
@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
def test_numpys_shuffles_lose_nothing(device, generator):
    x = np.arange(12)
    a = pk.asarray(x, device=device)
    generator(1).shuffle(a)
    generator(1).shuffle(x)
    assert_array_equal(a, x)
    with pytest.raises(ValueError, match="would lose rows"):
        generator(1).shuffle(a.reshape(6, 2))
    assert_array_equal(a, x)


@both_devices
def test_numpy_is_told_which_arrays_overlap(device):
    a = pk.arange(6, device=device)
    assert np.shares_memory(a[1:], a[::-2]) and np.may_share_memory(a[::2], a[1::2])
    assert not (np.shares_memory(a[::2], a[1::2]) or np.may_share_memory(a, a.copy()))
