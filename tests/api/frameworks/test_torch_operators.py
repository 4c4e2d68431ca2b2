"""`@pk.op` on PyTorch's tensors."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest

import polykern as pk
from tests.api.frameworks import operators
from tests.api.frameworks.operators import peaks, rms_norm, rms_norm_reference, scale, scaled
from tests.api.frameworks.test_torch_launches import make_fx, module_of

pytestmark = pytest.mark.needs("torch")


@pytest.fixture
def close(torch):
    return torch.testing.assert_close


@pytest.fixture
def inputs(torch):
    def make(rows=3, columns=5):
        x = torch.randn(rows, columns, dtype=torch.float64, requires_grad=True)
        return x, torch.nn.Parameter(torch.randn(columns, dtype=torch.float64))

    return make


@pytest.fixture
def agrees(torch, close):
    """In its result, and in each gradient."""

    def check(f, reference, *args):
        found = []
        for y in (f(*args), reference(*args)):
            wanted = [arg for arg in args if getattr(arg, "requires_grad", False)]
            found.append([y, *torch.autograd.grad(y.sin().sum(), wanted)])
        close(*found)

    return check


def test_eager_calls_and_their_gradients(torch, inputs, agrees, close):
    x, weight = inputs()
    agrees(rms_norm, rms_norm_reference, x, weight)
    agrees(
        lambda x, w: rms_norm(weight=w, eps=0.5, x=x).relu_(),
        lambda x, w: rms_norm_reference(x, w, 0.5).relu(),
        x,
        weight,
    )
    agrees(rms_norm, rms_norm_reference, inputs(10, 7)[0].T[1:, ::2], weight[:1].expand(5))
    for mode in (torch.no_grad(), torch.inference_mode()):
        with mode:
            close(rms_norm(x * 1, weight), rms_norm_reference(x, weight))
    assert rms_norm(x[:0], weight).shape == (0, 5)
    close(rms_norm(x, weight.detach().numpy()), rms_norm_reference(x, weight))


def test_lazy_tensors_are_resolved(torch, close):
    x = torch.randn(4, dtype=torch.cfloat)
    for lazy in (x.conj(), x.conj().imag, torch._efficientzerotensor(4)):
        close(scaled(lazy), 2 * lazy.clone())
    result = peaks(torch.ones(3, 4, device="meta"))[1]
    assert (result.is_meta, result.shape, result.dtype) == (True, (3,), torch.int64)


def test_opcheck(torch, inputs):
    torch.library.opcheck(*rms_norm.torch_call(*inputs(), eps=0.1))
    torch.library.opcheck(*peaks.torch_call(torch.rand(4, 3).T))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiled_for_any_number_of_rows(torch, compiled, inputs, agrees, backend):
    def model(norm):
        return lambda x, weight: norm(x.flip(0).T.contiguous().T, weight).flatten()

    fast = compiled(model(rms_norm), fullgraph=True, backend=backend)
    x, weight = inputs()
    torch._dynamo.mark_dynamic(x, 0)
    agrees(fast, model(rms_norm_reference), x, weight)
    with torch.compiler.set_stance("fail_on_recompile"):
        agrees(fast, model(rms_norm_reference), *inputs(rows=8))


def test_a_compiled_call_follows_its_other_arguments(torch, compiled, close):
    @pk.op
    def mapped(x, f, factor, count, dtype=None):
        y = pk.zeros_like(x, dtype, shape=count)
        scale(pk.map(f, x), y, factor, ndrange=count)
        return y

    def adding(k):
        return lambda v: v + k

    fast, x = compiled(lambda *args: mapped(*args) + 1, fullgraph=True), torch.rand(6)
    one = adding(1)
    for args in [(one, 2.0, 3), (one, 3.0, 4), (one, 4.0, 5), (adding(2), 4.0, 5, torch.float16)]:
        close(fast(x, *args), mapped(x, *args) + 1)
    close(fast(x, adding(3), 4.0, 5), 4 * (x[:5] + 3) + 1)


def test_each_graph_calls_it_once_and_tells_of_its_results(torch, compiled):
    """So that Inductor's cache notices when an edit changes them."""
    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    texts = []
    backend = aot_autograd(fw_compiler=lambda g, _: texts.append(g.code) or make_boxed_func(g))
    compiled(scaled, backend=backend)(torch.ones(3, requires_grad=True)).sum().backward()
    assert [text.count("polykern.call") for text in texts] == [1, 1]
    assert all("gives torch.float32[3]" in text for text in texts)


