"""`np.linalg` in kernels, against LAPACK."""

import numpy as np
import pytest

import polykern as pk
from benchmarks import linalg
from tests.api.contract.support import floats, kernel_of, on_both, refusal

slow = pytest.mark.slow
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("device", "shape", "dtype"),
    [
        ("cpu", (2, 2), np.float32),
        ("cpu", (3, 3), np.float32),
        ("cpu", (3, 3), np.float64),
        ("cpu", (3, 2), np.float32),
        ("cpu", (2, 4), np.float64),
        *(
            pytest.param("cpu", shape, dtype, marks=slow)
            for shape in [(1, 1), (1, 3), (4, 4), (5, 3), (6, 6), (10, 10)]
            for dtype in (np.float32, np.float64)
        ),
        *(
            pytest.param(device, (3, 3), np.float32, marks=[slow, pytest.mark.needs(*tools)])
            for device, *tools in [
                ("cuda-ptx", "clang", "nvrtc"),
                ("hip-emu", "clang"),
                ("metal-emu", "clang"),
                ("opencl", "opencl"),
            ]
        ),
    ],
)
def test_hard_matrices(device, shape, dtype):
    if "-" in device:
        import tests.emulators  # noqa: F401
    errors = linalg.measure(device, shape, dtype, 200 if device == "cpu" else 20)
    assert len(errors) == (9 if shape[0] == shape[1] else 3)
    limits = dict.fromkeys(errors, 8 * max(shape))
    if dtype == np.float64:  # LAPACK's own tolerance, for singular values that are close together
        limits["`svd`: values"] = 100
    assert {name: found for name, found in errors.items() if not found[0] <= limits[name]} == {}


def agree(expressions, *arrays, device="sim", rtol=1e-5):
    """Each expression of `a` and `b` has NumPy's shape and values."""
    names = dict(zip("ab", arrays, strict=False))
    expected = [np.asarray(eval(text, {"np": np, "la": np.linalg}, names)) for text in expressions]
    outputs = [np.zeros((1, *each.shape), each.dtype) for each in expected]
    body = "\n".join(
        f"assert np.shape({text}) == {each.shape}\nout{k}[0] = {text}"
        for k, (text, each) in enumerate(zip(expressions, expected, strict=True))
    )
    parameters = ", ".join([*names, *(f"out{k}" for k in range(len(outputs)))])
    kernel = kernel_of(body, parameters, "from numpy import linalg as la")
    copies = [each.copy() for each in arrays]
    kernel(*copies, *outputs, ndrange=1, device=device)
    for text, got, wanted in zip(expressions, outputs, expected, strict=True):
        np.testing.assert_allclose(got[0], wanted, rtol, rtol * abs(wanted).max(), err_msg=text)
    for copy, original in zip(copies, arrays, strict=True):
        np.testing.assert_array_equal(copy, original)


@on_both
def test_norms(device):
    vector_orders = ["None", "2", "1", "np.inf", "-np.inf", "0", "3", "-1", "0.5"]
    matrix_orders = ["None", "'fro'", "'nuc'", "2", "-2", "1", "-1", "np.inf", "-np.inf"]
    a = RANDOM.normal(size=(2, 3)).astype(np.float32)
    b = RANDOM.normal(size=(2, 300)).astype(np.float32)
    expressions = [
        *(f"la.norm({x}, {order})" for order in vector_orders for x in ("a[0]", "b[0] - b[1]")),
        *(f"la.norm(a, ord={order})" for order in matrix_orders),
        *(f"la.norm(a, {order}, axis=(1, 0), keepdims=True)" for order in matrix_orders),
        "la.norm(a, axis=0)",
        "la.norm(b, 1, -1, True)",
        "la.norm(b)",
        "la.norm([3, 4])",
        "la.norm(a[0] + 1j * a[1])",
        "la.norm((30 * a[0]).astype(np.int8))",
        "la.norm(np.array([a[0, 0], 0]), 0)",
    ]
    agree(expressions, a, b, device=device)


def test_options_and_named_fields():
    a, b = RANDOM.normal(size=(3, 3)) + 4 * np.eye(3), RANDOM.normal(size=(3, 2))
    expressions = [
        "la.eigvalsh(a)",
        "la.eigvalsh(a, 'U')",
        "la.eigh(a, UPLO='U').eigenvalues",
        "abs(la.eigh(a).eigenvectors)",
        "la.svd(a).S",
        "la.svd(b, compute_uv=False)",
        "la.svdvals(b.T)",
        "abs(la.svd(b).U)",
        "abs(la.svd(b, full_matrices=False).U)",
        "abs(la.svd(b.T, False).Vh)",
        "la.solve(a, b)",
        "la.solve(a[:1, :1], b[0, :1])",
        "la.cholesky(a)",
        "la.cholesky(a, upper=True)",
        "la.slogdet(-a).sign",
        "la.slogdet(1e200 * a).logabsdet",
        "la.inv([[1, 2], [3, 4]])",
        "la.det(np.array([[1, 2], [3, int(a[0, 0])]]))",
    ]
    agree(expressions, a, b, rtol=1e-12)


