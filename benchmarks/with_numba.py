"""The workloads as a careful CPU programmer writes them: parallel, blocked and privatised."""

import os

import numba
import numpy as np
from numba import prange

jit = numba.njit(parallel=True, fastmath=bool(os.environ.get("BENCHMARK_FAST_MATH")))

PARTS = 64


@jit
def _saxpy(a, x, y):
    for i in prange(len(x)):
        y[i] = a * x[i] + y[i]


def saxpy(x, y, a=np.float32(2)):  # noqa: B008
    _saxpy(a, x, y)


@jit
def stencil(a, out):
    rows, cols = a.shape
    for i in prange(1, rows - 1):
        for j in range(1, cols - 1):
            around = a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
            out[i, j] = np.float32(0.2) * around


@jit
def total(x, out):
    partial = np.empty(PARTS, np.float32)
    for part in prange(PARTS):
        piece = x[len(x) * part // PARTS : len(x) * (part + 1) // PARTS]
        acc = np.float32(0)
        for i in range(len(piece)):
            acc += piece[i]
        partial[part] = acc
    acc = np.float32(0)
    for part in range(PARTS):
        acc += partial[part]
    out[0] = acc


@jit
def transpose(a, out):
    rows, cols = a.shape
    for block in prange((cols + 31) // 32):
        for i0 in range(0, rows, 32):
            for j in range(block * 32, min(block * 32 + 32, cols)):
                source, target = a[i0 : i0 + 32, j], out[j, i0 : i0 + 32]
                for i in range(len(target)):
                    target[i] = source[i]


@jit
def matmul(a, b, out):
    rows, inner = a.shape
    for block in prange((rows + 31) // 32):
        out[block * 32 : block * 32 + 32] = 0
        for k0 in range(0, inner, 64):
            for i in range(block * 32, min(block * 32 + 32, rows)):
                target = out[i]
                for k in range(k0, min(k0 + 64, inner)):
                    factor, source = a[i, k], b[k]
                    for j in range(len(target)):
                        target[j] += factor * source[j]


@jit
def histogram(x, counts):
    private = np.zeros((PARTS, len(counts)), np.int32)
    for part in prange(PARTS):
        piece, own = x[len(x) * part // PARTS : len(x) * (part + 1) // PARTS], private[part]
        for i in range(len(piece)):
            own[np.uint32(piece[i])] += 1
    for b in range(len(counts)):
        count = 0
        for part in range(PARTS):
            count += private[part, b]
        counts[b] = count
