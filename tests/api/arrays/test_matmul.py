"""`pk.matmul` against NumPy. Elements are small whole numbers, so sums are exact in any order."""

import re
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polykern as pk
from polykern._arrays.kernels.matmul_tiled import multiply_tiles
from tests.api.arrays.conftest import examples

RANDOM = np.random.default_rng(0)
# Rows, terms and columns that each kernel is chosen for.
TILES, DOTS, ELEMENTS = (37, 11, 45), (35, 70, 1), (3, 5, 2)
FORMS = (TILES, DOTS, ELEMENTS)
DTYPES = [*map(np.dtype, "?bBhHiIlLefdFD"), np.dtype(ml_dtypes.bfloat16)]


def numbers(*shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":  # so that the sums wrap
        return RANDOM.integers(0, 2**64, shape, np.uint64).astype(dtype)
    if dtype.kind == "b":
        return RANDOM.random(shape) < 0.2
    real, imaginary = RANDOM.integers(-3, 4, (2, *shape))
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def operands(form, dtype=np.float32):
    rows, inner, columns = form
    return numbers(rows, inner, dtype=dtype), numbers(inner, columns, dtype=dtype)


def same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


# Either side of a register tile, a vector, a subgroup, a group's tile and a packed panel.
sizes = st.sampled_from([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65])
sizes |= st.sampled_from([79, 80, 81, 95, 96, 97, 127, 128, 129, 161])


@settings(examples, max_examples=300)
@given(sizes, sizes, sizes)
def test_sizes_on_the_cpu(rows, inner, columns):
    a, b = operands((rows, inner, columns))
    same(pk.matmul(a, b), a @ b)


@settings(examples, max_examples=15)
@given(sizes, sizes.filter(lambda n: n < 34), sizes)
def test_sizes_in_the_gpu_form(gpu_form, rows, inner, columns):
    a, b = operands((rows, inner, columns))
    same(pk.matmul(a, b, device=gpu_form), a @ b)


@pytest.mark.parametrize("form", [(193, 9, 257), (40, 0, 40), (1, 1, 1), (0, 4, 3), (3, 4, 0)])
def test_several_blocks_and_none(device, form):
    a, b = operands(form)
    same(pk.matmul(a, b, device=device), a @ b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((0,), (0,)),
        ((131,), (131,)),
        ((67,), (67, 40)),
        ((40, 67), (67,)),
        ((2, 3, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((9, 3, 3), (9, 3, 3)),
        ((3, 1, 40), (3, 40, 1)),
        ((6, 7, 9), (9, 40)),
        ((33, 9), (2, 9, 40)),
        ((2, 1, 3, 4), (3, 4, 2)),
        ((2, 1, 2, 1, 2, 1, 3, 4), (2, 1, 2, 1, 2, 4, 2)),
        ((0, 3, 4), (1, 4, 2)),
        ((2, 3, 0), (0, 4)),
    ],
)
def test_vectors_and_batches(device, left, right):
    a, b = numbers(*left), numbers(*right)
    result = pk.matmul(a, b, device=device)
    assert type(result) is type(a @ b)
    same(result, a @ b)


@pytest.mark.parametrize(
    ("rows", "columns"), [(1, 1), (2, 3), (1, 20), pytest.param(32, 32, marks=pytest.mark.slow)]
)
def test_long_sums_are_cut_into_parts(device, rows, columns):
    a, b = operands((rows, 40_001 if device == "cpu" else 1031, columns))
    same(pk.matmul(a, b, device=device), a @ b)


def test_parts_keep_the_wider_type(device):
    half = 20_000 if device == "cpu" else 600
    a = np.repeat([[1024, -1024], [1, 1]], half, axis=1).astype(np.float16)
    same(pk.matmul(a, a[1], device=device), np.array([0, 2 * half], np.float16))


def test_a_long_float_sum_is_accurate():
    x = RANDOM.random(1 << 23, np.float32)
    assert pk.matmul(x, x) == pytest.approx(x.astype(float) @ x.astype(float), rel=1e-6)


def check_dtype(dtype, form, device):
    a, b = operands(form, dtype)
    exact = a.astype(np.float32) @ b.astype(np.float32) if dtype.name == "bfloat16" else a @ b
    same(pk.matmul(a, b, device=device), exact.astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check_dtype(dtype, DOTS, "sim")
    check_dtype(dtype, ELEMENTS, "sim")


@pytest.mark.parametrize("dtype", ["?", "int8", "complex64"])
def test_parts_of_each_kind(dtype):
    check_dtype(np.dtype(dtype), (2, 1031, 1), "sim")


@pytest.mark.parametrize(
    ("dtype", "where"),
    [("?", "cpu"), ("int8", "cpu"), ("complex128", "cpu"), ("int64", "sim"), ("complex128", "sim")],
)
def test_tiles_of_each_width(dtype, where):
    check_dtype(np.dtype(dtype), (70, 23, 67), where)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_every_dtype_in_every_form(device, dtype, form):
    check_dtype(dtype, form, device)


@pytest.mark.parametrize(
    ("left", "right", "product"),
    [
        ("int8", "uint8", "int16"),
        ("bool", "int8", "int8"),
        ("uint32", "int32", "int64"),
        ("int64", "float32", "float32"),
        ("float16", "float32", "float32"),
        ("float64", "complex64", "complex128"),
    ],
)
def test_promotion(left, right, product):
    a, b = (numbers(3, 3).astype(int).astype(dtype) for dtype in (left, right))
    same(pk.matmul(a, b, device="sim"), a.astype(product) @ b.astype(product))


def test_a_signed_operand_with_uint64_asks_for_a_cast():
    with pytest.raises(pk.CompileError, match="cast"):
        pk.matmul(np.ones(3, np.int8), np.ones(3, np.uint64))


VIEWS = {
    "transposed": lambda x: x[:40, :40].T,
    "reversed and strided": lambda x: x[:40:-1, 1::2],
    "broadcast": lambda x: np.broadcast_to(x[0, :40], (40, 40)),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("where", ["cpu", "sim"])
def test_views(where, view):
    x = numbers(81, 80)
    on_device = x if view is VIEWS["broadcast"] else pk.asarray(x, device=where)
    a, b = view(on_device), view(x)
    same(pk.matmul(a, a, device=where), b @ b)
    same(pk.matmul(a, a[3], device=where), b @ b[3])
    same(pk.matmul(a[:, 3], a, device=where), b[:, 3] @ b)


@pytest.mark.parametrize("form", [*FORMS, (1, 70, 35)])
def test_padding_neither_makes_nor_hides_a_nan(device, form):
    a, b = (abs(x) + 1 for x in operands(form))
    a[-1, -1], b[-1, 0] = np.inf, np.inf
    if len(a) > 2:
        a[0, 0], a[1, -1] = np.nan, 0
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)
    assert np.isinf(expected).any()
    same(pk.matmul(a, b, device=device), expected)


def test_sums_of_negative_zeros_are_positive(device):
    for form in FORMS:
        a, b = operands(form)
        assert not np.signbit(pk.matmul(np.full_like(a, -0.0), abs(b), device=device)).any()


def test_out_may_be_an_input(device):
    x = numbers(40, 40)
    a = pk.asarray(x, device=device)
    assert pk.matmul(a, a, out=a) is a
    same(a, x @ x)
    a @= x
    same(a, x @ x @ x)


def test_out_may_be_a_view_of_another_dtype_or_0d(device):
    a, b = operands(ELEMENTS)
    for dtype in (np.float32, np.float64):
        memory = pk.zeros((2, 6), dtype, device=device)
        pk.matmul(a, b, out=memory[:, ::2].T)
        same(memory.numpy()[:, ::2].T, (a @ b).astype(dtype))
        assert not memory.numpy()[:, 1::2].any()
    total = pk.empty((), device=device)
    assert pk.matmul(a[0], a[0], out=total) is total
    same(total, a[0] @ a[0])


def test_the_result_is_of_the_kind_given():
    a, b = operands(ELEMENTS)
    for result in (pk.asarray(a) @ b, a @ pk.asarray(b)):
        assert isinstance(result, pk.Array)
        same(result, a @ b)
    same(pk.matmul([[1, 2]], [3, 4]), np.array([11]))


@pytest.mark.parametrize(
    ("a", "b", "out", "kind", "words"),
    [
        ((2, 3), (4, 2), (2, 2), ValueError, r"shapes \(2, 3\) and \(4, 2\)"),
        ((3,), (1,), (), ValueError, "3 elements"),
        ((), (3,), (3,), ValueError, r"use `\*`"),
        ((2, 3, 3), (4, 3, 3), (4, 3, 3), ValueError, "broadcast"),
        ((2, 3), (3,), (2, 1), ValueError, "`out` has the shape"),
        ((2, 3), (3,), (2,), TypeError, "cannot cast"),
    ],
)
def test_refusals_leave_out_alone(a, b, out, kind, words):
    out = np.full(out, 7, np.int32)
    with pytest.raises(kind, match=words) as caught:
        pk.matmul(np.ones(a, np.float32), np.ones(b, np.float32), out=out)
    assert isinstance(caught.value, pk.Error)
    assert (out == 7).all()


@pytest.mark.parametrize("bad", [None, np.zeros(3, "f4,f4")])
def test_only_numbers_are_multiplied(bad):
    with pytest.raises(TypeError, match=r"arrays of numbers|an array is needed, not None"):
        pk.matmul(bad, np.ones(3))


@pytest.mark.parametrize("most", [64, 32])
def test_a_device_with_small_groups(most):
    with mock.patch.object(type(pk.device("sim")), "max_group_size", most):
        for form in ((70, 11, 67), DOTS):
            a, b = operands(form)
            same(pk.matmul(a, b, device="sim"), a @ b)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("form", [(128, 16, 128), (32, 256, 1)])
def test_the_gpu_form_is_coalesced_and_free_of_conflicts(form, turned):
    a, b = (
        pk.asarray(x.T.copy(), device="sim").T if turned else pk.asarray(x, device="sim")
        for x in operands(form)
    )
    with pk.profile() as report:
        a @ b
    assert report.sectors == report.fewest_sectors > 0
    assert report.bank_conflicts == 0
    assert all("matmul" in line.file for line in report.lines), "an operand was copied"


@pytest.mark.needs("nvrtc", "nvdisasm")
@pytest.mark.parametrize(("height", "registers"), [(16, 128), (8, 255)])
def test_tiles_use_wide_accesses_and_stay_in_registers(height, registers):
    arguments = (*[pk.Array3D[pk.float32]] * 3, *[np.dtype(np.float32)] * 2, False, False)
    compiled = multiply_tiles.compile("cuda", *arguments, group_size=(1, height, 16), arch="sm_90")
    assert compiled.spill_bytes == compiled.local_bytes == 0
    assert compiled.registers <= registers  # two groups on each multiprocessor
    assert set(re.findall(r"\bLD[SL]\b\S*", compiled.assembly)) == {"LDS.128"}
    assert "LDG.E.128" in compiled.assembly
    assert "STG.E.128" in compiled.assembly


@pytest.mark.needs("clang")
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "F")])
def test_many_tiles_on_cuda_take_tall_blocks(dtype, order):
    import tests.emulators  # noqa: F401

    a, b = (np.asarray(x, order=order) for x in operands((131, 27, 389), dtype))
    same(pk.matmul(a, b, device="cuda-emu"), a @ b)


@pytest.mark.slow
def test_more_than_2_to_the_31_elements():
    a = np.zeros((2**16 + 1, 2**15), np.int8)
    a[-1, -1] = 3
    for b in (np.ones(2**15, np.int8), np.ones((2**15, 4), np.int8)):
        result = pk.matmul(a, b)
        assert (result[-1] == 3).all()
        assert not result[:-1].any()
