"""`pk.Array` on the host's side: text, conversions, pickles, NumPy and other libraries."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
from polykern.runtime.memory import copies

X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=["cpu", "sim"])
def a(request):
    return pk.asarray(X, device=request.param)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (30,), (2000,), (7, 300), (6, 2, 9, 20)])
@pytest.mark.parametrize("options", [{}, {"edgeitems": 1, "precision": 2, "threshold": 5}])
def test_text_is_numpys(shape, options):
    x = (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 7).T
    a = pk.asarray(x, device="sim")
    with np.printoptions(**options):
        assert str(a) == str(np.asarray(x))
        elements = np.array2string(np.asarray(x), separator=", ", prefix="pk.Array(", suffix=",")
        assert repr(a).startswith(f"pk.Array({elements},")
        assert repr(a).endswith("dtype=float32, device='sim')")


def test_text_downloads_only_what_it_shows(monkeypatch):
    a, sizes, copy = pk.zeros((100, 100), device="sim"), [], copies.copy
    monkeypatch.setattr(copies, "copy", lambda to, of: (sizes.append(of.size), copy(to, of)))
    assert "shape=(100, 100)" in repr(a)
    assert sizes == [36]


def test_numbers(a):
    assert (float(a[0, 1]), int(a[1, 2]), complex(a[0, 0])) == (2, 6, 1)
    assert (a.item(-1), a.item(1, 0), a[:1, :1].item(), a.tolist()) == (6, 4, 1, X.tolist())
    assert (f"{a[0, 1]:.2f}", str(a[0, 1])) == ("2.00", "2.0")
    assert "abc"[a.astype(np.int32)[0, 0]] == "b"
    assert 4 in a and 9 not in a and "text" not in a


def test_methods_are_the_librarys_functions():
    a = pk.asarray(X, device="sim")
    assert (a.sum(), a.max(), a.argmin()) == (21, 6, 0)
    for result, expected in [(a.cumsum(1), X.cumsum(1)), (a @ a.T, X @ X.T), (X.T @ a, X.T @ X)]:
        assert_array_equal(result.numpy(), expected, strict=True)
    a[:, ::-1].sort()
    assert_array_equal(a, X[:, ::-1])


def test_requiring_a_writable_array_never_loses_a_write():
    a = pk.asarray(X, device="sim")
    for view, wanted in [(a, "W"), (a, ["writeable", "C"]), (a.T, "FW"), (a[:, ::2], "W")]:
        with pytest.raises(pk.Error, match="NumPy cannot write to an array on sim"):
            np.require(view, requirements=wanted)
    # These are copies on `cpu` too, or are not for writing.
    for dtype, wanted in [(None, "WO"), (None, "FW"), (np.float64, "W"), (None, "C"), (None, None)]:
        assert_array_equal(np.require(a, dtype, wanted), X)


def test_numpys_elementwise_functions_stay_on_the_device(a):
    for action in (np.square, lambda x: X[0] - x, lambda x: np.where(x > 2, x, X[0]), np.real):
        result = action(a)
        assert result.device is a.device
        assert_array_equal(result.numpy(), action(X), strict=True)
    host = total = X.copy()
    total += a
    assert total is host
    assert_array_equal(host, 2 * X)


@pytest.mark.parametrize(
    "action",
    [
        lambda x: np.sum(x, axis=0, where=X > 1, initial=2),
        lambda x: np.concatenate([x, X]),
        lambda x: np.add.accumulate(x),
        lambda x: np.add(x, 1, dtype=np.float64),
        lambda x: np.maximum(x, 2j),
        lambda x: np.linalg.norm(x, axis=1),
        lambda x: np.stack(np.split(x, 2)),
    ],
)
def test_numpys_other_functions_work_on_the_host(a, action):
    result = action(a)
    assert type(result) is np.ndarray and result.flags.writeable
    assert_array_equal(result, action(X), strict=True)


def test_what_numpy_writes_arrives(a):
    assert np.cumsum(X, axis=1, out=a) is a
    np.add.at(a, (0, [0, 0]), 1)
    np.copyto(a[1], 0)
    assert a.tolist() == [[3, 3, 6], [0, 0, 0]]


def test_another_class_may_take_over_an_operator(a):
    class Other:
        def __radd__(self, other):
            return "mine"

        def __array_ufunc__(self, *args):
            return "mine"

    assert a + Other() == np.add(a, Other()) == pk.add(a, Other()) == "mine"
    assert (a == None) is False  # noqa: E711


def test_host_arrays_in_any_state(device):
    swapped, out = X.astype(">f4"), np.zeros((3, 2), ">f8").T
    assert pk.add(swapped, [1, 2, 3], out=out, device=device) is out
    assert_array_equal(out, X + np.arange(1, 4))
    assert type(pk.add(swapped, 1, device=device)) is np.ndarray


@pytest.mark.needs("torch")
def test_torch_gets_torch_back(device):
    import torch

    x = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    assert torch.equal(pk.square(x, device=device), x * x)
    assert torch.equal(pk.ones_like(x), torch.ones(3, 2, dtype=torch.bfloat16))
    out = torch.zeros(3, 2)
    assert pk.square(x, out=out, device=device) is out
    assert torch.equal(out, (x * x).float()) and out._version


@pytest.mark.needs("torch")
def test_structs_that_a_library_lacks_stay_in_a_polykern_array():
    import torch

    pairs = pk.map(lambda v: (v, (v, v)), torch.ones(2), device="sim")[1]
    assert isinstance(pairs, pk.Array) and pairs.tolist() == [(1, 1), (1, 1)]


@pytest.mark.needs("jax")
def test_jax_gets_jax_back():
    import jax

    x = jax.numpy.arange(4.0)
    result = pk.map(lambda v: v * 2, x)
    assert isinstance(result, jax.Array) and result.tolist() == [0, 2, 4, 6]
    with pytest.raises(ValueError, match="`out` is read-only"):
        pk.sqrt(x, out=x)
    sums = pk.cumsum(jax.numpy.full(2, 2**31 - 1))
    assert isinstance(sums, jax.Array) and sums.tolist() == [2**31 - 1, 2**32 - 2]
