"""`pk.profile` against counts worked out on paper."""

import numpy as np
import pytest

import polykern as pk

N = 64
WARPS = N * N // 32


def profiled(kernel, *arguments, device="sim", **launch):
    with pk.profile() as report:
        kernel(*arguments, device=device, **launch)
    return report


def line(report, text):
    (found,) = [line for line in report.lines if text in line.text]
    return found


def matrices(dtype=np.float32):
    return np.zeros((N, N), dtype), np.zeros((N, N), dtype)


@pk.kernel
def naive(a, out):
    i, j = pk.global_id()
    value = a[i, j]
    out[j, i] = value


@pk.kernel(group_size=(32, 32))
def tiled(a, out, PADDING: pk.constexpr):
    tile = pk.shared((32, 32 + PADDING), a.dtype)
    y, x = pk.local_id()
    row, column = pk.group_id()
    tile[y, x] = a[row * 32 + y, column * 32 + x]
    pk.barrier()
    out[column * 32 + y, row * 32 + x] = tile[x, y]


def test_naive_transpose():
    report = profiled(naive, *matrices(), ndrange=(N, N))
    read, write = line(report, "a[i, j]"), line(report, "out[j, i]")
    # 32 floats are 4 sectors if adjacent, and 32 if each is in another row.
    assert (read.sectors, read.fewest_sectors) == (4 * WARPS, 4 * WARPS)
    assert (write.sectors, write.fewest_sectors) == (32 * WARPS, 4 * WARPS)
    assert (report.sectors, report.bank_conflicts, report.idle_lanes) == (36 * WARPS, 0, 0)
    assert report.lines[0] is write
    text = str(report)
    assert "not a timing" in text and f"test_profile.py:{write.number}: out[j, i] = value" in text
    assert "4,096 sectors where 512 would do (8.0x)" in text and "a[i, j]" not in text


@pytest.mark.parametrize(("padding", "ways"), [(0, 32), (1, 1), (2, 2), (8, 8)])
def test_tiled_transpose(padding, ways):
    report = profiled(tiled, *matrices(), padding, groups=(2, 2))
    assert report.sectors == report.fewest_sectors == 8 * WARPS
    assert report.shared_requests == 2 * WARPS
    assert report.bank_conflicts == line(report, "tile[x, y]").bank_conflicts == (ways - 1) * WARPS


def test_wide_elements_go_to_the_banks_in_halves():
    report = profiled(tiled, *matrices(np.float64), 1, groups=(2, 2))
    assert (report.shared_requests, report.bank_conflicts) == (4 * WARPS, 0)


@pytest.mark.parametrize(
    ("stride", "offset", "sectors", "fewest"),
    [(1, 0, 4, 4), (1, 1, 5, 4), (2, 0, 8, 4), (4, 0, 16, 4), (16, 0, 32, 4), (0, 0, 1, 1)],
)
def test_strided_copy(stride, offset, sectors, fewest):
    @pk.kernel
    def gather(a, out, stride, offset):
        i = pk.global_id()
        value = a[i * stride + offset]
        out[i] = value

    a, out = np.zeros(2048, np.float32), np.zeros(96, np.float32)
    read = line(profiled(gather, a, out, stride, offset, ndrange=96), "stride")
    assert (read.sectors, read.fewest_sectors) == (3 * sectors, 3 * fewest)


def test_a_wide_load_is_one_access_if_it_is_aligned():
    @pk.kernel
    def quads(a, out, offset):
        i = pk.global_id()
        four = pk.load_vec(a, 4 * i + offset, 4)
        out[i] = four[0] + four[3]

    a, out = np.zeros(132, np.float32), np.zeros(32, np.float32)
    aligned = line(profiled(quads, a, out, 0, ndrange=32), "load_vec")
    assert (aligned.sectors, aligned.fewest_sectors) == (16, 16)
    assert line(profiled(quads, a, out, 1, ndrange=32), "load_vec").sectors == 3 * 16 + 17


@pytest.mark.parametrize(("device", "idle"), [("sim", 24), ("sim:8", 0), ("sim:64", 56)])
def test_divergence(device, idle):
    @pk.kernel(group_size=64)
    def some(out):
        k = pk.local_id()
        if k < 8:
            out[k] = 1

    report = profiled(some, np.zeros(8), groups=1, device=device)
    assert report.idle_lanes == line(report, "out[k]").idle_lanes == idle


def test_only_launches_on_sim_in_the_block_count():
    report = profiled(naive, *matrices(), ndrange=(N, N), device="cpu")
    naive(*matrices(), ndrange=(N, N), device="sim")
    assert not report.lines and 'device="sim"' in str(report)
