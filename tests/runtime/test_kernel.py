"""The decorator, binding arguments, annotations and `source`."""

import copy
import functools
import importlib.metadata
import inspect
import pickle

import numpy as np
import pytest

import polykern as pk
from polykern.transpiler import language
from tests.runtime.kernels import number_groups, saxpy
from tests.support.helpers import load_module

Floats = pk.Array1D[pk.float32]


def test_public_names():
    assert pk.float32 is np.float32
    assert pk.sqrt == np.sqrt and pk.sqrt(4.0) == 2 and pk.add.reduce([1, 2]) == 3
    assert pk.__version__ == importlib.metadata.version("polykern")
    functions = [n for n, f in vars(language).items() if inspect.isfunction(f) and n[0] != "_"]
    own = {n for n in functions if getattr(language, n).__module__ == language.__name__}
    assert own <= set(pk.__all__) <= set(dir(pk))


def test_a_kernel_stands_in_for_its_function():
    assert (saxpy.__name__, saxpy.__doc__) == ("saxpy", "Scales and adds.")
    assert inspect.isfunction(saxpy.__wrapped__)
    assert list(inspect.signature(saxpy).parameters) == ["a", "x", "y"]
    assert repr(saxpy) == "<polykern kernel saxpy>"
    assert pickle.loads(pickle.dumps(saxpy)) is copy.deepcopy(saxpy) is saxpy
    assert pk.kernel(saxpy, fast_math=True).__wrapped__ is saxpy.__wrapped__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_size": 0}, "`group_size` must be at least 1"),
        ({"group_size": 2.0}, "`group_size` must be an int or a tuple"),
        ({"fast_math": "no"}, "`fast_math` must be True or False, not 'no'"),
        ({"fma": 0}, "`fma` must be True or False, not 0"),
        ({"fma": False, "fast_math": True}, "`fast_math=True` gives it up"),
        ({"index_type": pk.int16}, "`index_type` must be pk.int32 or pk.int64, not 'int16'"),
        ({"default_float": int}, "`default_float` must be pk.float32 or pk.float64"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(pk.CompileError, match=message):
        pk.kernel(**options)


@pytest.mark.parametrize("thing", [256, np.sqrt, functools.partial(print)])
def test_only_functions_are_kernels(thing):
    with pytest.raises(pk.CompileError, match="takes a Python function, not a"):
        pk.kernel(thing)


def test_a_parameter_named_as_a_launch_keyword():
    @pk.kernel
    def clash(out, stream):
        out[0] = stream

    with pytest.raises(pk.CompileError, match="cannot be called `stream`") as caught:
        clash(np.zeros(1), 1, ndrange=1)
    span = caught.value.span
    assert span.text[span.column :].startswith("stream")


def test_keywords_and_defaults():
    @pk.kernel
    def digits(out, /, a, b=2, *, self=3):
        out[0] = 100 * a + 10 * b + self

    out = np.zeros(1, np.int32)
    calls = [((1,), {}), ((), {"a": 4}), ((1, 5), {}), ((1,), {"self": 6}), ((1,), {"b": 6})]
    results = []
    for args, kwargs in calls * 2:
        digits(out, *args, **kwargs, ndrange=1)
        results.append(out[0])
    assert results == [123, 423, 153, 126, 163] * 2


def test_tuples_none_functions_and_dtypes():
    @pk.kernel
    def generic(arrays, numbers, f, dtype, bias=None):
        x, out = arrays
        value = dtype(f(x[0]) * numbers[0] + numbers[1][0])
        out[0] = value if bias is None else value + bias

    x, out = np.array([9.0]), np.zeros(1)
    for _ in range(2):
        generic((x, out), (1.5, (1,)), np.sqrt, np.int32, ndrange=1)
        assert out[0] == 5
        generic((x, out), (1.5, (2,)), abs, np.float64, 100, ndrange=1)
        assert out[0] == 115.5


class Scaler:
    def __init__(self, factor):
        self.factor = factor
        self.out = np.zeros(2)

    @pk.kernel
    def apply(self, x):
        """Scales x."""
        i = pk.global_id()
        self.out[i] = self.factor * x[i]

    @staticmethod
    @pk.kernel
    def clear(x):
        x[pk.global_id()] = 0

    @pk.kernel
    @staticmethod
    def mark(x):
        x[pk.global_id()] = 1


def test_methods():
    x, double, triple = np.array([1.0, 2.0]), Scaler(2.0), Scaler(3.0)
    double.apply(x, ndrange=2)
    Scaler.apply(triple, x, ndrange=2)
    assert (list(double.out), list(triple.out)) == ([2, 4], [3, 6])
    double.factor = 5.0
    pickle.loads(pickle.dumps(double.apply))(x, ndrange=2)
    assert list(double.out) == [2, 4]
    double.apply(x, ndrange=2)
    assert list(double.out) == [5, 10]
    assert (double.apply.__name__, double.apply.__doc__) == ("apply", "Scales x.")
    assert "__global__" in double.apply.source("cuda", x)
    double.clear(x, ndrange=2)
    double.mark(x, ndrange=1)
    assert list(x) == [1, 0]


@pk.kernel
def annotated(out: pk.Array1D[pk.float64], a: pk.float32, n: "pk.uint8", w: float, k: int, b: bool):
    out[0] = a
    out[1] = n + n
    out[2] = w * a
    out[3] = k + n
    out[4] = b


def test_scalars_are_converted_to_their_annotations():
    out = np.zeros(5)
    for _ in range(2):
        annotated(out, 0.1, 200, np.float64(4), np.int64(100), 7, ndrange=1)
        assert list(out) == [np.float32(0.1), 144, np.float32(0.4), 44, 1]
        annotated(out, 3, np.array(2), 2, 5.0, 0.0, ndrange=1)
        assert list(out) == [3, 4, 6, 7, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"out": np.zeros(5, "f4")},
            r"`out` must be Array1D\[float64\], not a 1-D array of float32",
        ),
        ({"out": np.zeros((5, 1))}, "not a 2-D array of float64"),
        ({"out": 1.0}, "`out` must be Array1D.*not a value of type float"),
        ({"a": "1"}, "`a` must be a number, not a value of type str"),
        ({"a": None}, "`a` must be a number, not None"),
        ({"a": 1e39}, r"`a` is 1e\+39, which does not fit float32"),
        ({"n": 256}, "`n` is 256, which does not fit uint8"),
        ({"k": 2.5}, "`k` is 2.5, which does not fit int64"),
        ({"k": np.nan}, "`k` is nan, which does not fit int64"),
    ],
)
def test_arguments_that_do_not_match_their_annotations(change, message):
    good = {"out": np.zeros(5), "a": 1.0, "n": 1, "w": 1.0, "k": 1, "b": True}
    annotated(**good, ndrange=1)
    with pytest.raises(pk.LaunchError, match=message):
        annotated(**good | change, ndrange=1)