def test_a_compiled_step_of_training(torch, compiled, close):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(5))

        @pk.op
        def norm(self, x, weight):
            return rms_norm(x, weight)

        @norm.backward
        def _(dy, self, x, weight):
            return rms_norm._backward(dy, x, weight, 1e-6)

        def forward(self, x):
            return self.norm(x, self.weight)

    def step(model, x):
        (model(x) + torch.compiler.disable(model)(x)).sum().backward()

    model, x = Model(), torch.rand(3, 5)
    close(compiled(model, fullgraph=True)(x), rms_norm_reference(x, 1))
    compiled(step)(model, x)
    close(model.weight.grad, 2 * rms_norm_reference(x, 1).sum(0))


def test_the_array_library_and_tuned_kernels_in_an_operator(torch, compiled, close):
    tuned, fused = pk.autotune(factor=[2.0, 2])(scale), pk.fuse(lambda x: x * x + 1)

    @pk.op
    def f(x):
        y = pk.empty_like(x)
        tuned(x.reshape(-1), y.reshape(-1), ndrange=x.shape[0] * x.shape[1])
        return pk.sum(fused(y), axis=0), pk.sum(x, out=pk.empty_like(x, shape=()))

    fast = compiled(f, fullgraph=True)
    for x in (torch.rand(2, 5), torch.rand(3, 5)):
        close(fast(x), ((4 * x * x + 1).sum(0), x.sum()))


def test_operators_of_one_name_stay_apart(torch, compiled, close):
    def multiplier(k):
        return pk.op(lambda x: scaled(x, k))

    fast, x = compiled(lambda f, x: f(x), fullgraph=True), torch.rand(3)
    for k in (2, 3):
        close(fast(multiplier(k), x), k * x)
    close(compiled(multiplier(5), fullgraph=True)(x), 5 * x)


@dataclasses.dataclass
class Layer:
    weights: tuple
    factor: float


def test_containers_under_the_compiler(torch, compiled, agrees):
    @pk.op
    def both(layer):
        first, second = layer.weights
        return {"first": scaled(first, layer.factor), "rest": (None, scaled(second))}

    @both.backward
    def _(of_first, of_second, layer):
        return Layer((scaled(of_first, layer.factor), scaled(of_second)), None)

    def f(x, y):
        results = both(Layer((x, y), 3.0))
        return results["first"] * results["rest"][1]

    x, y = (torch.rand(3, requires_grad=True) for _ in range(2))
    for each in (f, compiled(f, fullgraph=True)):
        agrees(each, lambda x, y: 6 * x * y, x, y)


@pytest.mark.parametrize("strict", [False, True])
def test_export(torch, inputs, agrees, strict):
    x = inputs()[0]
    model = module_of(torch, lambda x: rms_norm(x, x[0]) * peaks(x.detach())[1][:, None])
    shapes = {"x": {0: torch.export.Dim("rows", min=2)}}
    program = torch.export.export(model, (x,), dynamic_shapes=shapes, strict=strict)
    assert "operators.rms_norm(Tensor, Tensor)" in str(program)
    agrees(program.module(), model, inputs(rows=7)[0])


