"""A custom PyTorch operation, with one kernel forward and one backward.

The operation is the snake activation, x + sin(a x)² / a, with a learnt frequency `a` for each
channel. Kernels take tensors as they are, with any strides. On `cuda` and `hip` they run in order
on PyTorch's current stream; for other devices the tensors live on the CPU, and launches copy them.
"""

import argparse
import math
import operator

import torch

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


class Snake(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, frequency, device=None):
        y = torch.empty_like(x)
        snake_forward(x, frequency, y, ndrange=x.shape, device=device)
        ctx.save_for_backward(x, frequency)
        ctx.device = device
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad_y):
        x, frequency = ctx.saved_tensors
        grads = torch.empty_like(x), torch.empty_like(frequency)
        snake_backward(x, frequency, grad_y, *grads, groups=len(x), device=ctx.device)
        return *grads, None


def snake_with_torch(x, frequency):
    return x + torch.sin(frequency[:, None] * x) ** 2 / frequency[:, None]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=4096, help="samples in each channel")
    options = parser.parse_args()
    device = pk.device(options.device)
    kind, _, index = device.name.partition(":")
    home = f"cuda:{index}" if kind in ("cuda", "hip") else "cpu"  # PyTorch calls ROCm "cuda" too
    torch.manual_seed(0)

    def inputs(channels, samples, dtype):
        x = torch.randn(channels, samples, dtype=dtype, device=home)
        frequency = 0.5 + torch.rand(channels, dtype=dtype, device=home)
        return x.requires_grad_(), frequency.requires_grad_()

    x, frequency = inputs(16, options.size, torch.float32)
    results = []
    for y in (Snake.apply(x, frequency, device), snake_with_torch(x, frequency)):
        results.append([y, *torch.autograd.grad(y.square().sum(), (x, frequency))])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
    print(f"On {device.name}, the results agree with PyTorch, and so do both gradients.")

    if device.supports(pk.float64):
        torch.autograd.gradcheck(Snake.apply, (*inputs(2, 5, torch.float64), device))
        print("gradcheck passes.")
    else:
        print(f"gradcheck needs float64, which {device.name} lacks.")


if __name__ == "__main__":
    main()
