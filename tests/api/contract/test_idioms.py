"""What a first port reaches for."""

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import on_both


@on_both
def test_a_parameter_may_have_the_name_of_its_kernel(device):
    @pk.kernel
    def scale(a, scale):
        a[pk.global_id()] *= scale

    scale(a := np.ones(3), 2, ndrange=3, device=device)
    assert a.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("dtype", "device"),
    [*((dtype, "sim") for dtype in ("i1", "u2", "i4", "u8")), ("i4", "cpu"), ("i8", "cpu")],
)
def test_the_bits_of_an_int(dtype, device):
    @pk.kernel
    def bits(x, out, N: pk.constexpr):
        i = pk.global_id()
        sized = pk.private(N.bit_length() + N.bit_count(), np.int8)
        out[i, 0], out[i, 1] = x[i].bit_length(), x[i].bit_count()
        out[i, 2], out[i, 3] = (i - 3).bit_length(), len(sized)

    limits = np.iinfo(dtype)
    values = [0, 1, 6, limits.max, limits.min, limits.min + 3]
    out = np.zeros((6, 4), int)
    bits(np.array(values, dtype), out, 10, ndrange=6, device=device)
    assert out.tolist() == [
        [v.bit_length(), v.bit_count(), (i - 3).bit_length(), 6] for i, v in enumerate(values)
    ]
