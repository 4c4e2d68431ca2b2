"""Operators, mathematical functions, `map` and `foreach`."""

import operator
import pickle
import re
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import polykern as pk
from polykern import targets
from polykern._arrays import inference
from polykern._arrays.elementwise import functions, mapping, visiting
from polykern.runtime.compile import compilations
from polykern.runtime.compile.variants import Variants
from polykern.runtime.tools import inspection
from polykern.transpiler.ir.types import Scalar
from tests.api.arrays.conftest import examples

X = np.arange(-6, 7, dtype=np.int32)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -2.5], np.float32)


class Vec(NamedTuple):
    x: pk.float32
    y: pk.float32

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)


def same(actual, expected):
    assert isinstance(actual, pk.Array)
    assert_array_equal(actual.numpy(), expected, strict=True)


def on_sim(x):
    return pk.asarray(x, device="sim")


@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift"],
)
def test_an_operator_in_each_form(name):
    op, in_place = getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}")
    y = abs(X) % 3 + 1
    a, b = on_sim(X), on_sim(y)
    same(op(a, b), op(X, y))
    same(op(X, b), op(X, y))
    same(op(7, b), op(7, y))
    assert in_place(a, b) is a
    same(a, op(X, y))


@pytest.mark.parametrize("op", [operator.lshift, operator.rshift])
@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.int64])
def test_shifts_by_any_count(op, dtype):
    x, counts = np.array([[7], [-7]]).astype(dtype), np.array([-1, 0, 8, 32, 33, 64]).astype(dtype)
    same(op(pk.asarray(x), counts), op(x, counts))
    same(op(pk.asarray(x), 64), op(x, 64))
    same(op(7, pk.asarray(counts)), op(7, counts))


@pytest.mark.parametrize("name", ["lt", "le", "eq", "ne", "gt", "ge", "truediv"])
def test_special_values(name):
    op = getattr(operator, name)
    with np.errstate(all="ignore"):
        same(op(on_sim(SPECIAL)[:, None], on_sim(SPECIAL)), op(SPECIAL[:, None], SPECIAL))


def test_unary_operators_and_powers():
    a, f = on_sim(X), abs(X).astype(np.float32) + 1
    for op in (
        operator.neg,
        operator.pos,
        abs,
        operator.invert,
        lambda x: ~(x > 0),
        lambda x: x**2,
    ):
        same(op(a), op(X))
    for exponent in (2, 0.5, -1, 1.5):
        assert_allclose(on_sim(f) ** exponent, f**exponent, rtol=1e-6)
    for actual, expected in zip(divmod(a, 4), divmod(X, 4), strict=True):
        same(actual, expected)


@pytest.mark.parametrize("dtype", [scalar.dtype for scalar in Scalar], ids=str)
def test_every_dtype(dtype):
    x = (np.arange(37) % 5).astype(dtype)
    a = on_sim(x)
    a *= a[::-1].copy()
    same(a, x * x[::-1])
    same(pk.asarray(x, device="sim").astype(np.complex64), x.astype(np.complex64))


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("i1", 1, "i1"),
        ("f2", 0.5, "f2"),
        ("i4", 0.5, "f4"),
        ("i8", 0.5, "f8"),
        ("u8", [0.1, 1, 2], "f8"),
        ("i8", np.float16(1), "f2"),
        ("f4", np.float64(1), "f8"),
        ("f4", 1j, "c8"),
        ("u1", np.ones(3, "i1"), "i2"),
        ("f4", [0.5, 1, 2], "f4"),
        ("?", 1, "i8"),
    ],
)
def test_promotion_is_the_languages(left, right, result):
    same(pk.ones(3, left, device="sim") + right, np.add(1, np.broadcast_to(right, 3), dtype=result))


@examples
@given(st.sampled_from([0, 1, 3, 4, 5, 31, 33, 255, 1024, 1027]), st.integers(0, 3))
def test_any_length_and_alignment(device, n, start):
    x = np.arange(n + start, dtype=np.float32)
    a = pk.asarray(x, device=device)[start:]
    same(a * a, x[start:] ** 2)


