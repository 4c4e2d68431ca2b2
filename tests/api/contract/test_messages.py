"""What a newcomer is told of a usual mistake: its cause, and then what works."""

import warnings

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import refusal


@pk.kernel
def first_of(arrays, out):
    out[0] = arrays[0][0]


def test_a_list_of_arrays_is_not_to_be_copied():
    with pytest.raises(pk.LaunchError, match=r"pass `tuple\(arrays\)`"):
        first_of([np.ones(1), np.ones(2)], np.ones(1), ndrange=1)
    with pytest.raises(pk.LaunchError, match=r"pass `np.asarray\(arrays\)`"):
        first_of([[1.0], [2.0]], np.ones(1), ndrange=1)


def test_numbas_launch():
    with pytest.raises(pk.LaunchError, match=r"first_of\(..., groups=blocks, group_size=threads\)"):
        first_of[1, 32]


def test_a_constant_past_a_half():
    message = str(refusal("x[0] = max(x[0], -1e9)", np.ones(1, np.float16)))
    assert "-math.inf" in message and "np.float32(" in message and "float64" not in message


def test_a_kernel_that_writes_nothing_warns_once():
    @pk.kernel
    def add_up(x, total):
        total += x[pk.global_id()]

    with pytest.warns(UserWarning, match=r"add_up\(\) writes to no array") as warned:
        for device in ("cpu", "cpu", "sim"):
            add_up(np.ones(3), 0.0, ndrange=3, device=device)
    assert [warning.filename for warning in warned] == [__file__]


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_one_that_asserts_or_prints_does_not(device):
    @pk.kernel
    def validate(x):
        assert x[pk.global_id()] > 0

    @pk.kernel
    def show(x):
        print(x[0])

    with warnings.catch_warnings(action="error"):
        validate(np.ones(1), ndrange=1, device=device)
        show(np.ones(1), ndrange=1, device=device)


def test_a_guess_at_a_name_is_a_likely_one():
    assert "did you mean" not in str(refusal("x[0] = pk.sigmoid(x[0])", np.ones(1)))
    assert "did you mean `global_id`?" in str(refusal("x[pk.globalid()] = 0", np.ones(1)))


def test_another_librarys_special_function():
    """As SciPy's is, this one is compiled code with the name of one of `math`'s."""
    prologue = "import ctypes.util\nerfc = ctypes.CDLL(ctypes.util.find_library('m')).erfc"
    assert "use math.erfc" in str(refusal("x[0] = erfc(x[0])", np.ones(1), prologue=prologue))
