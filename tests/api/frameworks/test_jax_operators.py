"""`@pk.op` on JAX's arrays, on the CPU."""

import functools
import gc
import importlib
import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polykern as pk
from tests.api.frameworks import operators
from tests.api.frameworks.operators import (
    TABLE,
    looked_up,
    peaks,
    rms_norm,
    rms_norm_reference,
    scale,
    scaled,
)

pytestmark = pytest.mark.needs("jax")

X = np.random.default_rng(0).standard_normal((5, 7), np.float32)
WEIGHT = np.linspace(1, 2, 7, dtype=np.float32)
close = functools.partial(assert_allclose, rtol=1e-4, atol=1e-5)


@pytest.fixture
def jax():
    return importlib.import_module("jax")


def test_eagerly_and_under_jit(jax):
    x = jax.numpy.asarray(X)
    for f in (rms_norm, jax.jit(rms_norm), jax.jit(lambda x, _: rms_norm(x, weight=WEIGHT))):
        y = f(x, WEIGHT)
        assert isinstance(y, jax.Array)
        close(y, rms_norm_reference(X, WEIGHT))
    text = jax.jit(rms_norm).lower(X, WEIGHT).as_text()
    assert "custom_call @polykern" in text and "callback" not in text


def test_gradients(jax):
    def gradient(f):
        return jax.grad(lambda x, weight, eps: (f(x, weight, eps) ** 3).sum(), (0, 1))

    expected = gradient(rms_norm_reference)(X, WEIGHT, 0.1)
    for f in (gradient(rms_norm), jax.jit(gradient(rms_norm)), gradient(jax.jit(rms_norm))):
        for found, wanted in zip(f(X, WEIGHT, 0.1), expected, strict=True):
            close(found, wanted)
    with pytest.raises(pk.LaunchError, match="a gradient or None for each of its 3"):
        jax.grad(lambda eps: rms_norm(X, WEIGHT, eps).sum())(0.1)
    with pytest.raises(pk.LaunchError, match="has no gradient"):
        jax.grad(lambda x: peaks(x)[0].sum())(X)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(scaled, (WEIGHT,), (WEIGHT,))


def test_a_backward_function_has_pytorchs_complex_gradients(jax):
    square = pk.op(lambda z: z * z)
    square.backward(lambda dy, z: dy * 2 * z.conj())
    z = np.array([1 + 2j, 3 - 1j], np.complex64)
    found, wanted = (
        jax.grad(lambda z, f=f: (f(z) * z).imag.sum())(z) for f in (square, jax.numpy.square)
    )
    close(found, wanted)


def test_no_other_library_computes_with_a_stand_in(jax):
    captured = jax.numpy.asarray(WEIGHT)

    @pk.op
    def mixed(x):
        return x + scaled(captured) * 2 + scaled(WEIGHT) * 2 + pk.flip(WEIGHT) * 2

    close(jax.jit(mixed)(WEIGHT), 9 * WEIGHT + 2 * WEIGHT[::-1])
    with pytest.raises(pk.LaunchError, match="another library needs a value"):
        jax.jit(pk.op(lambda x: np.from_dlpack(x) * 2))(WEIGHT)


def test_other_transformations(jax):
    scaled = pk.op(operators.scaled.__wrapped__)
    back = scaled.backward(lambda dy, x, factor: scaled(dy, factor))
    back.backward(lambda ddx, dy, x, factor: (scaled(ddx, factor), None))
    cubes = jax.checkpoint(lambda x: (scaled(x) ** 3).sum())
    close(jax.jacrev(jax.grad(cubes))(WEIGHT), np.diag(48 * WEIGHT))
    close(jax.jit(jax.vmap(jax.grad(cubes), 1, 1))(X), 24 * X**2)
    close(jax.lax.fori_loop(0, 3, lambda _, x: scaled(x), WEIGHT), 8 * WEIGHT)
    batch = np.stack([X, X + 1])
    close(jax.vmap(rms_norm, (0, None))(batch, WEIGHT), rms_norm_reference(batch, WEIGHT))
    assert jax.eval_shape(rms_norm, X, WEIGHT).shape == X.shape


def test_several_results_keep_their_dtypes(jax):
    for f in (peaks, jax.jit(peaks)):
        values, places = f(jax.numpy.asarray(X))
        assert_array_equal(values, X.max(1))
        assert_array_equal(places, X.argmax(1).astype(np.int64), strict=True)


@pk.kernel
def count(x, bins):
    bins[int(x[pk.global_id()] > 0)] += 1


@pk.op
def medley(x):
    """Views, copies, temporaries, constants and the array library."""
    bins, total = pk.zeros_like(x, pk.int32, shape=2), pk.empty_like(x, shape=())
    count(x.reshape(-1), bins, ndrange=x.size)
    pk.sum(x, out=total)
    y = x
    for _ in range(4):
        y = y + x[::-1]
    y[1:] = y[:-1]
    y[0] = TABLE[::-2][: x.shape[1]]
    return {"same": x, "turned": y.T, "twice": (bins, bins), "total": total, "none": None} | {
        "sums": pk.cumsum(y, axis=1),
        "constant": WEIGHT,
        "empty": pk.empty_like(x, shape=0),
        "inner": scaled(x[:, 2]),
    }


def test_views_copies_and_the_array_library(jax):
    found, expected = jax.jit(medley)(X), medley(X)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    jax.tree.map(close, found, expected)
    assert_array_equal(found["twice"][1], [(X <= 0).sum(), (X > 0).sum()])