def viewed(data, shape, device):
    """The same random view of a NumPy array and of a pk.Array."""
    order = data.draw(st.permutations(range(len(shape))))
    steps = [data.draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    stored = tuple(shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True))
    x = np.arange(np.prod(stored, dtype=int), dtype=np.int32).reshape(stored)
    key, back = (*(slice(None, None, step) for step in steps), ...), tuple(np.argsort(order))
    return [array[key].transpose(back) for array in (x, pk.asarray(x, device=device))]


@pytest.mark.parametrize(("device", "count"), [("cpu", 12), ("sim", 60)])
def test_any_views_broadcast(device, count):
    @settings(examples, max_examples=count)
    @given(st.data(), hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3))
    def check(data, shapes):
        (x, a), (y, b) = (viewed(data, shape, device) for shape in shapes.input_shapes)
        _, out = viewed(data, shapes.result_shape, device)
        assert pk.subtract(a, b, out=out) is out
        same(out, np.asarray(x - y))

    check()


@settings(examples, max_examples=6)
@given(st.sampled_from([(), (2,)]), *[st.sampled_from([32, 33, 63, 65])] * 2)
def test_transposed_operands_go_by_tiles(device, layers, m, n):
    x = np.arange(np.prod((*layers, n, m)), dtype=np.int32).reshape(*layers, n, m).swapaxes(-1, -2)
    a = pk.asarray(x.swapaxes(-1, -2), device=device).swapaxes(-1, -2)
    result = a.copy()
    pk.map(
        lambda r, p, q, c, k: r + p * k - q + c, result, a, a[..., ::-1], a[..., :1], 3, out=result
    )
    same(result, 4 * x - x[..., ::-1] + x[..., :1])


def test_a_result_has_its_operands_order():
    x = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    result = on_sim(x).transpose(1, 2, 0) * 2
    same(result, x.transpose(1, 2, 0) * 2)
    assert result.strides == (x.transpose(1, 2, 0) * 2).strides


def test_more_axes_than_a_launch_has():
    x = np.arange(2**8, dtype=np.int32).reshape((2,) * 8)
    same(on_sim(x).T - on_sim(x)[:, :1, ..., :1], x.T - x[:, :1, ..., :1])


@pytest.mark.parametrize(
    ("target", "source"),
    [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1], np.s_[:, :], np.s_[:, 3:4], np.s_[:6, ::2]],
)
def test_in_place_under_overlap(device, target, source):
    x = np.arange(12, dtype=np.int32)
    a = pk.asarray(x, device=device)
    a[target] += a[source]
    x[target] += x[source]
    same(a, x)


def test_out_may_be_what_the_function_captures(device):
    a = pk.asarray(X, device=device)
    pk.map(lambda i: a[12 - i], pk.arange(13, device=device), out=a)
    same(a, X[::-1])


def test_map_runs_where_what_it_captures_is():
    table = on_sim(X)
    assert_array_equal(pk.map(lambda i: table[i], [3, 0]), X[[3, 0]], strict=True)


def test_map_gives_tuples_and_structs(device):
    a = pk.asarray(X, device=device)
    doubled, positive = pk.map(lambda x, k: (x * k, x > 0), a, 2)
    same(doubled, X * 2)
    same(positive, X > 0)
    assert pk.map(lambda x, y: (y, x), a, doubled, out=(a, doubled)) == (a, doubled)
    same(a, X * 2)
    same(doubled, X)
    points = pk.map(Vec, doubled, 0.5)
    assert points.dtype == pk.dtype(Vec)
    moved = pk.where(positive, points + Vec(1, 1), points)
    assert moved.tolist() == [(x + 1, 1.5) if x > 0 else (x, 0.5) for x in X]