@pytest.mark.parametrize("n", [3, 4])
def test_complex_matrices(n):
    a = (RANDOM.normal(size=(n, n, 2)) @ (1, 1j)).astype(np.complex64)
    hermitian = a @ a.conj().T
    expressions = ["la.det(a)", "la.inv(a)", "la.solve(a, b[0].real)", "la.cholesky(b, upper=True)"]
    expressions += ["la.slogdet(a)[0]", "la.slogdet(a)[1]"]
    agree(expressions, a, hermitian, rtol=1e-4)


def test_a_graded_matrix_keeps_its_smallest_eigenvalue():
    scales = np.array([1e15, 1, 1e-15])
    b = np.array([[2, 1, 1], [1, 3, 1], [1, 1, 4]])
    minors = np.array([1, 2, 5, 17])
    a = (scales[:, None] * b * scales).astype(np.float32)[None]
    w = floats(1, 3)
    linalg.eigenvalues(a, w, a.copy(), ndrange=1, device="cpu")
    np.testing.assert_allclose(w[0, ::-1], scales**2 * minors[1:] / minors[:-1], rtol=1e-5)


@on_both
@pytest.mark.parametrize(
    ("call", "matrices", "message"),
    [
        (
            "inv(a)",
            [0, 1, [[1, 2, 3], [2, 4, 6], [1, 0, 1]], [[3, 6, 1], [1, 2, 0], [0] * 3]],
            "Sin",
        ),
        ("solve(a, a[0])", [[[0.1, 0.7, 0.3], [5, 1, 2], [0.1, 0.7, 0.3]]], "Singular matrix"),
        ("cholesky(a)", [0, 1, np.diag([1, 1, -1])], "not positive definite"),
        ("svd(a)", [np.nan, np.eye(3) + np.diag([np.nan], 2)], "SVD did not converge"),
        ("eigh(a)", [np.nan], "Eigenvalues did not converge"),
    ],
)
def test_a_launch_raises_where_numpy_does(device, call, matrices, message):
    kernel = kernel_of(f"result = np.linalg.{call}", "a")
    for matrix in matrices:
        a = np.full((3, 3), matrix, np.float32)
        with pytest.raises(np.linalg.LinAlgError, match=message):
            kernel.__wrapped__(a)
        with pytest.raises(pk.KernelError, match=message) as caught:
            kernel(a, ndrange=1, device=device)
        assert f"result = np.linalg.{call}" in str(caught.value)


def test_unchecked_nan_spreads_and_infinity_ends():
    @pk.kernel(check=False)
    def values(a, out):
        i = pk.global_id()
        out[i, 0] = np.linalg.svdvals(a[i]).sum()
        out[i, 1] = np.linalg.eigvalsh(a[i] + a[i].T).sum()
        out[i, 2] = np.linalg.det(a[i])

    for bad in (np.nan, np.inf):
        a = np.where(np.eye(9).reshape(9, 3, 3), bad, RANDOM.normal(size=(3, 3))).astype("f")
        out = floats(9, 3)
        values(a, out, ndrange=9, device="cpu")
        assert not np.isfinite(out).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("pinv(np.eye(2), rcond=0.1)", "np.linalg.svd(a, full_matrices=False)"),
        ("det(x)", "needs a matrix"),
        ("inv(np.ones((2, 3)))", "needs a square matrix"),
        ("det(np.eye(11))", "from 1 to 10 rows"),
        ("solve(np.eye(2), np.ones(3))", "cannot take the shapes"),
        ("svd(1j * np.eye(2))", "does not take complex"),
        ("det(np.eye(2, dtype=np.float16))", "does not take float16"),
        ("eigh(np.eye(2), 'X')", "UPLO"),
        ("norm(x, 'fro')", "Invalid norm order"),
        ("norm(x, axis=1)", "out of bounds"),
    ],
)
def test_misuse(call, message):
    assert message in str(refusal(f"np.linalg.{call}"))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_matrix_to_a_constant_power(dtype):
    def powers(a, out):
        for n in pk.unroll(range(-3, 8)):
            out[n] = np.linalg.matrix_power(a, n)

    a = np.array([[1, 2, 0], [-1, 1, 1], [2, 0, 1]], dtype)
    expected, out = np.zeros((2, 11, 3, 3), np.float32)
    powers(a, expected)
    pk.kernel(powers)(a, out, ndrange=1)
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-7)
