"""Softmax and layer normalisation, each fused into one kernel.

As array operations, each is five or more passes over memory, with a temporary after each. Here one
group takes a row, which stays in its cache, and `pk.group_reduce` combines what its work-items
found. `max` and `operator.add` are ordinary functions; any associative one will do.
"""

import argparse
import math
import operator

import numpy as np

import polykern as pk

GROUP = 128
EPSILON = 1e-5


@pk.kernel(group_size=GROUP)
def softmax(x, out):
    row, result = x[pk.group_id()], out[pk.group_id()]
    peak = -math.inf
    for j in range(pk.local_id(), len(row), GROUP):
        peak = max(peak, row[j])
    peak = pk.group_reduce(max, peak)

    total = 0
    for j in range(pk.local_id(), len(row), GROUP):
        result[j] = math.exp(row[j] - peak)  # at most 1, so nothing overflows
        total += result[j]
    total = pk.group_reduce(operator.add, total)

    # A work-item reads back only what it wrote itself, so this needs no barrier.
    for j in range(pk.local_id(), len(row), GROUP):
        result[j] /= total


def group_mean(f, row):
    """The mean of `f` over a row. A helper may take a function, and use its caller's group."""
    total = 0
    for j in range(pk.local_id(), len(row), GROUP):
        total += f(row[j])
    return pk.group_reduce(operator.add, total) / len(row)


@pk.kernel(group_size=GROUP)
def layer_norm(x, weight, bias, out):
    row, result = x[pk.group_id()], out[pk.group_id()]
    mean = group_mean(lambda v: v, row)
    variance = group_mean(lambda v: (v - mean) ** 2, row)
    scale = pk.rsqrt(variance + EPSILON)
    for j in range(pk.local_id(), len(row), GROUP):
        result[j] = (row[j] - mean) * scale * weight[j] + bias[j]


def unfused_softmax(xp, x):
    """`xp` is NumPy, for the reference, or polykern."""
    powers = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return powers / xp.sum(powers, axis=1, keepdims=True)


def unfused_layer_norm(xp, x, weight, bias):
    centred = x - xp.mean(x, axis=1, keepdims=True)
    variance = xp.mean(centred * centred, axis=1, keepdims=True)
    return centred / xp.sqrt(variance + EPSILON) * weight + bias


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
    parser.add_argument("--size", type=int, default=4096, help="elements in a row")
    parser.add_argument("--rows", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    device, random = pk.device(options.device), np.random.default_rng(0)
    print(f"{options.rows} rows of {options.size} floats on {device.name}")

    def measure(kernel, unfused, *inputs, atol):
        arrays = [pk.asarray(a, np.float32, device=device) for a in inputs]
        out = pk.empty_like(arrays[0])
        fused = milliseconds(device, lambda: kernel(*arrays, out, groups=len(out)), options.repeats)
        apart = milliseconds(device, lambda: unfused(pk, *arrays), options.repeats)
        np.testing.assert_allclose(out.numpy(), unfused(np, *inputs), rtol=1e-4, atol=atol)
        print(f"  {kernel.__name__:11}{fused:9.3f} ms fused, {apart:9.3f} ms as array operations")

    x = random.normal(100, 4, (options.rows, options.size))  # exp(100) is beyond float32
    weight, bias = random.normal(size=(2, options.size))
    measure(softmax, unfused_softmax, x, atol=0)
    measure(layer_norm, unfused_layer_norm, x, weight, bias, atol=1e-4)
    print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
