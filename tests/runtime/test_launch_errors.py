"""A wrong launch names its cause and writes nothing, also just after a right one."""

import functools

import numpy as np
import pytest

import polykern as pk
from tests.runtime.kernels import number_groups, put, saxpy

X = np.ones(8, "f4")


@pytest.fixture
def y():
    """An array that the failing launch must leave alone."""
    array = np.zeros(8, "f4")
    saxpy(0.0, X, array, ndrange=8)
    yield array
    assert not array.any()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, r"saxpy\(\) needs `ndrange=`"),
        ({"ndrange": -1}, "`ndrange` must be at least 0 on each axis, not -1"),
        ({"ndrange": 8.0}, "`ndrange` must be an int or a tuple of ints, not 8.0"),
        ({"ndrange": True}, "`ndrange` must be an int or a tuple of ints, not True"),
        ({"ndrange": ()}, "`ndrange` must have 1 to 6 axes, not 0"),
        ({"ndrange": (1,) * 7}, "`ndrange` must have 1 to 6 axes, not 7"),
        ({"ndrange": 2**62 + 1}, "`ndrange` is too large"),
        ({"ndrange": (2**32, 2**32)}, "`ndrange` is too large"),
        (
            {"ndrange": (2, 4)},
            r"ndrange .* has 2 axes",
        ),
        ({"groups": 2}, "launch it with `ndrange=`.*not with `groups=`"),
        ({"ndrange": 8, "groups": 2}, "give `ndrange` or `groups`, not both"),
        ({"ndrange": 8, "group_size": 0}, "`group_size` must be at least 1"),
        (
            {"ndrange": 8, "stream": 1},
            "a pk.Stream or have `__cuda_stream__`, not a value of type int",
        ),
        ({"ndrange": 8, "grid": 1}, r"saxpy\(a, x, y\) has no parameter `grid`; .* ndrange"),
        ({"ndrange": 8, "a": 1.0}, "multiple values for argument 'a'"),
    ],
)
def test_bad_keywords(y, keywords, message):
    with pytest.raises(pk.LaunchError, match=message):
        saxpy(1.0, X, y, **keywords)


def test_missing_and_extra_arguments(y):
    with pytest.raises(pk.LaunchError, match="missing a required argument: 'y'"):
        saxpy(1.0, y, ndrange=8)
    with pytest.raises(pk.LaunchError, match="too many positional arguments"):
        saxpy(1.0, X, y, 8, ndrange=8)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1.0] * 8, r"`x` is a value of type list, not a NumPy array: pass `np.asarray\(x\)`"),
        ("text", "`x` is a value of type str, which a kernel cannot take"),
        ((X, {}), r"`x\[1\]` is a value of type dict"),
        (pk.Array1D[pk.float32], "`x` is the type Array1D.*only `source` takes"),
        (X.astype(object), "`x` has dtype object, which kernels do not take"),
        (X.astype("M8[s]"), r"`x` has dtype datetime64\[s\]"),
        (np.zeros(8, [("a", "U4")]), "`x`: the field `a` is <U4"),
        (np.timedelta64(1, "s"), "`x` has dtype timedelta64"),
        (np.ma.masked_less(X, 0), "`x` is a masked array"),
        (2**64, "`x` is 18446744073709551616, which does not fit a 64-bit integer"),
        pytest.param(-(10**5000), "`x` is an integer of 16610 bits", id="huge"),
        (functools.reduce(lambda t, _: (t,), range(300), ()), "`x` nests tuples too deeply"),
    ],
)
def test_bad_arguments(y, x, message):
    with pytest.raises(pk.LaunchError, match=message):
        saxpy(1.0, x, y, ndrange=8)


