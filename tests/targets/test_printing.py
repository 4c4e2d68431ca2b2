"""`print` becomes a `printf` in which the user's text stays text."""

import contextlib
import io

import numpy as np
import pytest

import polykern as pk
from polykern.targets.c import printf
from tests.api.contract.support import refusal

AWKWARD = '100% "sure" \\n, ??/ ??? größe\t7, a + b, // not /* a comment \0 at all, and long, too'


@pk.kernel
def report(small, big, unsigned, real, half):
    print('100% "sure" \\n, ??/ ??? größe\t7, a + b, // not /* a comment \0 at all, and long, too')
    print(small[0], small[0] < 0, small[0] > 0, big[0], np.uint32(big[0]), unsigned[0])
    print(f"{real[0]}|{np.float64(1) / 10}|{half[0]}", end="!\n")


def test_text_and_every_kind_of_number(capfd):
    values = np.int8(-5), np.int64(-(2**40) - 1), np.uint64(2**64 - 1), np.float32(0.1)
    report(*(np.array([v]) for v in (*values, np.float16(1.5))), ndrange=1)
    assert capfd.readouterr().out.split("\n") == [
        AWKWARD,
        f"-5 True False {-(2**40) - 1} {2**32 - 1} {2**64 - 1}",
        "0.1|0.1|1.5!",
        "",
    ]


@pytest.mark.parametrize(("count", "sizes"), [(0, []), (32, [32]), (33, [32, 1])])
def test_a_line_is_split_only_past_the_vendors_limit(count, sizes):
    calls = list(printf.calls([("%d", ["x"])] * count, 32))
    assert calls == [(f'"{"%d" * size}"', ["x"] * size) for size in sizes]


FLOATS = [1.0, -0.0, 0.1, 1500.0, 1 / 3, 1e-5, 2.0**-20, 123456789.0, 1e16, np.inf, -np.inf, np.nan]


@pk.kernel
def show_each(arrays):
    for k in pk.unroll(range(len(arrays))):
        for value in arrays[k]:
            print(value)


def shown(device, *arrays):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        show_each(arrays, ndrange=1, device=device)
    return stream.getvalue().split()


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_floats_look_as_in_python_and_follow_a_redirected_stdout(device, capfd):
    noise = np.random.default_rng(0).integers(0, 2**63, 300).view(np.float64)
    doubles = np.array([*FLOATS, *noise])
    singles = np.array([*FLOATS, *np.geomspace(1e-30, 1e30, 300)], np.float32)
    halves = np.array([0.1, 3], np.float16), np.array([0.1, 3], pk.bfloat16)
    assert shown(device, doubles, singles, *halves, np.array([1 - 0.1j], np.complex64)) == [
        *map(str, doubles.tolist()),
        *(str(float(np.format_float_scientific(single))) for single in singles),
        *["0.1", "3.0"] * 2,
        "(1-0.1j)",
    ]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("cuda-ptx", marks=pytest.mark.needs("clang", "nvrtc")),
        pytest.param("opencl", marks=pytest.mark.needs("opencl")),
    ],
)
def test_printf_gives_a_whole_float_its_point(device):
    import tests.emulators  # noqa: F401

    values = [1, -0.0, 0.1, 9_999_999, 1e7, np.inf]
    assert shown(device, np.array(values, np.float32), np.array([1e7, 1e15]), np.ones(1, "c8")) == [
        *["1.0", "-0.0", "0.1", "9999999.0", "1e+07", "inf"],
        *["10000000.0", "1e+15", "(1+0j)"],
    ]


WIDTH = 9


def specified(x, d, n, u, big, scale):
    for k in range(len(x)):
        print(f"{x[k]:.3f}|{x[k]:+{WIDTH}.2e}|{x[k]:<8g}|{x[k]: #.0f}|{x[k]:7.1%}|{d[k]:.12E}")
        print(f"{n[k]:4}|{n[k]:<+5d}|{n[k]:05}|{n[k]:#06x}|{n[k]:o}|{n[k]:.1f}|{k > 1:3}|{k=:02d}")
        print(f"{u[k]:4X}|{u[k]:#x}|{u[k]:+}|{big[k]:22}|{big[k]:x}|{big[k]:+d}|{d[0]:08.2f}")
        print(f"{x[k]:08.2f}|{-x[k]:+09.1%}")
    print(f"{'name':*^8}|{WIDTH * 1000:,}|{scale:.12f}|{x[0]:}")


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        "sim",
        pytest.param("hip-emu", marks=pytest.mark.needs("clang")),
        pytest.param("cuda-ptx", marks=pytest.mark.needs("clang", "nvrtc")),
        pytest.param("opencl", marks=pytest.mark.needs("opencl")),
        pytest.param("sycl", marks=[pytest.mark.needs("icpx"), pytest.mark.slow]),
    ],
)
def test_format_specifications_are_pythons(device):
    import tests.emulators  # noqa: F401

    x, d = np.float32([1.5, -0.12345, -np.nan, np.inf]), np.array([-np.pi, 1e100, 0, 1e-7])
    n, u = np.int32([0, -255, 7, -(2**31)]), np.uint32([0, 255, 2**32 - 1, 10])
    arguments = x, d, n, u, np.uint64([0, 1, 2**64 - 1, 2**40]), 0.1
    with contextlib.redirect_stdout(io.StringIO()) as expected:
        specified(*arguments)
    with contextlib.redirect_stdout(io.StringIO()) as got:
        pk.kernel(specified)(*arguments, ndrange=1, device=device)
    assert got.getvalue() == expected.getvalue()


@pytest.mark.parametrize("field", ["x[0]:d", "x[0]:8", "i:,", "i:b", "i:4x", "i:{i}", "(i, i):3"])
def test_other_specifications_are_refused(field):
    error = refusal(f"i = pk.global_id(); print(f'{{{field}}}')")
    assert error.span.text[error.span.column : error.span.end_column] == f"{{{field}}}"
