"""Reductions against NumPy."""

import functools
import operator
import re
import tracemalloc
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polykern as pk
from polykern import targets
from polykern._arrays.algorithms.reduction import rules, running, scheduling
from polykern.runtime.compile import compilations
from polykern.runtime.tools.compiled import of_kernel
from tests.api.arrays.conftest import every_width, examples

NAMES = ("sum", "prod", "min", "max", "mean", "argmin", "argmax", "any", "all", "count_nonzero")
DTYPES = [*map(np.dtype, ("?", *"bhiqBHIQefdFD", ml_dtypes.bfloat16))]
EDGES = (1, 2, 3, 4, 5, 7, 8, 9, 31, 32, 33, 255, 256, 257, 1023, 1025, 2047, 2048, 2049, 9217)


def numbers(shape, dtype, seed=0, low=-3, high=4):
    rng = np.random.default_rng(seed)
    real = rng.integers(low, high, shape)
    if np.dtype(dtype).kind == "c":
        return (real + 1j * rng.integers(low, high, shape)).astype(dtype)
    return real.astype(dtype)


def assert_same(actual, expected):
    actual = actual.numpy() if isinstance(actual, pk.Array) else actual
    np.testing.assert_array_equal(actual, expected, strict=True)


@st.composite
def views(draw, sizes=(1, 2, 3, 4, 9, 33, 70, 300), most=6000):
    """A shape, a function that takes a view of an array with it, and some of the view's axes."""
    shape = []
    for _ in range(draw(st.integers(1, 4))):
        shape.append(draw(st.sampled_from([n for n in sizes if n * np.prod(shape) <= most])))
    cuts = (slice(None), slice(None), slice(None, None, -1), slice(None, None, 2), slice(-5, None))
    key = tuple(draw(st.sampled_from(cuts)) for _ in shape)
    order = draw(st.permutations(range(len(shape))))
    axes = draw(st.none() | st.sets(st.sampled_from(order)).map(tuple))
    return tuple(shape), lambda x: x[key].transpose(order), axes


def then(a, b):
    """Composes maps x -> m * x + c, with m and c as the halves of a word. It does not commute."""
    m, c = a >> 16, a & 0xFFFF
    return (m * (b >> 16)) << 16 | (c * (b >> 16) + b) & 0xFFFF


def maps(shape):
    return np.random.default_rng(1).integers(0, 1 << 32, shape, np.uint32) | np.uint32(1 << 16)


def in_order(op, x, init, axes):
    axes = sorted(range(x.ndim) if axes is None else axes)
    kept = [k for k in range(x.ndim) if k not in axes]
    rows = x.transpose(axes + kept).reshape(-1, *(x.shape[k] for k in kept))
    with np.errstate(over="ignore"):
        return functools.reduce(op, rows, init)


# Shapes and views


@every_width
@pytest.mark.parametrize("n", [*EDGES, 65535, 65537])
def test_sizes_around_subgroups_groups_and_parts(device, n):
    x = numbers(n, np.int32, n, 0, 1000)
    assert_same(pk.sum(x, device=device), x.sum())
    init = np.uint32(0x30005)
    assert pk.reduce(then, maps(n), init, device=device) == in_order(then, maps(n), init, None)


@settings(examples, max_examples=8)
@given(views(), st.booleans())
def test_sums_of_views(device, case, keepdims):
    shape, view, axes = case
    x = numbers(shape, np.int32, high=1000)
    actual = pk.sum(view(pk.asarray(x, device=device)), axes, keepdims=keepdims)
    assert_same(actual, view(x).sum(axes, keepdims=keepdims))


@settings(examples, max_examples=8)
@given(views())
def test_order_is_row_major_in_any_view(gpu_form, case):
    check_order(gpu_form, *case)


@pytest.mark.slow
@settings(examples, max_examples=100)
@given(views(most=40_000))
def test_many_views(device, case):
    check_order(device, *case)
    shape, view, axes = case
    x = numbers(shape, np.float32, high=100)
    on_device, axis = view(pk.asarray(x, device=device)), axes[0] if axes else None
    assert_same(pk.sum(on_device, axes), view(x).sum(axes))
    assert_same(pk.argmax(on_device, axis), view(x).argmax(axis))


