"""Every case matches its NumPy reference, and a case can tell when it does not."""

import numpy as np
import pytest

import polykern as pk
from polykern.conformance._case import Case, Launch
from polykern.conformance._kernels import CASES
from tests.support.helpers import on_one_thread


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    CASES[name].check("cpu")
    with on_one_thread():
        CASES[name].check("cpu")


@pk.kernel(check=False)
def poke(x, other, index):
    x[index] = 1


@pytest.mark.parametrize(
    ("index", "expected", "complaint"),
    [
        (0, [0, 0, 1], "Mismatched elements"),
        (0, lambda x: x.sum() == 2, "x is wrong"),
        (3, [0, 0, 0], "wrote outside x"),  # in the other argument
        (7, [0, 0, 0], "wrote outside x"),  # in the margin
    ],
)
def test_notices_a_wrong_store(index, expected, complaint):
    memory = np.zeros(5, np.float32)
    launch = Launch(memory[:3], memory[3:], index, ndrange=1).gives(x=expected)
    with pytest.raises(AssertionError, match=complaint):
        Case("poke", poke, lambda data: launch, ()).check()