def test_a_saved_program_needs_only_an_import(torch, tmp_path, run_python):
    model = module_of(torch, lambda x: scaled(x, factor=3))
    torch.export.save(torch.export.export(model, (torch.ones(2),)), tmp_path / "model.pt2")
    script = f"""
        import tests.support.toolchains, tests.api.frameworks.operators, torch
        print(torch.export.load({str(tmp_path / "model.pt2")!r}).module()(torch.ones(2)).tolist())
    """
    assert run_python(script) == "[3.0, 3.0]"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_other_tracers(torch, close):
    def f(x):
        return scaled(x + 1, 3.0) + 1

    x = torch.rand(4)
    graphs = [make_fx(**how)(torch, f, x) for how in ({}, {"tracing_mode": "symbolic"})]
    graphs += torch.jit.trace(f, x), torch.fx.symbolic_trace(f), torch.func.functionalize(f)
    for graph in graphs:
        close(graph(-x), 4 - 3 * x)


def test_vmap(torch, compiled, inputs, agrees):
    xs, weight = torch.randn(3, 2, 5, dtype=torch.float64, requires_grad=True), inputs()[1]
    batched = [torch.vmap(f, (1, None)) for f in (rms_norm, rms_norm_reference)]
    agrees(*batched, xs, weight)
    agrees(compiled(batched[0], fullgraph=True), batched[1], xs, weight)
    assert batched[0](xs[:, :0], weight).shape == (0, 3, 5)
    agrees(torch.vmap(torch.vmap(scaled)), lambda x: 2 * x, xs)


def test_the_transforms_of_torch_func(torch, compiled, inputs, close):
    func, (x, weight) = torch.func, map(torch.detach, inputs())
    transforms = [
        lambda f: func.grad(lambda x, w: f(x, w).sin().sum(), (0, 1)),
        lambda f: func.vmap(func.grad(lambda w, x: f(x[None], w).sin().sum()), (None, 0)),
        func.jacrev,
        lambda f: lambda x, w: func.vjp(f, x, w)[1](x),
    ]
    for k, transform in enumerate(transforms):
        args = (weight, x) if k == 1 else (x, weight)
        close(transform(rms_norm)(*args), transform(rms_norm_reference)(*args))
    fast = compiled(transforms[0](rms_norm), fullgraph=True)
    close(fast(x, weight), transforms[0](rms_norm_reference)(x, weight))


def test_activation_checkpoints(torch, inputs, agrees):
    from torch.utils.checkpoint import checkpoint

    agrees(lambda *a: checkpoint(rms_norm, *a, use_reentrant=False), rms_norm_reference, *inputs())


def test_a_gradient_that_is_not_given_is_an_error(torch, compiled, inputs):
    x, weight = inputs()
    for f in (peaks, compiled(peaks, fullgraph=True)):
        values, places = f(x)
        assert not places.requires_grad
        with pytest.raises(pk.LaunchError, match=r"peaks\(\) has no gradient.*`@peaks.backward`"):
            values.sum().backward()
    (first,) = torch.autograd.grad(rms_norm(x, weight).sum(), x, create_graph=True)
    with pytest.raises(pk.LaunchError, match=r"rms_norm_backward\(\) has no gradient"):
        first.sum().backward()


def test_forward_mode_is_an_error(torch):
    x, forward_ad = torch.ones(3), torch.autograd.forward_ad
    with pytest.raises(pk.LaunchError, match="no forward-mode derivative"):
        torch.func.jvp(scaled, (x,), (x,))
    with forward_ad.dual_level(), pytest.raises(pk.LaunchError, match="no forward-mode"):
        scaled(forward_ad.make_dual(x, x))


def test_second_derivatives_come_from_the_backwards_own(torch):
    @pk.op
    def cube(x):
        return x**3

    @cube.backward
    def slope(dy, x):
        return 3 * dy * x**2

    slope.backward(lambda ddx, dy, x: (3 * ddx * x**2, 6 * ddx * dy * x))
    assert torch.autograd.gradgradcheck(cube, torch.rand(3, dtype=float, requires_grad=True))