def check_order(device, shape, view, axes):
    x, init = maps(shape), np.uint32(0x30005)
    actual = pk.reduce(then, view(pk.asarray(x, device=device)), init, axes)
    assert_same(actual, in_order(then, view(x), init, axes))


@pytest.mark.parametrize(
    ("shape", "view", "axes"),
    [
        ((70, 300), lambda x: x.T, None),
        ((300, 70), lambda x: x, (0,)),
        ((300, 3), lambda x: x[::-1], (0,)),
        ((40, 5, 33), lambda x: x, (0, 2)),
        ((3, 4, 5), lambda x: x[:, ::2, 1:], None),
    ],
)
def test_order_on_the_cpu(shape, view, axes):
    check_order("cpu", shape, view, axes)


@pytest.mark.parametrize("device", ["cpu", "sim:8"])
def test_positions_are_row_major_in_a_view(device):
    x = numbers((70, 90), np.float32)
    on_device = pk.asarray(x, device=device).T
    for axis in (None, -1):
        assert_same(pk.argmax(on_device, axis), x.T.argmax(axis))
    assert_same(pk.argmax(on_device, keepdims=True), x.T.argmax(keepdims=True))


def test_zero_axes_and_broadcast_views():
    x = np.broadcast_to(np.arange(40, dtype=np.int32), (50, 40))
    for axis in (None, 0, ()):
        assert_same(pk.sum(x, axis), x.sum(axis))
    assert_same(pk.sum(np.int32(7), axis=0), np.int64(7))
    assert_same(pk.sum([1, 2, 3]), np.int64(6))


# Types and special values


