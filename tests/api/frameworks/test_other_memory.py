"""MLX's arrays, and `mps` and `xpu` tensors, through stand-ins that follow their sources."""

import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
from polykern.runtime.memory.interop import dlpack, mirrors
from tests.api.frameworks.operators import scale, scaled


class MlxArray:
    """As on a Mac, by MLX's python/src/array.cpp and convert.cpp. An export evaluates it, and has
    the handle of a Metal buffer unless it is asked for the host's address."""

    def __init__(self, compute):
        self._compute, self.values, self.is_tracer = compute, None, False

    def evaluated(self):
        if self.values is None:
            self.values = self._compute()
        return self.values

    def __setitem__(self, key, other):
        """As in indexing.cpp, it becomes another array. What was made of it has the old one."""
        assert key is ...
        self._compute, self.values = other._compute, other.values

    def __neg__(self):
        return MlxArray(self.evaluated().__neg__)

    def __dlpack_device__(self):
        return 8, 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        capsule = (self.evaluated().copy() if copy else self.evaluated()).__dlpack__()
        if dl_device != (1, 0):
            tensor, _ = dlpack._open(capsule)
            tensor.data, tensor.device[0] = 0xBAD0, 8
        return capsule

    def __array_namespace__(self):
        return sys.modules["mlx.core"]


@pytest.fixture
def mlx(monkeypatch):
    def async_eval(x):
        if x.is_tracer:  # as in transforms.cpp
            raise ValueError("[async_eval] Not allowed inside a graph transformation.")

    def asarray(x, dtype=None, copy=None):
        """It narrows another library's doubles, unless it is asked for them."""
        if isinstance(x, MlxArray):
            return MlxArray(x.evaluated().copy if copy else x.evaluated)
        return MlxArray(np.from_dlpack(x).astype(dtype or np.float32).copy)

    core = SimpleNamespace(
        array=MlxArray, asarray=asarray, async_eval=async_eval, stop_gradient=lambda x: x
    )
    core.from_dlpack, core.float64 = asarray, np.float64
    monkeypatch.setitem(sys.modules, "mlx.core", core)


@pytest.mark.parametrize(
    "write",
    [
        lambda x, y: scale(x, y, 2.0, ndrange=3),
        lambda x, y: scale(y, y, 2.0, ndrange=3),
        lambda x, y: pk.add(x, y, out=y),
        lambda x, y: pk.map(lambda v: (2 * v, v), x, out=(y, None)),
        lambda x, y: pk.copy(y, np.array([0.0, 2, 4])),
    ],
)
def test_a_write_to_an_mlx_array_shows_in_no_other(mlx, write):
    x, y = MlxArray(lambda: np.arange(3.0)), MlxArray(lambda: np.arange(3.0))
    read, pending = x.evaluated(), -y
    write(x, y)
    assert_array_equal(y.evaluated(), [0, 2, 4])
    assert_array_equal(pending.evaluated(), [0, -1, -2])
    assert x.evaluated() is read


def test_what_mlx_would_miss_is_refused(mlx):
    x = MlxArray(lambda: np.arange(3.0))
    with pytest.raises(pk.Error, match="read-only"):
        pk.asarray(x, copy=False)[0] = 1
    with pytest.raises(pk.LaunchError, match="MLX's arrays"), pk.capture():
        scale(x, np.zeros(3), 2.0, ndrange=3)
    x.is_tracer = True
    with pytest.raises(pk.LaunchError, match="MLX's grad"):
        scaled(x)


def test_mlx_arrays_are_host_memory(mlx):
    x, y = MlxArray(lambda: np.arange(6.0)[::-2]), MlxArray(lambda: np.zeros(3))
    scale(x, y, 2.0, ndrange=3)
    assert_array_equal(y.values, [10, 6, 2])
    assert np.shares_memory(np.asarray(pk.asarray(y, copy=False)), y.values)
    for result in (scaled(x), pk.map(lambda v: 2 * v, x)):
        assert isinstance(result, MlxArray) and pk.asarray(result).tolist() == [10, 6, 2]
        assert result.evaluated().dtype == np.float64


