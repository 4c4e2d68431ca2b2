"""A naive and a tiled transpose, with their bandwidths beside that of a plain copy.

Memory is fastest when neighbouring work-items touch neighbouring addresses. The naive kernel can
do that for its reads or its writes, but not both. The tiled one turns each tile round in shared
memory. With `--device sim`, `pk.profile()` also counts what each would waste on a GPU.
"""

import argparse

import numpy as np

import polykern as pk

TILE = 32
ROWS = 8  # of work-items in a group, so each moves TILE / ROWS elements


@pk.kernel
def copy(a, out):
    i, j = pk.global_id()
    out[i, j] = a[i, j]


@pk.kernel
def transpose_naive(a, out):
    i, j = pk.global_id()
    out[j, i] = a[i, j]


@pk.kernel(group_size=(ROWS, TILE))
def transpose_tiled(a, out):
    # The spare column puts the elements of a column in different banks.
    tile = pk.shared((TILE, TILE + 1), a.dtype)
    top, left = TILE * pk.group_id(0), TILE * pk.group_id(1)
    y, x = pk.local_id()
    rows, columns = a.shape
    for k in range(0, TILE, ROWS):
        if top + y + k < rows and left + x < columns:
            tile[y + k, x] = a[top + y + k, left + x]
    pk.barrier()
    for k in range(0, TILE, ROWS):
        if left + y + k < columns and top + x < rows:
            out[left + y + k, top + x] = tile[x, y + k]


def milliseconds(device, launch, repeats):
    """The mean time of a launch on the device's own clock, after a first one has compiled it."""
    launch()
    start = pk.Event().record(device)
    for _ in range(repeats):
        launch()
    return start.elapsed_time(pk.Event().record(device)) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=4096, help="rows; there are half the columns")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    device = pk.device(options.device)

    values = np.random.default_rng(0).random((options.size, options.size // 2), np.float32)
    a = pk.asarray(values, device=device)
    print(f"Transposing {a.shape[0]} x {a.shape[1]} floats on {device.name}")

    def measure(kernel, expected, **launch):
        out = pk.zeros(expected.shape, device=device)
        time = milliseconds(device, lambda: kernel(a, out, **launch), options.repeats)
        np.testing.assert_array_equal(out.numpy(), expected)
        print(f"  {kernel.__name__:16}{time:9.3f} ms {2 * a.nbytes / time / 1e6:8.1f} GB/s")
        if device.name.startswith("sim"):
            with pk.profile() as report:
                kernel(a, out, **launch)
            waste = report.sectors / report.fewest_sectors
            print(f"    {waste:.1f} x the fewest sectors, {report.bank_conflicts} bank conflicts")

    measure(copy, values, ndrange=a.shape)
    measure(transpose_naive, values.T, ndrange=a.shape)
    measure(transpose_tiled, values.T, groups=pk.cdiv(a.shape, TILE))
    print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
