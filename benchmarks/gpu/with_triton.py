"""Triton's kernels, in its own style: a program works on a whole block."""

import os

import triton
import triton.language as tl

from benchmarks.gpu.with_torch import OnTensors


@triton.jit
def saxpy(a, x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@triton.jit
def fused(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a, b = tl.load(x + i, mask=i < n), tl.load(y + i, mask=i < n)
    tl.store(out + i, tl.sqrt_rn(a * a + b * b), mask=i < n)


@triton.jit
def stencil(a, out, rows, cols, BLOCK: tl.constexpr):
    i = tl.program_id(1)
    j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = (i > 0) & (i < rows - 1) & (j > 0) & (j < cols - 1)
    centre = a + i * cols + j
    value = tl.load(centre, mask=inside)
    value += tl.load(centre - cols, mask=inside) + tl.load(centre + cols, mask=inside)
    value += tl.load(centre - 1, mask=inside) + tl.load(centre + 1, mask=inside)
    tl.store(out + i * cols + j, 0.2 * value, mask=inside)


@triton.jit
def transpose(a, out, rows, cols, BLOCK: tl.constexpr):
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (i < rows) & (j < cols)
    tl.store(out + j * rows + i, tl.load(a + i * cols + j, mask=inside), mask=inside)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + i, mask=i < n, other=0.0)), sem="relaxed")


@triton.jit
def product(a, b, out, rows, inner: tl.constexpr, cols, BLOCK: tl.constexpr):
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range((inner + 31) // 32):
        k = step * 32 + tl.arange(0, 32)
        left = tl.load(a + i * inner + k[None, :], (i < rows) & (k[None, :] < inner), 0.0)
        right = tl.load(b + k[:, None] * cols + j, (k[:, None] < inner) & (j < cols), 0.0)
        acc = tl.dot(left, right, acc, input_precision="ieee")
    tl.store(out + i * cols + j, acc, mask=(i < rows) & (j < cols))


def _blocks(array, block):
    return tuple(triton.cdiv(n, block) for n in reversed(array.shape))


class Entry(OnTensors):
    version = triton.__version__

    def __init__(self, device):
        super().__init__(device)
        if not os.environ.get("TRITON_INTERPRET"):
            self.require("cuda", "hip")

    def saxpy(self, x, y):
        saxpy[_blocks(x, 1024)](2.0, x, y, len(x), BLOCK=1024)

    def fused(self, x, y):
        out = x.new_empty(x.shape)
        fused[_blocks(x, 1024)](x, y, out, len(x), BLOCK=1024)
        return out

    def stencil(self, a, out):
        rows, cols = a.shape
        stencil[triton.cdiv(cols, 1024), rows](a, out, rows, cols, BLOCK=1024)

    def transpose(self, a, out):
        transpose[_blocks(a, 64)](a, out, *a.shape, BLOCK=64)

    def total(self, x, out):
        total[_blocks(x, 8192)](x, out, len(x), BLOCK=8192, num_warps=8)

    def product(self, a, b, out):
        product[_blocks(out, 64)](a, b, out, *a.shape, b.shape[1], BLOCK=64)