def check_named(name, dtype, device, n=70):
    x = numbers(n, dtype, high=3) if name != "prod" else numbers(9, dtype, low=1, high=3)
    exact = x.astype(np.float32) if dtype.name == "bfloat16" else x
    expected = getattr(np, name)(exact)
    if dtype.name == "bfloat16" and expected.dtype == np.float32:
        expected = expected.astype(dtype)
    actual = getattr(pk, name)(x, device=device)
    assert actual.dtype == np.asarray(expected).dtype
    assert complex(actual) == pytest.approx(complex(expected), rel=1e-6 if name == "mean" else 0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype(dtype):
    for name in ("sum", NAMES[1 + DTYPES.index(dtype) % 9], "argmin"):
        check_named(name, dtype, "sim:8")


@pytest.mark.parametrize("name", NAMES)
def test_each_name_on_the_cpu(name):
    check_named(name, DTYPES[(4 + 7 * NAMES.index(name)) % len(DTYPES)], "cpu", n=300)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_each_name_and_dtype(device, name, dtype):
    check_named(name, dtype, device)


SPECIAL = st.sampled_from([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1.5, 1.5])


@pytest.mark.parametrize("device", ["cpu", "sim:8"])
@settings(examples, max_examples=15)
@given(st.sampled_from([4, 35, 70, 600]), st.lists(SPECIAL, min_size=1, max_size=3), st.integers(0))
def test_special_values(device, n, values, seed):
    x = np.random.default_rng(seed).choice(np.array(values, np.float32), n)
    for name in ("min", "max", "argmin", "argmax"):
        assert_same(getattr(pk, name)(x, device=device), getattr(np, name)(x))


@pytest.mark.parametrize("place", [0, 1023, 1024, 32_767, 32_768, 69_999])
@pytest.mark.parametrize("value", [np.nan, -0.0])
def test_the_first_extreme_of_a_long_row(place, value):
    x = np.ones(70_000, np.float32)
    x[place + 1 :: 5] = value + 0
    x[place] = value
    assert pk.argmin(x) == place


def test_nan_in_wide_and_complex_numbers():
    z = np.array([1 + 2j, 1 + 1j, complex(9, np.nan), complex(np.nan, 0), 0j])
    for x in (z, z[:2], z.real.copy()):
        assert pk.argmin(x, device="sim") == x.argmin()
        assert_same(pk.max(x, device="sim"), x.max())


def test_a_sum_of_negative_zeros_is_as_in_numpy():
    x = np.full(5, -0.0, np.float32)
    assert np.signbit(pk.sum(x)) == np.signbit(x.sum())


def test_integers_wrap_and_dtype_converts_first():
    x = np.full(70, 2**31 - 1, np.int32)
    assert_same(pk.prod(x, device="sim"), x.prod())
    assert_same(pk.sum(x, dtype=np.int32, device="sim"), x.sum(dtype=np.int32))
    y = np.full(70, -1.75, np.float32)
    assert_same(pk.sum(y, dtype=np.int8, device="sim"), y.sum(dtype=np.int8))
    assert_same(pk.max(y, initial=2, device="sim"), y.max(initial=2))


@pytest.mark.parametrize(
    ("shape", "axis"), [((1 << 22,), 0), ((1 << 17, 32), 0), ((1 << 20, 2), 0), ((64, 60_000), 1)]
)
def test_sums_are_accurate_on_the_cpu(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(pk.sum(x, axis), float(x.flat[0]) * shape[axis], rtol=6e-7)


def test_sums_are_accurate_in_the_gpu_form_and_in_halves(device):
    x = np.full((20_000, 4), 0.1, np.float32)
    for axis in (None, 0):
        exact = x.sum(axis, np.float64)
        np.testing.assert_allclose(pk.sum(x, axis, device=device), exact, rtol=6e-7)
    assert_same(pk.mean(np.full(5000, 100, np.float16), device=device), np.float16(100))


# Functions, tuples and structs


class Span(NamedTuple):
    first: pk.int32
    last: pk.int32
    count: int


def joined(a, b):
    return Span(a.first, b.last, a.count + b.count)


def test_structs(device):
    x = np.zeros((3, 700), pk.dtype(Span))
    x["first"] = x["last"] = np.arange(x.size).reshape(x.shape)
    x["count"] = 1
    total = pk.reduce(joined, x, init=Span(-1, -1, 10), device=device)
    assert (type(total), total) == (Span, (-1, 2099, 2110))
    rows = pk.reduce(joined, x, axis=1, device=device)
    assert rows.tolist() == [(0, 699, 700), (700, 1399, 700), (1400, 2099, 700)]


def test_a_tuple_init_gives_a_tuple(device):
    x, y = numbers((40, 1), np.float32), numbers(60, np.int8)
    total = pk.mapreduce(
        lambda a, b, c: (a * b * c, 1),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
        *(x, y, 2),
        init=(0.5, 7),
        commutative=True,
        device=device,
    )
    assert (type(total), total) == (tuple, ((x * y * 2).sum() + 0.5, 2407))
    assert (total[0].dtype, total[1].dtype) == (np.float32, np.int64)


def test_operands_broadcast_along_any_axis(device):
    x, row, column = numbers((40, 64), "f4"), numbers(64, "f4", 1), numbers((40, 1), "f4", 2)
    for axis in (0, 1):
        actual = pk.mapreduce(pk.fma, operator.add, x, row, column, axis=axis, device=device)
        assert_same(actual, (x * row + column).sum(axis))


def test_records_with_a_tuple_init():
    x = np.array([(1, 2.5), (3, 4.5)], "i1, f8")
    total = pk.reduce(lambda a, b: (a[0] + b[0], max(a[1], b[1])), x, (10, 0), device="sim")
    assert (type(total), total) == (tuple, (14, 4.5))


@pytest.mark.parametrize(
    ("op", "dtype", "init", "expected"),
    [
        (operator.add, np.int8, 100, np.int8(-56)),
        (operator.add, np.int8, np.int64(100), np.int64(200)),
        (operator.add, np.int8, 0.5, np.float32(100.5)),
        (operator.add, bool, None, np.int64(100)),
        (np.logical_and, np.float32, None, np.True_),
        (pk.max, np.float32, None, np.float32(1)),
        (pk.minimum, np.float32, -np.inf, np.float32(-np.inf)),
    ],
)
def test_the_type_of_a_reduction(op, dtype, init, expected):
    assert_same(pk.reduce(op, np.ones(100, dtype), init, device="sim:8"), expected)


def test_new_lambdas_and_inits_compile_nothing(monkeypatch):
    x = np.arange(10, dtype=np.float32)

    def scaled(k):
        return pk.mapreduce(lambda v: v * k, lambda a, b: a + b, x, init=k + 0.5)

    scaled(1)
    monkeypatch.setattr(compilations, "_obtain", None)
    assert [scaled(k) for k in (2, 3)] == [92.5, 138.5]


# Empty input, `out` and errors


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("shape", "axis"), [((0,), None), ((0, 3), 0), ((0, 3), 1), ((0, 0), 1)])
def test_empty_input(name, shape, axis):
    x = np.zeros(shape, np.float32)
    try:
        expected = np.asarray(getattr(np, name)(x, axis))
    except ValueError:
        with pytest.raises(ValueError, match="empty axis") as raised:
            getattr(pk, name)(x, axis, device="sim")
        assert isinstance(raised.value, pk.Error)
    else:
        assert_same(np.asarray(getattr(pk, name)(x, axis, device="sim")), expected)


def test_an_empty_reduction_is_its_init():
    x = np.zeros(0, np.uint32)
    assert_same(pk.reduce(then, x, init=5), np.uint32(5))
    assert_same(pk.reduce(operator.and_, x), np.uint32(0xFFFFFFFF))
    assert pk.mapreduce(lambda v: (v, v), min, x, init=(1, 2)) == (1, 2)
    assert pk.reduce(joined, np.zeros(0, pk.dtype(Span)), Span(1, 2, 3)) == Span(1, 2, 3)
    with pytest.raises(ValueError, match="init="):
        pk.reduce(then, x)


def test_out_may_be_in_the_input_or_of_another_type(device):
    host = numbers((40, 40), np.float32)
    x = pk.asarray(host, device=device)
    column = x[:, 3]
    assert pk.sum(x, 0, out=column) is column
    assert_same(column, host.sum(0))
    wide = np.zeros((), np.float64)
    pk.sum(np.array([1 << 24, 1, 1], np.float32), out=wide, device=device)
    assert wide == (1 << 24) + 2


def test_keepdims_stays_on_the_device(monkeypatch):
    x = pk.asarray(np.ones(9, np.float32), device="sim")
    with monkeypatch.context() as patch:
        patch.setattr("polykern.runtime.memory.copies.copy", None)
        total = pk.sum(x, keepdims=True)
    assert total.device is x.device
    assert_same(total, np.float32([9]))


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda x, out: pk.sum(x, 2, out=out), np.exceptions.AxisError, "axis 2"),
        (lambda x, out: pk.sum(x, (0, -2), out=out), ValueError, "twice"),
        (lambda x, out: pk.sum(x, 1.0, out=out), TypeError, "an axis is an int"),
        (lambda x, out: pk.sum(x, 1, out=out), ValueError, "`out` has the shape"),
        (lambda x, out: pk.argmin(x, (0,), out=out), TypeError, "one axis"),
        (lambda x, out: pk.argmin(x, 0, out=out), TypeError, "integers"),
        (lambda x, out: pk.min(x[:0], 0, out=out), ValueError, "initial="),
        (lambda x, out: pk.min(x, x), TypeError, "pk.minimum"),
        (lambda x, out: pk.sum(x, dtype="U3"), TypeError, "U3"),
        (lambda x, out: pk.sum(x.view("f4, f4")), TypeError, "one field"),
        (lambda x, out: pk.sum(None), TypeError, "an array"),
        (lambda x, out: pk.max(x.view("u1"), initial=300), OverflowError, "300"),
        (lambda x, out: pk.reduce(x, operator.add), TypeError, "`op` must be a function"),
        (lambda x, out: pk.reduce(pk.sum, x), TypeError, "operator.add"),
        (lambda x, out: pk.reduce(max, x, init=[0]), TypeError, "`init` must be a number"),
        (lambda x, out: pk.reduce(max, x, init=(0, 0)), TypeError, "`init` must be like"),
        (lambda x, out: pk.reduce(lambda a, b: (a, b), x), TypeError, "result of `op`"),
        (lambda x, out: pk.reduce(max, x.view("u1"), init=300), pk.Error, "300"),
        (lambda x, out: pk.reduce(max, x.view("u1")[:0], init=300), pk.Error, "300"),
        (lambda x, out: pk.mapreduce(max, max, x, x.T), ValueError, "broadcast"),
        (lambda x, out: pk.mapreduce(x, max, x), TypeError, "must be a function"),
    ],
)
def test_misuse(call, kind, text):
    out = np.full(4, 7, np.float32)
    with pytest.raises(kind, match=re.escape(text)) as raised:
        call(np.ones((3, 4), np.float32), out)
    assert isinstance(raised.value, pk.Error)
    assert (out == 7).all()


