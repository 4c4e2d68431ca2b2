"""The quick test of a captured value never accepts what its fingerprint would refuse."""

import itertools
import math

import numpy as np
import pytest

from polykern.runtime.compile.aspects import quick_test
from polykern.runtime.compile.fingerprints import fingerprint

INTS = [True, 0, 1, 2**30, 2**31 - 1, 2**31, -(2**31) - 1, 2**63, 2**64, np.int32(1), np.int64(1)]
FLOATS = [0.0, -0.0, 1.0, 1j, np.float32(1), np.float64(1)]
OTHERS = ["a", "b", None, math, np, np.sin, math.sin, np.float32, int, lambda: 0, lambda: 1, (1,)]


@pytest.mark.parametrize("hidden", [False, True])
def test_what_passes_has_the_same_fingerprint(hidden):
    passed = [
        (fingerprint(a, hidden), fingerprint(b, hidden))
        for a, b in itertools.product([*INTS, *FLOATS, *OTHERS], repeat=2)
        if (test := quick_test(a, hidden)) and test(b)
    ]
    assert len(passed) > 20 and all(a == b for a, b in passed)
