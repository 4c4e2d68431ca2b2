"""A bare launch on tensors is right, or is refused. No tracer drops it, warm or not."""

import numpy as np
import pytest

import polykern as pk
from polykern.runtime import kernel
from tests.api.frameworks.operators import scale

pytestmark = pytest.mark.needs("torch")


def doubled(x):
    y = x.new_empty(x.shape)
    scale(x, y, 2.0, ndrange=x.shape)
    return y + 1


def module_of(torch, function):
    return type("Model", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()


def make_fx(**options):
    def trace(torch, f, x):
        from torch.fx.experimental.proxy_tensor import make_fx

        return make_fx(f, **options)(x)

    return trace


def on_fakes(torch, f, x):
    with torch._subclasses.FakeTensorMode() as mode:
        f(mode.from_tensor(x))


def on_duals(torch, f, x):
    with torch.autograd.forward_ad.dual_level(), torch.no_grad():
        f(torch.autograd.forward_ad.make_dual(x, x))


TRACERS = {
    "make_fx": make_fx(),
    "make_fx before dispatch": make_fx(pre_dispatch=True),
    "make_fx, symbolic": make_fx(tracing_mode="symbolic"),
    "symbolic_trace": lambda torch, f, x: torch.fx.symbolic_trace(f),
    "jit.trace": lambda torch, f, x: torch.jit.trace(f, x),
    "export": lambda torch, f, x: torch.export.export(module_of(torch, f), (x,)),
    "strict export": lambda torch, f, x: torch.export.export(
        module_of(torch, f), (x,), strict=True
    ),
    "fullgraph": lambda torch, f, x: torch.compile(f, backend="eager", fullgraph=True)(x),
    "fake tensors": on_fakes,
    "dual tensors": on_duals,
    "autograd": lambda torch, f, x: f(x.requires_grad_()),
    "vmap": lambda torch, f, x: torch.vmap(f)(x[None]),
    "grad": lambda torch, f, x: torch.func.grad(lambda x: f(x).sum())(x),
    "jvp": lambda torch, f, x: torch.func.jvp(f, (x,), (x,)),
    "functionalize": lambda torch, f, x: torch.func.functionalize(f)(x),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("work", [doubled, lambda x: pk.sqrt(x)], ids=["launch", "library"])
@pytest.mark.parametrize("tracer", TRACERS.values(), ids=TRACERS)
def test_what_would_miss_the_work_refuses_it(torch, tracer, work):
    for _ in range(2):
        work(torch.ones(4))
    with pytest.raises(Exception, match=r"`@pk\.op`"):
        tracer(torch, work, torch.ones(4))


def test_a_write_through_an_array_that_wraps_a_tensor_is_refused_too(torch):
    tensor = torch.ones(4)
    wrapped = pk.asarray(tensor, copy=False)

    def f(x):
        scale(wrapped, wrapped, 2.0, ndrange=4)
        return x + tensor

    f(f(tensor))
    with pytest.raises(pk.LaunchError, match=r"`@pk\.op`"):
        make_fx()(torch, f, torch.ones(4))


def test_a_symbolic_length_is_refused(torch):
    with pytest.raises(pk.LaunchError, match=r"SymInt.*`@pk\.op`"):
        make_fx(tracing_mode="symbolic")(torch, lambda x: scale(x.shape[0], x, 2.0), torch.ones(3))


def test_a_number_that_requires_grad_is_refused(torch):
    @pk.kernel
    def fill(y, value: float):
        y[pk.global_id()] = value

    for _ in range(2):
        fill(torch.ones(4), torch.tensor(2.0), ndrange=4)
    with pytest.raises(pk.LaunchError, match="requires grad"):
        fill(torch.ones(4), torch.tensor(2.0, requires_grad=True), ndrange=4)


def test_what_only_looks_on_refuses_nothing(torch):
    from torch.utils.flop_counter import FlopCounterMode

    onlookers = FlopCounterMode(display=False), torch.autograd.forward_ad.dual_level()
    for onlooker in (*onlookers, torch.device("cpu"), torch.inference_mode()):
        with onlooker:
            assert doubled(torch.ones(2)).tolist() == [3, 3]


@pytest.mark.filterwarnings("error::UserWarning")
def test_torch_compile_runs_the_work_between_its_graphs(torch, compiled):
    @pk.autotune(factor=[2.0])
    @pk.kernel
    def tuned(x, y, factor):
        y[pk.global_id()] = factor * x[pk.global_id()]

    fused = pk.fuse(lambda x: x * x + 1)

    class Function(torch.autograd.Function):
        forward = staticmethod(lambda context, x: doubled(x))
        backward = staticmethod(lambda context, gradient: 2 * gradient)

    def f(x):
        y = pk.zeros_like(x, pk.float32)
        tuned(x + 1, y, ndrange=pk.cdiv(len(x), 1))
        for _ in range(2):  # which Dynamo gives up on, so that it meets each call as a new frame
            scale(y, y, 0.5, ndrange=len(y))
        z = Function.apply(doubled(y)) + fused(x) + pk.cumsum(pk.sqrt(x))
        return z + torch.from_dlpack(pk.asarray(z) * 2)

    fast = compiled(f)
    for n in (4, 4, 7, 9):
        x = torch.rand(n)
        torch.testing.assert_close(fast(x), f(x))


@pytest.mark.parametrize("first", ["polykern", "torch._dynamo"])
def test_either_library_may_be_imported_first(run_python, first):
    script = f"""
        import tests.support.toolchains, {first}, polykern, torch
        from tests.api.frameworks.operators import scale, scaled

        @torch.compile(backend="eager")
        def f(x):
            scale(x, y := scaled(x + 1), 3.0, ndrange=1)
            return y + 1

        print(f(torch.ones(2)).tolist())
    """
    assert run_python(script) == "[4.0, 5.0]"


@pytest.fixture
def in_full(monkeypatch):
    calls, original = [], kernel.prepare
    monkeypatch.setattr(kernel, "prepare", lambda *args: calls.append(1) or original(*args))
    return calls


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "int64"])
def test_launches_on_tensors_are_warm(torch, in_full, dtype):
    launch = pk.kernel(scale.__wrapped__)
    for n in (4, 9, 300):
        x = torch.arange(3 * n).remainder(50).to(getattr(torch, dtype))
        y = torch.zeros(n + 1, dtype=x.dtype)
        launch(x[1::3], y[1:], 2, ndrange=n)
        assert y.tolist() == [0, *(2 * x[1::3]).tolist()]
    assert len(in_full) == 1
    y.resize_(1000)  # which a view of NumPy's would have forbidden for good


