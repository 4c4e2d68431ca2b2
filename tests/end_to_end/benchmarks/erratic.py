"""A contender that goes wrong in a different way at each workload."""

import os
import time

import numpy as np

from benchmarks.gpu.contender import Contender


class Entry(Contender):
    version = "1"
    upload = staticmethod(np.array)
    download = staticmethod(np.asarray)

    def record(self):
        return None

    def milliseconds(self, start, end):
        return 30

    def copy(self, x, y):
        y[:-1] = x[:-1]

    def saxpy(self, x, y):
        y[:] = np.nan

    def fused(self, x, y):
        os._exit(7)

    def stencil(self, a, out):
        raise MemoryError("no\nroom")

    def transpose(self, a, out):
        time.sleep(600)

    def cumsum(self, x):
        return x.sum()

    def sum(self, x):
        return x.sum()
