"""`python -m benchmarks.torch_worker ours|peer`: the time of one small call on PyTorch's tensors,
or of what it is compared with. Each line of its input names a kind of call."""

import functools
import sys

import numpy as np
import torch

import polykern as pk
from benchmarks import null_gpu
from benchmarks.serving import least_time, serve
from benchmarks.workloads import LAUNCH


@pk.kernel
def saxpy_into(a, x, y, out):
    i = pk.global_id()
    out[i] = a * x[i] + y[i]


@pk.op
def saxpy(a, x, y):
    out = pk.empty_like(x)
    saxpy_into(a, x, y, out, ndrange=x.shape)
    return out


@torch.library.custom_op("benchmarks::by_hand", mutates_args=())
def by_hand(a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    saxpy_into(a, x.numpy(), y.numpy(), out.numpy(), ndrange=x.shape)
    return out


def _keep(ctx, inputs, output):
    ctx.a = inputs[0]
    ctx.save_for_backward(*inputs[1:])


saxpy.backward(lambda gradient, a, x, y: (a * gradient, gradient))
by_hand.register_autograd(lambda ctx, g: (None, ctx.a * g, g), setup_context=_keep)


@functools.cache
def prepared(name: str):
    """The function and its arguments, after a call whose result is checked."""
    is_ours, (x, y) = sys.argv[1] == "ours", LAUNCH.arrays()
    launch, out = functools.partial(saxpy_into, ndrange=len(x)), np.zeros_like(x)
    if name == "gpu-launch":
        device = null_gpu.open_device()
        arrays = [
            (
                torch.tensor(a).as_subclass(null_gpu.CudaTensor)
                if is_ours
                else pk.empty(len(a), a.dtype, device=device)
            )
            for a in (x, y, out)
        ]
        launch(2.0, *arrays)
        assert (null_gpu.launched.pop() == null_gpu.STREAM) == is_ours
        return launch, (2.0, *arrays)
    if name == "cpu-launch":
        function, arrays = launch, [torch.from_numpy(a) if is_ours else a for a in (x, y, out)]
        function(2.0, *arrays)
    else:
        function = saxpy if is_ours else by_hand
        arrays = [torch.tensor(a, requires_grad=name == "recorded-call") for a in (x, y)]
        out = function(2.0, *arrays).detach()
    np.testing.assert_allclose(out, 2.0 * x + y, rtol=1e-5)
    return function, (2.0, *arrays)


def answer(name: str) -> float:
    return least_time(*prepared(name), LAUNCH.calls)


if __name__ == "__main__":
    serve(answer)