@pytest.fixture(params=["mps", "xpu"])
def gpu(request, torch, monkeypatch):
    """Makes tensors of that device. As in PyTorch's Copy.mm and torch-xpu-ops' Copy.cpp, a copy to
    or from the host waits for the queued work unless it is `non_blocking`."""
    device, queued, real_to = torch.device(request.param, 0), [], torch.Tensor.to

    def finish():
        while queued:
            queued.pop(0)()

    class OnGpu(torch.Tensor):
        is_cpu = False

        @property
        def device(self):
            return device

        def __dlpack_device__(self):
            return {"mps": 8, "xpu": 14}[device.type], 0

        def __dlpack__(self, **options):
            raise AssertionError("the host cannot use this address")

        def cpu(self):
            finish()
            return self.as_subclass(torch.Tensor).clone()

        def copy_(self, source, non_blocking=False):
            queued.append(lambda: self.as_subclass(torch.Tensor).copy_(source))
            if not non_blocking:
                finish()
            return self

        def __iadd__(self, amount):
            queued.append(lambda: self.as_subclass(torch.Tensor).add_(amount))
            return self

    def to(tensor, *args, **kwargs):
        moves = args[:1] == (device,)
        return tensor.clone().as_subclass(OnGpu) if moves else real_to(tensor, *args, **kwargs)

    monkeypatch.setattr(torch.Tensor, "to", to)
    return lambda values, dtype=torch.float32: torch.tensor(values, dtype=dtype).to(device)


@pk.kernel
def write_both(a, b):
    a[0] = 5
    b[1] = b[0] + 1


@pytest.mark.needs("torch")
def test_a_launch_comes_between_pytorchs_operations(gpu, torch):
    for dtype in (torch.float32, torch.bfloat16):
        x, y = gpu([1, 2, 3], dtype), gpu([[0, 7]] * 3, dtype)
        for k in (1, 2, 3):  # the later ones would be warm
            x += 1
            y += 1
            scale(x, y[:, 0], 2.0, ndrange=3)
            y += 1
            assert y.cpu().tolist() == [[2 * (v + k) + 1, 7 + 2 * k] for v in (1, 2, 3)]
    scale(x[:1].expand(3), y[:, 1], 1.0, ndrange=3, device="sim")
    assert y.cpu()[:, 1].tolist() == [4] * 3
    gc.collect()
    assert not mirrors._mirrors


@pytest.mark.needs("torch")
def test_tensors_overlap_as_on_their_device(gpu):
    x = gpu([0, 0, 0, 9])
    write_both(x[1:], x[1:3], ndrange=1)
    assert x.cpu().tolist() == [0, 5, 6, 9]


@pytest.mark.needs("torch")
def test_results_go_back_to_the_device(gpu):
    x, out = gpu([1, 2, 3]), gpu([0, 0, 0])
    results = [pk.cumsum(x), pk.full_like(x, 4), scaled(x), pk.map(lambda v: -v, x, out=out)]
    assert all(result.device == x.device for result in results)
    assert [r.cpu().tolist() for r in results] == [[1, 3, 6], [4] * 3, [2, 4, 6], [-1, -2, -3]]
    pk.copy(x[1:], x[:2])
    assert x.cpu().tolist() == pk.asarray(x).tolist() == [1, 1, 2]
    scaled(x.requires_grad_()).sum().backward()
    assert x.grad.tolist() == [2] * 3


@pytest.mark.needs("torch")
def test_what_would_keep_the_copy_is_refused(gpu):
    x = gpu([1, 2, 3])
    with pytest.raises(pk.Error, match="`copy` is False"):
        pk.asarray(x, copy=False)
    with pytest.raises(pk.LaunchError, match="is being recorded"), pk.capture():
        scale(x, x, 2.0, ndrange=3)