def test_foreach(device):
    a = pk.zeros((3, 5), np.int32, device=device)

    def number(i, j):
        a[i, j] = 10 * i + j

    pk.foreach(number, a.shape)
    pk.foreach(lambda i: pk.atomic_add(a, (0, 0), i), 5)
    pk.foreach(number, (0, 5))
    assert a[:, :2].tolist() == [[10, 1], [10, 11], [20, 21]]


def test_a_new_lambda_translates_nothing(monkeypatch):
    def scaled(k):
        return pk.map(lambda x: np.abs(x) * k, X, device="sim")

    scaled(2)
    with monkeypatch.context() as patch:
        patch.delattr(inference, "_find")
        patch.delattr(compilations, "_obtain")
        assert_array_equal(scaled(3), abs(X) * 3, strict=True)
    assert_array_equal(scaled(0.5), abs(X).astype(np.float32) / 2, strict=True)


def test_result_types_are_kept_on_disk(monkeypatch):
    def types():
        points = np.zeros(1, pk.dtype(Vec))
        pair = inference.result_dtype(lambda p, x: (p, (Vec(x, x), x > 0)), points, X)
        return pair, pair["f0"].metadata, pair["f1"]["f0"].metadata

    translated = types()
    monkeypatch.setattr(inference, "_known", Variants())
    monkeypatch.delattr(inference, "_translate")
    assert types() == translated


UFUNCS = {f.__name__: f for f in vars(functions).values() if isinstance(f, np.ufunc)}


SAMPLE = ("sqrt", "arctan2", "gcd", "isnan", "ldexp", "frexp", "divmod", "float_power")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in SAMPLE else pytest.mark.slow) for n in UFUNCS]
)
def test_each_ufunc(name):
    f = getattr(np, name)
    real = any(types.startswith("f" * f.nin) for types in f.types) or name == "float_power"
    x = np.array([0.25, 0.5, 1, 2, 3], np.float32) if real else np.arange(1, 6, dtype=np.int32)
    operands = (SPECIAL[:5], X[:5]) if name == "ldexp" else (x, x[::-1].copy())[: f.nin]
    with np.errstate(all="ignore"):
        assert_allclose(UFUNCS[name](*map(on_sim, operands)), f(*operands), rtol=1e-6)


def test_where_clip_and_the_languages_own(device):
    a = pk.asarray(X, device=device)
    same(pk.where(a > 0, a, 0.5), np.where(X > 0, X, 0.5).astype(np.float32))
    same(pk.where(a % 5)[0], np.where(X % 5)[0])
    same(pk.clip(a, -2, 3), X.clip(-2, 3))
    same(a.clip(max=1), X.clip(max=1))
    same(np.clip(a, 0, 2**40), X.clip(0))
    same(pk.popcount(a & 7), np.bitwise_count(X & 7).astype(np.int32))


def test_the_functions_are_still_numpys_on_the_host():
    assert type(pk.sqrt(4.0)) is np.float64
    assert_array_equal(pk.sqrt(abs(X)), np.sqrt(abs(X)), strict=True)
    assert_array_equal(pk.add(X, 1, where=X > 0, out=X * 0), (X + 1) * (X > 0))
    assert (pk.add.reduce(X[1:]), pk.maximum.nin, pk.where(X > 5)) == (6, 2, ([12],))
    assert_array_equal(pk.popcount(X & 3), np.bitwise_count(X & 3))
    assert pk.add == np.add != pk.subtract and {np.add: 1}[pk.add] == 1 and pk.abs is pk.absolute
    assert all(pickle.loads(pickle.dumps(f)) is f for f in (pk.abs, pk.where, pk.fma))
    assert_array_equal(pk.sqrt(X * X, device="sim"), abs(X).astype(np.float32), strict=True)


