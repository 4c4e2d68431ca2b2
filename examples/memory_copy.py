"""The smallest kernel, a copy, with its size known at run time and at compile time.

A dynamic size is an argument, so one compilation serves every array. A `pk.constexpr` is written
into the source: the vendor's compiler can fold it and unroll by it, and each new value compiles
again. `--source cuda` prints both.
"""

import argparse

import numpy as np

import polykern as pk


@pk.kernel
def copy_dynamic(dst, src):
    """One element for each work-item. polykern picks the group size and writes the guard."""
    i = pk.global_id()
    dst[i] = src[i]


@pk.kernel(group_size=256)
def copy_static(dst, src, SIZE: pk.constexpr, ITEMS: pk.constexpr):
    """`ITEMS` elements for each work-item, spaced so that neighbours copy neighbours."""
    first = pk.group_id() * pk.group_size() * ITEMS + pk.local_id()
    for k in pk.unroll(range(ITEMS)):
        i = first + k * pk.group_size()
        # Only a size that is not whole groups needs a guard; for the others, none is emitted.
        if SIZE % (pk.group_size() * ITEMS) == 0 or i < SIZE:
            dst[i] = src[i]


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
    parser.add_argument("--size", type=int, default=1 << 24, help="elements")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--source", metavar="TARGET", help="print the kernels for this target")
    options = parser.parse_args()
    device, n = pk.device(options.device), options.size

    values = np.random.default_rng(0).random(n, np.float32)
    src, dst = pk.asarray(values, device=device), pk.empty(n, device=device)
    launches = {
        "dynamic": lambda: copy_dynamic(dst, src, ndrange=n),
        "static": lambda: copy_static(dst, src, SIZE=n, ITEMS=4, groups=pk.cdiv(n, 256 * 4)),
    }
    print(f"Copying {n:,} floats on {device.name}")
    for name, launch in launches.items():
        dst[:] = -1
        time = milliseconds(device, launch, options.repeats)
        np.testing.assert_array_equal(dst.numpy(), values)
        print(f"  {name:8}{time:9.3f} ms {2 * src.nbytes / time / 1e6:8.1f} GB/s")
    print("The results agree with NumPy.")

    if options.source:
        print(copy_dynamic.source(options.source, dst, src))
        print(copy_static.source(options.source, dst, src, SIZE=n, ITEMS=4))


if __name__ == "__main__":
    main()
