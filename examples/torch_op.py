"""One custom operator for PyTorch and JAX, with a kernel forward and a kernel backward.

The operator is the snake activation, x + sin(a x)² / a, with a learnt frequency `a` for each
channel. On `cuda` and `hip` the arrays live on that GPU. For other devices PyTorch's tensors live
on the CPU, and launches copy them.
"""

import argparse
import math
import operator

import numpy as np

import polykern as pk


@pk.kernel
def snake_forward(x, frequency, y):
    c, t = pk.global_id()
    y[c, t] = x[c, t] + math.sin(frequency[c] * x[c, t]) ** 2 / frequency[c]


@pk.kernel(group_size=128)
def snake_backward(x, frequency, grad_y, grad_x, grad_frequency):
    """A group for each channel, whose frequency gets a sum over time."""
    c = pk.group_id()
    a, total = frequency[c], 0
    for t in range(pk.local_id(), x.shape[1], pk.group_size()):
        sin, cos = math.sin(a * x[c, t]), math.cos(a * x[c, t])
        grad_x[c, t] = grad_y[c, t] * (1 + 2 * sin * cos)
        total += grad_y[c, t] * (2 * sin * cos * x[c, t] - sin**2 / a) / a
    total = pk.group_reduce(operator.add, total)
    if pk.local_id() == 0:
        grad_frequency[c] = total


@pk.op
def snake(x, frequency, device=None):
    y = pk.empty_like(x)
    snake_forward(x, frequency, y, ndrange=x.shape, device=device)
    return y


@snake.backward
def snake_gradients(grad_y, x, frequency, device):
    grads = pk.empty_like(x), pk.empty_like(frequency)
    snake_backward(x, frequency, grad_y, *grads, groups=len(x), device=device)
    return grads


def snake_with(library, x, frequency):
    return x + library.sin(frequency[:, None] * x) ** 2 / frequency[:, None]


def inputs(channels, samples, dtype):
    random = np.random.default_rng(0)
    return random.standard_normal((channels, samples), dtype), 0.5 + random.random(channels, dtype)


def in_pytorch(device, samples):
    import torch

    kind, _, index = device.name.partition(":")
    home = f"cuda:{index}" if kind in ("cuda", "hip") else "cpu"  # PyTorch calls ROCm "cuda" too

    def tensors(*sizes):
        return [torch.tensor(a, device=home, requires_grad=True) for a in inputs(*sizes)]

    x, frequency = tensors(16, samples, np.float32)

    def with_gradients(y):
        return y, *torch.autograd.grad(y.square().sum(), (x, frequency))

    expected = with_gradients(snake_with(torch, x, frequency))
    for f in (snake, torch.compile(snake, fullgraph=True, backend="aot_eager")):
        found = with_gradients(f(x, frequency, device.name))
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
    print(f"On {device.name}, eager and compiled, the results agree with PyTorch's, gradients too.")

    if device.supports(pk.float64):
        torch.autograd.gradcheck(snake, (*tensors(2, 5, np.float64), device.name))
        print("gradcheck passes.")
    else:
        print(f"gradcheck needs float64, which {device.name} lacks.")


def in_jax(device, samples):
    import jax

    kind, _, index = device.name.partition(":")
    home = jax.devices(kind)[int(index or 0)]
    x, frequency = jax.device_put(inputs(16, samples, np.float32), home)

    def with_gradients(f):
        y, backward = jax.vjp(f, x, frequency)
        return y, *backward(2 * y)

    expected = with_gradients(lambda *arrays: snake_with(jax.numpy, *arrays))
    for found, wanted in zip(with_gradients(jax.jit(snake)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)
    print(f"On {device.name}, under jax.jit, the results agree with JAX's, gradients too.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=4096, help="samples in each channel")
    parser.add_argument("--jax", action="store_true", help="in place of PyTorch; on cpu or cuda")
    options = parser.parse_args()
    device = pk.device(options.device)
    if options.jax and device.name.partition(":")[0] not in ("cpu", "cuda"):
        parser.error(f"in JAX an operator runs on cpu or cuda, not on {device}")
    (in_jax if options.jax else in_pytorch)(device, options.size)


if __name__ == "__main__":
    main()