def test_a_large_launch_with_totals(jax):
    @pk.op
    def signs(x):
        bins = pk.zeros_like(x, pk.int32, shape=2)
        count(x, bins, ndrange=len(x))
        return bins

    x = np.arange(-(10**6), 10**5, dtype=np.float32)
    results = [jax.jit(signs)(x) for _ in range(4)]  # XLA may run these at once
    assert_array_equal(results, [[10**6 + 1, 10**5 - 1]] * 4)


def test_a_trace_keeps_its_values_and_its_kernels(jax):
    table = np.ones(3, np.float32)

    @pk.kernel
    def add(x, y):
        y[pk.global_id()] = x[pk.global_id()] + table[pk.global_id()]

    @pk.op
    def added(x):
        y = pk.empty_like(x)
        add(x, y, ndrange=3)
        return y

    def twice(x):
        x = added(x)
        table[:] = 10
        return added(x)

    compiled = jax.jit(twice).lower(table).compile()
    table[:] = 100
    assert_array_equal(added(jax.numpy.zeros(3)), table)
    gc.collect()
    assert_array_equal(compiled(np.zeros(3, np.float32)), [11] * 3)


def test_subnormal_numbers_are_kept(jax):
    tiny = np.full(3, 1e-40, np.float32)
    assert np.asarray(jax.jit(scaled)(tiny)).tobytes() == (2 * tiny).tobytes()


def test_a_fault_is_an_error_with_its_line(jax):
    f = jax.jit(looked_up)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)index 20 is out.*TABLE\[places"):
        f(np.array([1, 20], np.int32)).block_until_ready()
    assert_array_equal(f(np.array([1, -1], np.int32)), [1, 19])


def test_a_kernel_prints(jax, capfd):
    @pk.kernel
    def show(x):
        print("first", x[0])

    jax.jit(pk.op(lambda x: show(x, ndrange=1)))(np.arange(3, 5))
    jax.effects_barrier()
    assert capfd.readouterr().out == "first 3\n"


KEPT = []


def into_numpy(x):
    y = np.zeros(len(x), np.float32)
    scale(x, y, 2.0, ndrange=len(x))
    return y * 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (operators.in_place.__wrapped__, "read-only"),
        (into_numpy, "writes to `y`, which it has not allocated"),
        (lambda x: pk.full_like(x, float(x[0])), "needs a value on the host"),
        (lambda x: KEPT.append(pk.zeros_like(x)) or x, "keeps one of its arrays"),
        (lambda x: pk.zeros(3, device="sim"), "has not allocated on cpu"),
    ],
)
def test_what_a_trace_would_miss_is_refused(jax, function, message):
    with pytest.raises(pk.Error, match=message):
        jax.jit(pk.op(function))(WEIGHT)


def test_an_operator_travels_with_its_gradient(jax):
    @pk.op
    def tripled(x):
        return x * 3

    tripled.backward(lambda dy, x: tripled(dy))
    arrived = pickle.loads(cloudpickle.dumps(tripled))
    assert arrived is not tripled and pickle.loads(cloudpickle.dumps(scaled)) is scaled
    close(jax.jit(jax.grad(lambda x: arrived(x).sum()))(WEIGHT), [3] * 7)


def test_on_several_devices(run_python):
    script = """
    import tests.support.toolchains, jax, numpy as np
    jax.config.update("jax_num_cpu_devices", 2)
    from tests.api.frameworks.operators import rms_norm, rms_norm_reference, scaled
    mesh, spec = jax.sharding.Mesh(jax.devices(), "i"), jax.P("i")
    x = jax.device_put(np.arange(4.0), jax.NamedSharding(mesh, spec))
    each = jax.shard_map(scaled, mesh=mesh, in_specs=spec, out_specs=spec)
    print(scaled(x), jax.jit(each)(x), jax.grad(lambda x: (each(x) * x).sum())(x))

    def total(f, x, weight):
        summed = lambda x, weight: jax.lax.psum(f(x[None] + 1, weight).sum(), "i")
        whole = jax.P()
        return jax.shard_map(summed, mesh=mesh, in_specs=(spec, whole), out_specs=whole)(x, weight)

    both = jax.jit(jax.value_and_grad(total, 2), static_argnums=0)
    found, wanted = (both(f, x, np.ones(2, "f")) for f in (rms_norm, rms_norm_reference))
    print(jax.tree.map(np.allclose, found, wanted))
    """
    assert run_python(script) == "[0. 2. 4. 6.] [0. 2. 4. 6.] [ 0.  4.  8. 12.]\n(True, True)"


@pk.kernel
def annotated(out, n: int, wide: pk.int64, a: float, b: pk.float64):
    out[0], out[1], out[2], out[3] = n * n, wide << 20, a / 2, b / 2


def test_traced_numbers_go_to_annotated_parameters(jax):
    @pk.op
    def given(x, n):
        out = pk.empty_like(x, pk.float64, shape=4)
        annotated(out, n, n, n, n, ndrange=1)
        return out

    for n in (100_001, -7):
        assert jax.jit(given)(WEIGHT, n).tolist() == [n * n, n << 20, n / 2, n / 2]
    with pytest.raises(pk.LaunchError, match=r"JAX is tracing given.*static_argnames"):
        jax.jit(given)(WEIGHT, 0.5)


def test_a_full_reduction_is_a_result(jax):
    shares = pk.op(lambda x: (x / pk.sum(x), x @ x))
    x = jax.numpy.array([1.0, 3.0])
    for f in (shares, jax.jit(shares)):
        assert [result.tolist() for result in f(x)] == [[0.25, 0.75], 10]
