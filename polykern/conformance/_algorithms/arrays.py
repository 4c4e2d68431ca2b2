"""Elementwise work, indexing and creation."""

import numpy as np

import polykern as pk
from polykern.conformance._algorithms import Checks

checks = Checks()


@checks.add
def transposed_copy(device):
    x = np.arange(35, dtype=np.int32).reshape(5, 7)
    yield pk.asarray(x, device=device).T.reshape(-1), x.T.reshape(-1)
