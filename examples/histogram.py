"""A histogram of bytes, with atomics in global memory and then in shared memory.

Work-items that count the same value must take turns. When each group counts into bins of its own
and adds them to the result once, only that group's work-items compete, and in fast memory.
"""

import argparse

import numpy as np

import polykern as pk

BINS = 256
CHUNK = 16384  # values for each group


@pk.kernel
def histogram_global(values, counts):
    pk.atomic_add(counts, values[pk.global_id()], 1)


@pk.kernel(group_size=BINS)
def histogram_shared(values, counts):
    """Each work-item clears one bin, counts its share of a chunk, and hands in that bin."""
    bins = pk.shared(BINS, counts.dtype)
    own = pk.local_id()
    bins[own] = 0
    pk.barrier()
    start = pk.group_id() * CHUNK
    chunk = values[start : start + CHUNK]  # the last is shorter, as in NumPy
    for i in range(own, len(chunk), BINS):
        pk.atomic_add(bins, chunk[i], 1)
    pk.barrier()
    pk.atomic_add(counts, own, bins[own])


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
    parser.add_argument("--size", type=int, default=1 << 22, help="values")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    device, n = pk.device(options.device), options.size

    samples = np.random.default_rng(0).normal(128, 40, n).clip(0, BINS - 1).astype(np.uint8)
    values, counts = pk.asarray(samples, device=device), pk.empty(BINS, np.int32, device=device)
    print(f"Counting {n:,} bytes on {device.name}")

    def measure(kernel, **launch):
        def count():
            counts[:] = 0
            kernel(values, counts, **launch)

        time = milliseconds(device, count, options.repeats)
        np.testing.assert_array_equal(counts.numpy(), np.bincount(samples, minlength=BINS))
        print(f"  {kernel.__name__:17}{time:9.3f} ms {n / time / 1e6:8.2f} GB/s")

    measure(histogram_global, ndrange=n)
    measure(histogram_shared, groups=pk.cdiv(n, CHUNK))
    print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