def test_a_warm_launch_makes_every_check(torch, in_full):
    launch, x = pk.kernel(scale.__wrapped__), torch.ones(4, dtype=torch.cfloat)
    real = x.imag.clone().repeat(2)[::2]
    for source, target in [(x, x.clone()), (real, torch.ones(4))] * 2:
        launch(source, target, 2, ndrange=4)
    assert len(in_full) == 2
    refused = {
        "conjugate": (x.conj(), x.clone()),
        "resolve_neg": (x.conj().imag, torch.ones(4)),
        "meta": (x, torch.ones(6, dtype=x.dtype, device="meta")[2:]),
        "strided": (x, x.to_sparse()),
        "broadcast": (x, x[:1].clone().expand(4)),
        "out of bounds": (x, x[:3].clone()),
    }
    for message, tensors in refused.items():
        with pytest.raises(pk.Error, match=message):
            launch(*tensors, 2, ndrange=4)


def test_a_warm_launch_sees_that_tensors_overlap(torch):
    @pk.kernel
    def twice(x, y):
        y[0] = x[0] + 1
        y[1] = x[0] + 1

    for _ in range(2):
        twice(torch.ones(2), torch.ones(2), ndrange=1)
    for same in (lambda x: x, lambda x: x.numpy(), torch.detach):
        twice(x := torch.ones(2), same(x), ndrange=1)
        assert x.tolist() == [2, 3]


def test_a_warm_launch_tells_autograd_of_its_writes(torch):
    weight, x, y = torch.ones(4, requires_grad=True), torch.ones(4), torch.ones(8)
    for _ in range(3):
        loss, read = (weight * y[4:]).sum(), (weight * x).sum()
        scale(x, y[4:], 2.0, ndrange=4)
        read.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_tensors_in_tuples_and_dataclasses_are_warm(torch, in_full):
    import dataclasses

    @dataclasses.dataclass
    class Fields:
        sources: tuple
        target: object

    @pk.kernel
    def add(fields, more):
        i = pk.global_id()
        fields.target[i] = fields.sources[1][i] + more[0][i] + len(more[1])

    for n in (2, 3, 4):
        x, y = torch.full((n,), float(n)), torch.zeros(n)
        add(Fields((y, x), y), (np.ones(n), x), ndrange=n)
        assert y.tolist() == [2 * n + 1] * n and y._version
    assert len(in_full) == 1


def test_like_functions_give_ordinary_tensors(torch):
    x = torch.nn.Parameter(torch.ones(2, 3, dtype=torch.float64)).T
    assert pk.empty_like(x).stride() == (2, 1)
    assert pk.zeros_like(x, float, shape=np.int64(2)).dtype == torch.float64
    assert pk.ones_like(x.float(), float).dtype == torch.float32
    assert pk.full_like(x, 2.5, pk.bfloat16, shape=(2,)).tolist() == [2.5, 2.5]
    assert pk.ones_like(x, torch.bool).all()
    with pytest.raises(pk.Error, match="cannot be negative"):
        pk.empty_like(x, shape=-1)


def test_memory_that_polykern_keeps_cannot_be_freed_by_resizing(torch):
    wrapped, read, written = torch.ones(4, dtype=torch.bfloat16), torch.ones(4), torch.ones(4)
    kept = pk.asarray(wrapped, copy=False)
    with pk.capture() as graph:
        scale(read, written, 2.0, ndrange=4)
    for tensor in (wrapped, read, written):
        with pytest.raises(RuntimeError, match="not resizable"):
            tensor.untyped_storage().resize_(1 << 20)
    graph.replay()
    assert (kept.tolist(), written.tolist()) == ([1] * 4, [2] * 4)
