"""`@pk.op` on NumPy's arrays and on `pk.Array`s."""

import dataclasses
import pickle
import subprocess
import sys
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polykern as pk
from polykern._operators.operators import Call
from tests.api.frameworks import operators
from tests.api.frameworks.operators import peaks, rms_norm, rms_norm_reference, scaled

X = np.random.default_rng(0).random((3, 5), np.float32)


@pytest.fixture(params=["numpy", "cpu", "sim"])
def make(request):
    if request.param == "numpy":
        return np.array
    return lambda values: pk.asarray(values, device=request.param)


def test_results_are_of_the_kind_that_is_given(make):
    x = make(X)
    y = rms_norm(x, weight=make(X[0]), eps=0.5)
    assert type(y) is type(x) and y.device == x.device
    assert_allclose(np.asarray(y), rms_norm_reference(X, X[0], 0.5), rtol=1e-5)
    values, places = peaks(x)
    assert (values.tolist(), places.tolist()) == (X.max(1).tolist(), X.argmax(1).tolist())
    y[0] = x[0] = 0  # neither is left read-only


@pytest.mark.parametrize("operator", [operators.in_place, operators.by_its_own_operator])
def test_a_write_to_an_argument_is_refused(make, operator):
    x = make(X[0])
    with pytest.raises((pk.Error, ValueError), match="must leave its arguments unchanged"):
        operator(x)
    assert_array_equal(np.asarray(x), X[0])


def test_results_share_no_memory(make):
    @pk.op
    def repeats(x):
        y = scaled(x)
        return x[1:], y, y

    x = make(X[0])
    tail, first, second = repeats(x)
    tail[...] = first[...] = 0
    assert_array_equal(np.asarray(x), X[0])
    assert_array_equal(np.asarray(second), 2 * X[0])


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: Pair
    factor: float

    @pk.op
    def apply(self, write=False):
        first, second = self.weights
        if write:
            second[0] = 1
        return {"pair": Pair(scaled(first, self.factor), None)}


def test_arrays_may_be_in_containers():
    layer = Layer(Pair(X[0], X[1].copy()), 3.0)
    result = layer.apply()["pair"]
    assert_array_equal(result.first, 3 * X[0])
    assert result.second is None
    with pytest.raises(ValueError, match="must leave its arguments unchanged"):
        layer.apply(write=True)


def test_what_is_no_operator():
    with pytest.raises(pk.LaunchError, match="takes a Python function"):
        pk.op(operators.scale)
    with pytest.raises(pk.LaunchError, match="returns a value of type int, but an operator"):
        pk.op(lambda x: (x, len(x)))(X)


def gradients(returned, *args, **kwargs):
    @pk.op
    def f(x, n=1, bias=None, weight=None, dtype=None):
        return x

    f.backward(lambda dy, x, n, bias, weight, dtype: returned)
    call, arrays = Call.of(f, args, kwargs)
    found = call.gradients([X], arrays)
    return [None if each is None else each.tolist() for each in found]


A, B = X[0], X[1]


@pytest.mark.parametrize(
    "returned", [(A, B), (A, None, B, None), (A, None, None, B, None)], ids=len
)
def test_gradients_follow_the_order_of_the_parameters(returned):
    assert gradients(returned, weight=A, x=A) == [B.tolist(), A.tolist()]


def test_an_optional_array_that_is_none_may_have_a_gradient_of_none():
    assert gradients((A, B, None), A, 2, A) == [A.tolist(), B.tolist()]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (A, "for each of its 2 array arguments, but returns 1"),
        ((A, None, B), "for each of its 2 array arguments, but returns 3"),
        ((A, B[:1]), r"a gradient of shape \(1,\) for an array of shape \(5,\)"),
        ((A, B, None, B, None), "a gradient for a value of type int"),
    ],
)
def test_gradients_that_do_not_fit(returned, message):
    with pytest.raises(pk.LaunchError, match=f"backward function of f.*{message}"):
        gradients(returned, A, weight=B)


def test_an_operator_looks_like_its_function():
    assert (peaks.__name__, peaks.__doc__) == ("peaks", peaks.__wrapped__.__doc__)
    assert pickle.loads(pickle.dumps(peaks)) is peaks


def test_no_framework_is_imported():
    script = (
        "import sys, numpy, polykern as pk;"
        "pk.op(lambda x: pk.empty_like(x))(numpy.ones(1)); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "polykern._operators.plain" in modules
    assert not {"torch", "jax"} & set(modules)


def test_gradients_in_a_dict_are_matched_by_key():
    total = pk.op(lambda x, layer: x + layer["a"] + layer["b"]["c"] + layer["b"]["d"])
    x, a, c, d = (np.full(2, k) for k in (1.0, 2.0, 3.0, 4.0))
    call, arrays = Call.of(total, (x, {"a": a, "size": 2, "b": {"c": c, "d": d}}), {})
    total.backward(lambda dy, x, layer: (x, {"b": {"d": d, "c": c}, "a": a}))
    assert [gradient[0] for gradient in call.gradients([x], arrays)] == [1, 2, 3, 4]
    total.backward(lambda dy, x, layer: {"layer": [a, c, d], "x": x})
    with pytest.raises(pk.LaunchError, match=r"keys .*which no argument has"):
        call.gradients([x], arrays)
