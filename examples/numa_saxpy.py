"""saxpy on a machine with several memory nodes, with its pages placed by first touch.

    POLYKERN_PIN_THREADS=1 python examples/numa_saxpy.py

Linux puts a page on the node of the thread that first writes it. Arrays that one thread fills all
land on one node, whose bandwidth every core must then share. A kernel with the same range as
saxpy's puts each page beside the thread that will use it; pinning keeps the thread there. With
one node, or on a GPU, the two run alike.
"""

import argparse
from pathlib import Path

import numpy as np

import polykern as pk

PERIOD = 1024  # small whole numbers keep the sums exact


@pk.kernel
def first_touch(x, y):
    i = pk.global_id()
    x[i] = i % PERIOD
    y[i] = 1


@pk.kernel
def saxpy(a, x, y):
    i = pk.global_id()
    y[i] = a * x[i] + y[i]


def filled_by_one_thread(n, device):
    x, y = np.resize(np.arange(PERIOD, dtype=np.float32), n), np.ones(n, np.float32)
    return pk.asarray(x, device=device), pk.asarray(y, device=device)


def filled_by_first_touch(n, device):
    x, y = pk.empty(n, device=device), pk.empty(n, device=device)  # addresses, with no pages yet
    first_touch(x, y, ndrange=n)
    return x, y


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
    parser.add_argument("--size", type=int, default=1 << 25, help="elements; exceed the caches")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    device, n = pk.device(options.device), options.size

    nodes = len(list(Path("/sys/devices/system/node").glob("node[0-9]*"))) or "unknown"
    print(f"saxpy of {n:,} floats on {device.name}; the host's memory nodes: {nodes}")
    # Both pairs exist at once: memory that is freed and used again keeps its first place.
    pairs = {
        "first touch": filled_by_first_touch(n, device),
        "one thread": filled_by_one_thread(n, device),
    }

    def measure(name, x, y):
        time = milliseconds(device, lambda: saxpy(2.0, x, y, ndrange=n), options.repeats)
        expected = 1 + 2 * (1 + options.repeats) * (np.arange(n, dtype=np.int32) % PERIOD)
        np.testing.assert_array_equal(y.numpy(), expected)
        print(f"  {name:12}{time:9.3f} ms {3 * x.nbytes / time / 1e6:8.1f} GB/s")

    for name, (x, y) in pairs.items():
        measure(name, x, y)
    print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
