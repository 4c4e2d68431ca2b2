"""The floats of 8 bits are ml_dtypes', to the last bit."""

import math

import numpy as np
import pytest

import polykern as pk

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_type = pytest.mark.parametrize("float8", [pk.float8_e4m3fn, pk.float8_e5m2])
each_device = pytest.mark.parametrize("device", ["cpu", "sim"])


def every(float8):
    return np.arange(256, dtype=np.uint8).view(float8)


def assert_same(actual, expected):
    """Zeros differ by their signs, and all NaNs are one."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype
    assert list(map(repr, actual.astype(float).flat)) == list(
        map(repr, expected.astype(float).flat)
    )


@pk.kernel
def convert(x, out):
    i = pk.global_id()
    out[i] = x[i]


@each_type
@each_device
def test_conversions_round_once(float8, device):
    values = np.sort(every(float8).astype(float))
    ties = (values[1:] + values[:-1]) / 2
    sources = [np.concatenate([ties * (1 + 2.0**-40), ties * (1 - 2.0**-40), ties])]
    sources += [np.arange(1 << 16, dtype=np.uint16).view(np.float16), np.arange(-999, 70_000, 7)]
    sources += [every(pk.float8_e5m2 if float8 is pk.float8_e4m3fn else pk.float8_e4m3fn)]
    for x in sources:
        out = np.empty(len(x), float8)
        convert(x, out, ndrange=len(x), device=device)
        assert_same(out, x.astype(float).astype(float8))


def operations(a, b, out, wide):
    i, j = pk.global_id()
    out[0, i, j] = a[i] + b[j] - a[i]
    out[1, i, j] = a[i] * b[j] / 3
    out[2, i, j] = -a[i] * 0.3 if a[i] < b[j] else abs(b[j])
    wide[i, j] = a[i] * np.float16(1.001) + b[j] * np.float32(0.1)


@each_type
@each_device
def test_arithmetic_rounds_after_each_operation(float8, device):
    a, b = every(float8), every(float8)[::5]
    out, wide = np.empty((3, 256, len(b)), float8), np.empty((256, len(b)), np.float32)
    pk.kernel(operations, fma=False)(a, b, out, wide, ndrange=wide.shape, device=device)
    a = a[:, None]
    assert_same(out, [a + b - a, a * b / 3, np.where(a < b, -a * float8(0.3), abs(b))])
    assert_same(wide, a * np.float16(1.001) + b * np.float32(0.1))


@pk.kernel
def fill(out, value):
    out[pk.global_id()] = value


@each_type
def test_an_argument_is_rounded_once_on_the_warm_path_too(float8):
    out = np.zeros(1, float8)
    tie = 1.0625 if float8 is pk.float8_e4m3fn else 1.125
    for value in [1.0, tie, tie + 1e-12, -0.0, 0.003, -447.0, 464.0, math.inf, math.nan]:
        for given in (value, float8(value)):
            fill(out, given, ndrange=1)
            assert_same(out, np.array([value]).astype(float8))
    with pytest.raises(pk.LaunchError, match=f"does not fit {float8.__name__}"):
        fill(out, 1e5, ndrange=1)


def test_a_constant_that_would_become_nan_is_refused():
    @pk.kernel
    def lowest(out):
        out[0] = -math.inf

    with pytest.raises(pk.CompileError, match=r"does not fit float8_e4m3fn(.|\n)*write -448.0"):
        lowest(np.zeros(1, pk.float8_e4m3fn), ndrange=1)


@each_type
def test_arrays(float8):
    host = every(float8)[::-1].copy()
    a = pk.asarray(host)
    assert_same(a.astype(np.float32), host.astype(np.float32))
    assert_same(a * 2.5, host * float8(2.5))
    np.testing.assert_array_equal(pk.argsort(a), np.argsort(host.astype(float), kind="stable"))
    large = pk.full((2, 40), 96, float8)
    assert_same(large @ large.T, np.full((2, 2), 96 * 96 * 40, np.float32))


@pytest.mark.needs("torch")
@each_type
def test_pytorch_shares_them(float8):
    import torch

    own = getattr(torch, float8.__name__)
    tensor = torch.zeros(3, dtype=own)
    convert(np.float32([1.5, -2, 0.25]), tensor, ndrange=3)
    assert tensor.float().tolist() == [1.5, -2, 0.25]
    back = torch.from_dlpack(pk.asarray(tensor, copy=False) * 2)
    assert back.dtype == own and back.float().tolist() == [3, -4, 0.5]


@each_device
def test_print_shows_the_whole_value(device, capfd):
    @pk.kernel
    def show(x):
        print(x[0], x[1])

    show(np.array([448, 0.017], pk.float8_e4m3fn), ndrange=1, device=device)
    assert capfd.readouterr().out == "448.0 0.017578125\n"
