"""Copies that overlap kernels, with streams and pinned memory.

The data goes to the device, through a kernel and back, a chunk at a time. On one stream those
steps take turns. On three, a GPU can upload one chunk while it computes a second and downloads a
third. A copy is only queued if the host's array is pinned; with any other, the host waits for it.
`cpu` and `sim` finish work as it is queued, so they gain nothing.
"""

import argparse
import time

import numpy as np

import polykern as pk

TERMS = 32


@pk.kernel
def exponential(x):
    """A Taylor series, in place: some arithmetic for the copies to hide behind."""
    i = pk.global_id()
    total = 1
    for k in range(TERMS, 0, -1):
        total = 1 + total * x[i] / k
    x[i] = total


def pipeline(inputs, outputs, streams, buffers):
    """Seconds for all the chunks. A stream keeps its order, so its buffer is safe to reuse."""
    start = time.perf_counter()
    for k, (source, result) in enumerate(zip(inputs, outputs, strict=True)):
        stream, buffer = streams[k % len(streams)], buffers[k % len(streams)]
        pk.copy(buffer, source, stream)
        exponential(buffer, ndrange=len(buffer), stream=stream)
        pk.copy(result, buffer, stream)
    for stream in streams:
        stream.synchronize()  # only now may the host read `outputs`
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=1 << 20, help="elements in a chunk")
    parser.add_argument("--chunks", type=int, default=12)
    options = parser.parse_args()
    device, shape = pk.device(options.device), (options.chunks, options.size)

    inputs = pk.pinned_empty(shape, np.float32, device=device)
    outputs = pk.pinned_empty(shape, np.float32, device=device)
    inputs[:] = np.random.default_rng(0).random(shape, np.float32)
    print(f"{options.chunks} chunks of {options.size:,} floats through {device.name}")
    for count in (1, 3):
        streams = [pk.Stream(device) for _ in range(count)]
        buffers = [pk.empty(options.size, device=device) for _ in streams]
        pipeline(inputs[:count], outputs[:count], streams, buffers)  # compiles
        outputs[:] = 0
        seconds = pipeline(inputs, outputs, streams, buffers)
        np.testing.assert_allclose(outputs, np.exp(inputs), rtol=1e-5)
        print(f"  streams: {count} {1000 * seconds:9.3f} ms")
    print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
