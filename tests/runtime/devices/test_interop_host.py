"""Arrays shared in the CPU's memory, with the real PyTorch and JAX."""

import gc
import importlib
import subprocess
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
from polykern.conformance._kernels.devices import choose, relay, step, stepped
from polykern.runtime.memory.interop import dlpack
from tests.gpu_check import interop
from tests.gpu_check.interop import VALUES, our_step

needs = pytest.mark.needs


@pytest.fixture
def torch():
    return importlib.import_module("torch")


class Producer:
    """Exports a NumPy array, after `tamper` has had its `DLTensor`."""

    def __init__(self, array, tamper=lambda tensor: None, device=(1, 0)):
        self.array, self.tamper, self.device = array, tamper, device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        self.tamper(dlpack._open(capsule)[0])
        return capsule


class Legacy(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


@pk.kernel
def double(x, out):
    i = pk.global_id()
    out[i] = 2 * x[i]


@pytest.mark.parametrize("kind", [Producer, Legacy])
def test_a_byte_offset_and_no_strides(kind):
    def tamper(tensor):
        tensor.data, tensor.byte_offset, tensor.strides = tensor.data - 24, 24, None

    x = VALUES.copy()
    our_step(kind(x, tamper), 1)
    assert_array_equal(x, stepped(VALUES, 1))


def test_nothing_leaks_from_a_launch():
    x = VALUES.copy()
    alive = weakref.ref(x)
    our_step(Producer(x), 1)
    del x
    gc.collect()
    assert not alive()


def future_version(tensor):
    tensor._b_base_.version[0] = 2


@pytest.mark.parametrize(
    ("producer", "message"),
    [
        (Producer(VALUES, device=(7, 0)), "`source` cannot be shared .* in Vulkan memory, not"),
        (Producer(VALUES, device=(99, 0)), "in DLPack's type 99 of memory"),
        (Producer(VALUES, lambda tensor: setattr(tensor, "lanes", 4)), "elements are int32x4"),
        (Producer(VALUES, lambda tensor: setattr(tensor, "data", 0)), "no memory of its own"),
        (Producer(VALUES, future_version), "version 2 of DLPack"),
        (Producer(np.frombuffer(bytes(4004), np.int32)), "`target` is read-only"),
    ],
)
def test_refusals(producer, message):
    with pytest.raises(pk.LaunchError, match=message):
        our_step(producer, 1)


def test_capturing_needs_asarray():
    table, out = Producer(VALUES), np.zeros(3, np.int32)

    @pk.kernel
    def look_up(out):
        out[pk.global_id()] = table[7]

    with pytest.raises(pk.CompileError, match=r"cannot capture(?s:.*)pk.asarray\(table, copy="):
        look_up(out, ndrange=3)
    table = pk.asarray(table, copy=False)
    look_up(out, ndrange=3)
    assert_array_equal(out, 7)


def test_numpy_takes_an_array_on_the_cpu():
    ours = pk.asarray(VALUES, device="cpu")
    assert np.shares_memory(np.from_dlpack(ours[::-2]), np.asarray(ours))
    assert not np.shares_memory(np.from_dlpack(ours, copy=True), np.asarray(ours))
    assert_array_equal(np.from_dlpack(ours[::-2]), VALUES[::-2])


def test_no_library_is_imported():
    script = "import sys, polykern as pk; pk.asarray([1]).__dlpack__(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "polykern" in modules
    assert not {"cupy", "torch", "jax"} & set(modules)


@pytest.mark.parametrize("name", [pytest.param(n, marks=needs(n)) for n in ("torch", "jax")])
def test_the_checks_for_hardware_pass_on_the_cpu(name):
    results = list(interop.run(name, pk.device("cpu")))
    assert results
    assert [result for result in results if result.status != "passed"] == []


@needs("torch")
class TestPyTorch:
    @pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float64"])
    def test_dtypes(self, torch, dtype):
        x = torch.arange(7).to(getattr(torch, dtype))
        out = torch.ones_like(x)
        choose(x, np.dtype(dtype).type(0), out, ndrange=7)
        assert out.tolist() == [value if i % 2 else 0 for i, value in enumerate(x.tolist())]

    def test_source_sees_dtype_layout_and_overlap(self, torch):
        x, out = torch.zeros(9, dtype=torch.int32), np.zeros(4, np.int32)
        for first, second in (np.s_[:4, 4:], np.s_[:-1, 1:], np.s_[::2, 5:]):
            expected = relay.source("cuda", x.numpy()[first], x.numpy()[second], out)
            assert relay.source("cuda", x[first], x[second], out) == expected

    def test_asarray_copies_host_data_unless_told_not_to(self, torch):
        x = torch.zeros(3)
        copied, shared = pk.asarray(x), pk.asarray(x, copy=False)
        x += 1
        del x
        assert (copied.numpy().sum(), shared.numpy().sum()) == (0, 3)

    @needs("clang")
    def test_a_tensor_is_copied_to_another_device_and_back(self, torch):
        importlib.import_module("tests.emulators")
        x = torch.tensor(VALUES)
        step(x[:500], x[1::2], 1, ndrange=1, device="cuda-emu")
        assert x[:3].tolist() == [0, 1, 2]
        step(x[2:], x[1::2], 1, ndrange=1, device="cuda-emu")
        assert x[:3].tolist() == [0, 7, 2]

    def test_a_tensor_that_requires_grad(self, torch):
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                double(x, out := torch.empty_like(x), ndrange=len(x))
                return out

            @staticmethod
            def backward(context, gradient):
                return Double.apply(gradient)

        x = torch.nn.Parameter(torch.ones(3))
        with pytest.raises(pk.LaunchError, match=r"`x` cannot .* requires grad.*`.detach\(\)`"):
            double(x, torch.ones(3), ndrange=3)
        Double.apply(x).sum().backward()
        with torch.no_grad():
            double(x.grad, x, ndrange=3)
        assert (x.grad.tolist(), x.tolist()) == ([2, 2, 2], [4, 4, 4])

    @pytest.mark.parametrize("write", [lambda x, y: double(y, x, ndrange=3), pk.copy])
    def test_autograd_hears_of_writes_and_not_of_reads(self, torch, write):
        weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
        loss = (weight * saved).sum()
        write(torch.ones(3), saved)
        loss.backward(retain_graph=True)
        write(saved, torch.ones(3))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

    def test_inference_mode(self, torch):
        with torch.inference_mode():
            x = torch.ones(3)
            double(x, x, ndrange=3)
        assert x.tolist() == [2, 2, 2]

    @pytest.mark.parametrize(
        ("make", "message"),
        [
            (lambda torch: torch.ones(3, dtype=torch.cfloat).conj().imag, "resolve_neg"),
            (lambda torch: torch.ones(3, dtype=torch.cfloat).conj(), "conjugate"),
            (lambda torch: torch.ones(3, dtype=torch.float8_e5m2fnuz), "kernels do not take"),
            (lambda torch: torch.ones(3).to_sparse(), "layout other than torch.strided"),
            (lambda torch: torch.ones(3, device="meta"), "meta"),
            (lambda torch: torch.ones(1).expand(3), "broadcast"),
        ],
    )
    def test_refusals(self, torch, make, message):
        with pytest.raises(pk.LaunchError, match=f"`out`.*{message}"):
            double(torch.ones(3), make(torch), ndrange=3)

    @pytest.mark.parametrize("window", [np.s_[::-1], np.s_[:, ::-2], np.s_[::-1, ::-1]])
    def test_a_reversed_view_is_refused_unless_it_is_copied(self, torch, window):
        values = VALUES.reshape(77, 13)
        ours = pk.asarray(values, device="cpu")[window]
        for share in (torch.from_dlpack, lambda a: torch.from_dlpack(a.__dlpack__())):
            with pytest.raises(BufferError, match=r"no negative strides.*`copy=True`"):
                share(ours)
        assert_array_equal(torch.from_dlpack(ours, copy=True).numpy(), values[window])
        assert np.shares_memory(np.from_dlpack(ours), np.asarray(ours))

    def test_a_reversed_axis_that_is_never_stepped_along_is_shared(self, torch):
        ours = pk.asarray(VALUES.reshape(77, 13), device="cpu")
        assert torch.from_dlpack(ours[::-1, :0]).shape == (77, 0)
        torch.from_dlpack(ours[::-1][:1, ::2]).zero_()
        assert not ours[-1, ::2].any() and ours[-1, 1::2].all()

    @needs("clang")
    def test_the_interface_of_a_reversed_view_is_refused(self, torch, monkeypatch):
        importlib.import_module("tests.emulators")
        monkeypatch.setitem(sys.modules, "cupy", None)  # the real one has no GPU here
        with pytest.raises(TypeError, match="read only flag"):
            torch.as_tensor(pk.arange(4, device="cuda-emu")[::-1])

    def test_an_export_lives_as_long_as_the_tensor(self, torch):
        ours = pk.asarray(VALUES, device="cpu")
        alive, tensor = weakref.ref(ours._memory.buffer), torch.from_dlpack(ours[3::2])
        del ours
        gc.collect()
        assert_array_equal(tensor.numpy(), VALUES[3::2])
        del tensor
        assert alive() is None


@needs("jax")
def test_jax_is_shared_but_never_written():
    x = importlib.import_module("jax.numpy").arange(5)
    shared = pk.asarray(x, copy=False)
    assert np.asarray(shared).ctypes.data == x.unsafe_buffer_pointer()
    for target in (x, shared):
        with pytest.raises(pk.Error, match="`dst` is read-only"):
            pk.copy(target, np.zeros(5, np.int32))
