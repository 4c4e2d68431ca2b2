"""The workloads in NumPy. These also give the results that the others must match."""

import numpy as np


def saxpy(x, y):
    y += np.float32(2) * x


def stencil(a, out):
    out[1:-1, 1:-1] = 0.2 * (
        a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    )


def total(x, out):
    out[0] = x.sum()


def transpose(a, out):
    out[...] = a.T


def matmul(a, b, out):
    np.matmul(a, b, out=out)


def histogram(x, counts):
    counts[...] = np.bincount(x, minlength=len(counts))