def test_arrays_that_cannot_be_written(y):
    frozen = y.view()
    frozen.flags.writeable = False
    with pytest.raises(pk.LaunchError, match="`y` is read-only, but the kernel writes to it"):
        saxpy(1.0, X, frozen, ndrange=8)
    saxpy(0.0, X, y[::2], ndrange=4)
    with pytest.raises(pk.LaunchError, match="`y` is a read-only broadcast view"):
        saxpy(1.0, X, np.lib.stride_tricks.as_strided(y, (8,), (0,)), ndrange=8)


@pytest.mark.parametrize(
    ("dtype", "fitting", "too_large"),
    [
        ("u1", [255, 0], [256, -1]),
        ("u8", [2**64 - 1, 2**63, 2**63 - 1, 5], [-1, -(2**40)]),
        ("i8", [-(2**63), 2**63 - 1], [2**63]),
        ("i1", [2.5, -128.5, 127.5], [128.0, -129.0, np.nan, np.inf]),
        ("f4", [3.4028235e38, -np.inf, 1e-60], [3.4028236e38, -1e300]),
    ],
)
def test_weak_arguments_must_fit(dtype, fitting, too_large):
    out = np.zeros(1, dtype)
    for value in fitting * 2:
        put(out, value, ndrange=1)
        assert out[0] == out.dtype.type(value)
    for value in too_large:
        with pytest.raises(pk.LaunchError, match=f"`value` is .*does not fit {out.dtype}"):
            put(out, value, ndrange=1)
    assert out[0] == out.dtype.type(fitting[-1])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, r"number_groups\(\) needs `groups=`"),
        ({"ndrange": 7}, r"not a whole number of groups of 4.*`groups=pk.cdiv\(7, 4\)`"),
        ({"groups": (1, 1)}, r"`groups` \(1, 1\) and `group_size` 4 must have the same number"),
        ({"groups": (1,) * 4}, "`groups` must have 1 to 3 axes, not 4"),
        ({"groups": -1}, "`groups` must be at least 0"),
        ({"groups": 2**61}, "`groups` is too large"),
        ({"groups": 1, "group_size": 1025}, "`group_size` 1025 is too large: .* at most 1024"),
    ],
)
def test_bad_groups(keywords, message):
    out = np.zeros(8, "i4")
    number_groups(out.copy(), ndrange=8)
    number_groups(out.copy(), groups=2)
    with pytest.raises(pk.LaunchError, match=message):
        number_groups(out, **keywords)
    assert not out.any()


def test_a_cooperative_kernel_needs_a_group_size():
    with pytest.raises(pk.LaunchError, match="needs a `group_size=`"):
        pk.kernel(number_groups)(np.zeros(8, "i4"), groups=1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gpu", "unknown device 'gpu': the devices are cpu, cuda, hip, sycl, metal, opencl, sim"),
        (0, "unknown device 0"),
        ("sim:1", "there is no device 'sim:1'"),
        ("cpu:1", "there is no device 'cpu:1'"),
    ],
)
def test_bad_devices(y, name, message):
    saxpy(0.0, X, y, ndrange=8, device="cpu")
    with pytest.raises(pk.DeviceError, match=message):
        saxpy(1.0, X, y, ndrange=8, device=name)
    with pytest.raises(pk.DeviceError, match=message):
        pk.synchronize(name)


def test_the_default_device_is_read_at_each_launch(y, monkeypatch):
    monkeypatch.setenv("POLYKERN_DEVICE", "gpu")
    with pytest.raises(pk.DeviceError, match=r"'gpu' \(from POLYKERN_DEVICE\)"):
        saxpy(1.0, X, y, ndrange=8)
    out = y.copy()
    saxpy(1.0, X, out, ndrange=8, device=pk.device("cpu:0"))
    assert out.all()


def test_devices():
    cpu = pk.device("cpu")
    assert cpu is pk.device() is pk.device(cpu)
    assert (cpu.name, cpu.max_group_size, cpu.subgroup_size) == ("cpu", 1024, 32)
    assert cpu.supports(np.float64)
    assert not cpu.supports(object)