def test_the_functions_are_still_numpys_in_kernels():
    @pk.kernel
    def combine(op, x):
        i = pk.global_id()
        x[i] = op(pk.abs(x[i]), 3) + (100 if op is np.minimum else 0)

    for op, extra in [(pk.minimum, 100), (pk.maximum, 0), (np.minimum, 100), (pk.minimum, 100)]:
        x = X.copy()
        combine(op, x, ndrange=x.shape)
        assert_array_equal(x, op(abs(X), 3) + extra)


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda a: a + a[:2], ValueError, r"\(13,\) and \(2,\) cannot be broadcast"),
        (lambda a: operator.iadd(a, a[None]), ValueError, r"`out` has the shape \(13,\)"),
        (lambda a: operator.itruediv(a, 2), TypeError, "cannot cast.*float32 to int32"),
        (lambda a: operator.iadd(a, 2**40), OverflowError, "does not fit int32"),
        (lambda a: a & 0.5, TypeError, r"and_\(\) cannot take \(int32, float\)"),
        (lambda a: a**-1, ValueError, "no negative integer powers"),
        (lambda a: a + pk.ones(13), pk.LaunchError, "a call runs on one device"),
        (lambda a: pk.sqrt(a, device="cpu"), pk.LaunchError, "on sim, but the call is on cpu"),
        (lambda a: pk.sqrt(X, device="sim", where=True), TypeError, "takes no `where=`"),
        (lambda a: pk.add(a), TypeError, "takes 2 operands, not 1"),
        (lambda a: pk.add(a, None), TypeError, "not None"),
        (lambda a: pk.add(a, 1, out=[0]), TypeError, "`out` must be an array"),
        (lambda a: pk.add(a, 1, out=a.imag), ValueError, "`out` is read-only"),
        (lambda a: pk.divmod(a, 2, out=(a,)), ValueError, "1 arrays, but there are 2 results"),
        (lambda a: pk.divmod(a, 2, out=(a, a[1:])), ValueError, "cannot be broadcast"),
        (lambda a: pk.where(a, a), ValueError, "both `x` and `y`"),
        (lambda a: pk.map(a, a), TypeError, "must be a function"),
        (lambda a: pk.map(abs), TypeError, "needs an array or a number"),
        (lambda a: pk.map(abs, np.array(["a"])), TypeError, "dtype <U1"),
        (lambda a: pk.map(lambda x: None, a), pk.CompileError, "result needs a number"),
    ],
)
def test_errors(action, kind, message):
    a = on_sim(X)
    with pytest.raises(kind, match=message) as caught:
        action(a)
    assert isinstance(caught.value, pk.Error)
    same(a, X)


def test_the_gpu_form_is_coalesced():
    x = pk.arange(2048.0, device="sim")
    with pk.profile() as report:
        pk.where(x > 5, x * x, 0).reshape(32, 64) + x[:64] + x.reshape(64, 32).T
    assert report.shared_requests and not report.bank_conflicts
    assert all(line.sectors == line.fewest_sectors for line in report.lines)


@pytest.mark.needs("nvrtc")
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_contiguous_arrays_take_128_bit_accesses(dtype):
    x = np.ones(64, dtype)
    (launch,) = visiting.passes(operator.add, (x, x), x.copy(), pk.device("sim"))
    sass = launch.kernel.compile("cuda", *launch.arguments, arch="sm_90").assembly
    assert sorted(re.findall(r"\b(LDG|STG)\.E\.128", sass)) == ["LDG", "LDG", "STG"]


def test_contiguous_arrays_are_one_flat_loop_on_the_cpu():
    x = np.ones((3, 4, 5), np.float32)
    source = inspection.emit(
        mapping.translate(targets.profile("cpu"), operator.mul, x, 2.0), "cpu"
    ).text
    assert "lane += LANES" in source and "out: float32[:]," in source


@pytest.mark.slow
def test_more_than_two_to_the_31_elements():
    a = pk.ones(2**31 + 5, np.uint8)
    a[-2] = 7
    a += a
    assert a[[0, 2**31, -2, -1]].tolist() == [2, 2, 14, 2]
    a[[-1, 2**31]] = [8, 9]
    assert a[2**31 - 1 :].tolist() == [2, 9, 2, 2, 14, 8]