def test_import_star_hides_no_builtin():
    assert not {"sum", "min", "max", "any", "all"} & set(pk.__all__)


# Memory and the GPU form


@pytest.mark.parametrize("ordered", [False, True])
def test_a_view_is_not_copied(ordered):
    x = np.ones((1 << 18, 8), np.uint32)[:, :3]
    reduce = functools.partial(pk.reduce, then if ordered else operator.add, x)
    reduce()
    tracemalloc.start()
    reduce()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 50


@pytest.mark.slow
def test_more_elements_than_int32_counts():
    x = np.zeros((1 << 31) + 5, np.uint8)
    x[[7, -2]] = 1, 2
    assert (pk.sum(x), pk.argmax(x), pk.count_nonzero(x)) == (3, x.size - 2, 2)
    ones = np.broadcast_to(np.uint8(1), (5, 1 << 30))
    assert pk.count_nonzero(ones) == ones.size


@pytest.mark.parametrize(
    ("shape", "axis", "op", "waste"),
    [
        ((20_000,), None, operator.add, 1.02),
        ((20_000,), None, then, 1.05),
        ((3, 4096), 1, operator.add, 1.02),
        ((512, 16), 1, operator.add, 1.02),
        ((512, 3), 1, operator.add, 1.3),
        ((64, 333), 1, operator.add, 1.3),  # rows that straddle sectors
        ((300, 64), 0, then, 1.02),
        ((4096, 2), 0, operator.add, 1.02),
        ((4, 40, 32), 1, operator.add, 1.02),
    ],
)
def test_the_gpu_form_is_coalesced(shape, axis, op, waste):
    x = pk.asarray(maps(shape), device="sim")
    with pk.profile() as report:
        pk.reduce(op, x, axis=axis)
    assert report.sectors <= waste * report.fewest_sectors
    assert report.bank_conflicts == 0


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("shape", [(1, 1 << 24), (4, 1 << 22), (4096, 4096), (1 << 22, 4)])
@pytest.mark.parametrize("axis", [0, 1])
def test_every_shape_fills_a_gpu(shape, axis, ordered):
    operand = scheduling.Operand((4 * shape[1], 4), 4)
    totals = scheduling.Totals(4, ordered, exact=False)
    passes = scheduling.plan(shape, (operand,), (axis,), totals, False, running.USUAL_GPU)
    launch = passes[0].launch
    assert launch.get("ndrange", launch.get("groups", 0) * 256) >= 1 << 17
    assert len(passes) <= 4


@pytest.mark.needs("nvrtc", "nvdisasm")
def test_a_contiguous_sum_loads_128_bits_at_a_time():
    kernel = running.translate(
        targets.profile("cuda"), rules.named("sum"), None, [np.empty(1 << 24, np.float32)]
    )
    compiled = of_kernel(lambda _: kernel, "cuda", "sm_90")
    assert compiled.assembly.count("LDG.E.128") >= 4
    assert compiled.spill_bytes == 0


def test_a_kernel_is_told_to_use_pythons_min():
    @pk.kernel
    def smaller(x):
        x[0] = pk.min(x[1], x[2])

    with pytest.raises(pk.CompileError, match="Python's own min"):
        smaller(np.zeros(3), ndrange=1, device="sim")
