"""Two maps of one file overlap as two views of one array do."""

import mmap

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.memory import file_maps

N = 3000


@pk.kernel
def carry(a, b):
    for k in range(len(b) - 1):
        b[k + 1] = a[k] + 1


@pytest.fixture(params=["listed", "by numpy"])
def file(request, tmp_path, monkeypatch):
    if request.param == "by numpy":
        monkeypatch.setattr(file_maps, "_KERNELS_LIST", str(tmp_path / "missing"))
    np.zeros(2 * N, np.int32).tofile(tmp_path / "two words")
    return tmp_path / "two words"


def mapped(file, mode="r+", start=0, length=N):
    return np.memmap(file, np.int32, mode, 4 * start, (length,))


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("view", [lambda a: a, np.asarray])
def test_a_write_is_seen_through_the_other_map(file, view, device):
    apart = view(mapped(file, "r")), view(mapped(file, start=N))
    for arguments in (apart, apart):  # a warm launch must not take the next for the same
        carry(*arguments, ndrange=1, device=device)
    assert (apart[1][1:] == 1).all()
    carry(view(mapped(file, "r")), b := view(mapped(file)), ndrange=1, device=device)
    assert b.tolist() == list(range(N))


def test_maps_of_which_neither_holds_both(file):
    expected = np.zeros(2 * N, np.int32)
    carry.__wrapped__(expected[1500 : 1500 + N], expected[1502 : 1502 + N])
    carry(mapped(file, "r", 1500), mapped(file, start=1502), ndrange=1)
    assert np.fromfile(file, np.int32).tolist() == expected.tolist()


def test_a_file_that_is_gone_cannot_be_mapped_again(tmp_path):
    np.zeros(2 * N, np.int32).tofile(file := tmp_path / "gone")
    a, b = mapped(file, "r"), mapped(file, start=1502)
    file.unlink()
    with pytest.raises(pk.LaunchError, match=r"`b` and `a` overlap in different maps of .*gone"):
        carry(a, b, ndrange=1)
    assert not b.any()


def test_maps_that_numpy_did_not_make(tmp_path):
    (tmp_path / "raw").write_bytes(bytes(4 * N))
    with open(tmp_path / "raw", "r+b") as stream:
        a, b = (np.frombuffer(mmap.mmap(stream.fileno(), 0), np.int32) for _ in range(2))
    carry(a, b, ndrange=1)
    assert b.tolist() == list(range(N))


def test_a_copy_on_write_map_is_apart(file):
    carry(a := mapped(file), b := mapped(file, "c"), ndrange=1)
    assert b[-1] == 1 and not a.any()


def test_the_library_reads_before_it_writes(file):
    a, b = mapped(file, "r"), mapped(file)
    b[:] = range(N)
    pk.copy(b[1:], a[:-1])
    pk.add(a[:-1], 1, out=b[1:], device="cpu")
    assert b.tolist() == [0, 1, *range(1, N - 1)]
    assert "restrict" not in carry.source("cuda", a, b)