def test_postponed_annotations(tmp_path):
    module = load_module(
        tmp_path,
        """
        from __future__ import annotations
        import numpy as np
        import polykern as pk

        def make(T):
            @pk.kernel
            def store(out: pk.Array1D, a: T, b: pk.int8 | None = None, N: pk.constexpr = 2):
                values = pk.private(N, pk.float64, fill=a)
                out[0] = values[N - 1] if b is None else b
            return store

        @pk.kernel
        def unknown(out: Missing):
            pass

        @pk.kernel
        def unsupported(a: np.longdouble):
            pass
        """,
    )
    out, store = np.zeros(1), module.make(np.float32)
    store(out, 0.1, ndrange=1)
    assert out[0] == np.float32(0.1)
    with pytest.raises(pk.LaunchError, match="`b` is 128, which does not fit int8"):
        store(out, 0.1, 128, ndrange=1)
    with pytest.raises(pk.LaunchError, match=r"`N` is a pk\.constexpr, so it cannot be .* list"):
        store(out, 0.1, N=[2], ndrange=1)
    with pytest.raises(pk.CompileError, match="`out` cannot be evaluated: name 'Missing'"):
        module.unknown.source("cuda")
    with pytest.raises(pk.CompileError, match="`a` is annotated longdouble"):
        module.unsupported.source("cuda")


def test_source_from_values_types_or_annotations():
    x, y = np.ones(3, "f4"), np.ones(3, "f4")
    assert saxpy.source("cuda", 2.0, x, y) == saxpy.source("cuda", float, Floats, y=Floats)
    assert saxpy.source("cuda", np.float32(2), x, y) == saxpy.source("cuda", pk.float32, x, y)
    assert annotated.source("hip") == annotated.source("hip", np.zeros(5), 1, 1, 1, 1, 1)


def test_source_follows_overlap_and_size():
    x = np.ones(3, "f4")
    assert "restrict" in saxpy.source("cuda", 2.0, x, x.copy())
    assert "restrict" not in saxpy.source("cuda", 2.0, x, x)
    assert "long long" not in saxpy.source("cuda", 2.0, x, x, ndrange=2**30)
    assert "long long" in saxpy.source("cuda", 2.0, x, x, ndrange=2**30 + 1)
    assert "long long" in saxpy.source("cuda", 2**31, x, x)
    assert "long long" in saxpy.source("cuda", 2.0, np.broadcast_to(x[0], 2**30 + 1), x)
    assert "long long" in pk.kernel(saxpy, index_type=pk.int64).source("cuda", 2.0, x, x)
    assert "__launch_bounds__(96)" in number_groups.source("cuda", x, group_size=96)


def test_source_takes_a_dtype_as_a_dtype_where_the_kernel_does():
    @pk.kernel
    def convert(a, dtype, out):
        out[pk.global_id()] = dtype(a)

    expected = convert.source("cuda", np.float64(1), np.int16, Floats)
    assert "short" in expected
    assert convert.source("cuda", pk.float64, pk.int16, Floats) == expected


def test_source_takes_a_dtype_in_a_tuple():
    @pk.kernel
    def convert(rule, out):
        out[pk.global_id()] = rule[0](rule[1])

    assert "short" in convert.source("cuda", (np.dtype(np.int16), 2.5), Floats)


def test_source_errors():
    with pytest.raises(pk.Error, match="unknown target 'ptx': the targets are cuda, hip"):
        saxpy.source("ptx", float, Floats, Floats)
    with pytest.raises(pk.LaunchError, match="needs a value or a type for `y`"):
        saxpy.source("cuda", float, Floats)
    with pytest.raises(pk.LaunchError, match=r"`y` needs a dtype, as in pk\.Array1D\[pk"):
        saxpy.source("cuda", float, Floats, pk.Array1D)

    @pk.kernel
    def tiled(TILE: pk.constexpr):
        pass

    with pytest.raises(pk.LaunchError, match=r"a value for `TILE`, which is a pk\.constexpr"):
        tiled.source("cuda")


def test_an_argument_must_fit_after_a_tuple_has_held_it():
    @pk.kernel
    def add(x, n):
        held = (x, (n, 1))
        x[pk.global_id()] += held[1][0]

    with pytest.raises(pk.LaunchError, match="`n` is 300, which does not fit uint8"):
        add(np.zeros(3, np.uint8), 300, ndrange=3, device="sim")
