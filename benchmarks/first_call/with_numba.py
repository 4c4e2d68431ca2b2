import numba
import numpy as np


@numba.njit(parallel=True, cache=True)
def saxpy(a, x, y):
    for i in numba.prange(len(x)):
        y[i] = a * x[i] + y[i]


def run(x, y):
    saxpy(np.float32(2), x, y)
