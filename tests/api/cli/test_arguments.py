import numpy as np
import pytest

import polykern as pk
from polykern._cli.option_values import parse_arguments, parse_group_size


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        (" float32, int64,", [np.float32, np.int64]),
        ("int, float, bool", [int, float, bool]),
        ("uint8[:], float64[:, :]", [pk.Array1D[np.uint8], pk.Array2D[np.float64]]),
        ("bool[:], double[:]", [pk.Array1D[np.bool_], pk.Array1D[np.float64]]),
        ("np.int8[:], pk.Array3D[pk.int8]", [pk.Array1D[np.int8], pk.Array3D[np.int8]]),
        ("float32[:, 3], pk.Array2D[float32][:, 3]", [pk.Array2D[np.float32][:, 3]] * 2),
        ("16, -0.5, True, None, 'a, b'", [16, -0.5, True, None, "a, b"]),
        ("(int, (1, float32[:]))", [(int, (1, pk.Array1D[np.float32]))]),
        ("max, np.minimum, half, float32", [max, np.minimum, 0.5, np.float32]),
    ],
)
def test_arguments(text, expected):
    assert parse_arguments(text, {"half": 0.5, "float32": None}) == (expected, {})


def test_keywords():
    assert parse_arguments("int, TILE=16", {}) == ([int], {"TILE": 16})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("float32[:", r"cannot read 'float32\[:'"),
        ("float32 float32", "cannot read"),
        ("int)(int", "cannot read"),
        ("flaot32", r"`flaot32` is neither a type \(bool, int8, .*\) nor a name in the file"),
        ("np.nothing", "`np.nothing` is neither"),
        ("float32[0]", "a `:` or a length for each axis"),
        ("float32[:, 2.5]", "a `:` or a length for each axis"),
        ("float32[::2]", "a `:` or a length for each axis"),
        ("max[:]", "must be a dtype"),
        ("longdouble[:]", "no arrays of float128"),
        ("print(1)", "an argument is a type, a literal, a name, or a tuple"),
        ("[1, 2]", "an argument is a type"),
        ("**int", "must name one parameter"),
        ("a=1, a=2", "`a=2` must name one parameter, once"),
    ],
)
def test_bad_arguments(text, message):
    with pytest.raises(pk.Error, match=message):
        parse_arguments(text, {})


def test_group_sizes():
    sizes = map(parse_group_size, ["256", "(8,)", "16,4", "(16, 4)", "16x4"])
    assert list(sizes) == [(256,), (8,), (16, 4), (16, 4), (16, 4)]