def test_a_parameter_that_is_no_argument_is_refused(torch, compiled):
    weight, x = torch.nn.Parameter(torch.ones(3)), torch.ones(3, requires_grad=True)

    @pk.op
    def launches(x):
        scale(weight, y := pk.empty_like(x), 2.0, ndrange=3)
        return y

    for f in (launches, pk.op(lambda x: x * weight)):
        for each in (f, compiled(f, fullgraph=True)):
            with pytest.raises(Exception, match="requires grad"):
                each(x)
    with pytest.raises(pk.LaunchError, match="requires grad"):
        launches(x.detach())


@pytest.mark.parametrize("mode", ["enable_grad", "inference_mode"])
def test_a_write_to_an_argument_is_refused(torch, compiled, mode):
    with getattr(torch, mode)():
        x = torch.ones(4)
        for _ in range(2):
            scale(x, x[:], 1.0, ndrange=4)  # so that it is warm
        for f in (operators.in_place, compiled(operators.in_place)):
            with pytest.raises(pk.LaunchError, match="must leave its arguments unchanged"):
                f(x)
        assert x.tolist() == [1] * 4
        for f in (operators.by_its_own_operator, compiled(operators.by_its_own_operator)):
            with pytest.raises(Exception, match="must leave its arguments unchanged"):
                f(x)


def test_results_are_new_contiguous_tensors(torch, compiled, close):
    @pk.op
    def various(x):
        y = pk.sqrt(x)
        return x, y, y, y.T, y[1:], pk.ones(2, device="cpu"), np.arange(3)[::-1]

    x = torch.rand(2, 3)
    for f in (various, compiled(various, fullgraph=True)):
        results, y = f(x), x.sqrt()
        close(results, (x, y, y, y.T, y[1:], torch.ones(2), torch.tensor([2, 1, 0])))
        assert len({each.untyped_storage().data_ptr() for each in (x, *results)}) == 8
        assert all(each.is_contiguous() and not each.storage_offset() for each in results)


def test_a_shape_that_needs_a_value_is_refused(torch, compiled):
    positives = pk.op(lambda x: pk.compress(x > 0, x))
    assert positives(torch.tensor([1.0, -1.0])).tolist() == [1]
    with pytest.raises(Exception, match="needs a value on the host"):
        compiled(positives, fullgraph=True)(torch.ones(2))


@pytest.mark.parametrize("change", [{"shape": 5}, {"shape": (3, 1)}, {"dtype": pk.int32}])
def test_results_that_have_changed_since_compiling_are_refused(torch, compiled, change):
    wanted = {"shape": 3, "dtype": pk.float32}
    ones = pk.op(lambda x: pk.ones_like(x, **wanted))
    mean = compiled(lambda x: (y := ones(x)).sum() / len(y), fullgraph=True)
    assert mean(torch.zeros(2)) == 1
    wanted.update(change)
    with pytest.raises(pk.LaunchError, match="when it was compiled"):
        mean(torch.zeros(2))


def test_a_full_reduction_is_a_result(torch, compiled):
    mean, x = pk.op(lambda x: pk.sum(x) / len(x)), torch.arange(4.0)
    for f in (mean, compiled(lambda x: mean(x), fullgraph=True)):
        torch.testing.assert_close(f(x), x.mean())


def test_arguments_that_no_graph_can_hold_break_it(torch, compiled):
    applied, x = pk.op(lambda x, f: scaled(x, f())), torch.ones(2)
    closing = compiled(lambda x, k: applied(x, lambda: k))
    assert [closing(x, k)[0] for k in (1.0, 2.0, 3.0)] == [1, 2, 3]
    with pytest.raises(Exception, match="NumPy's numbers are arrays too"):
        compiled(lambda x, k: scaled(x, k), fullgraph=True)(x, np.float32(2))


def test_a_transform_keeps_no_argument_alive(torch):
    def factor():
        return 3.0

    applied, watch = pk.op(lambda x, f: scaled(x, f())), weakref.ref(factor)
    assert torch.vmap(applied)(torch.ones(2, 1), f=factor).tolist() == [[3], [3]]
    del factor
    gc.collect()
    assert watch() is None
