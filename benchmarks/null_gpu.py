"""The real CUDA driver over a binding that does nothing, which leaves only polykern's own time."""

import collections
from types import SimpleNamespace

import torch

import polykern as pk
from polykern import backend
from polykern.runtime.devices.cuda.backend import CudaDriver

CUDA, STREAM, CONTEXT = 2, 0x1000, 0xC0  # DLPack's kind of memory, and two handles
PROPERTIES = {
    "name": b"no GPU",
    "major": 9,
    "minor": 0,
    "maxThreadsPerBlock": 1024,
    "maxThreadsDim": (1024, 1024, 64),
    "maxGridSize": (2**31 - 1, 65535, 65535),
    "warpSize": 32,
    "sharedMemPerBlockOptin": 1 << 16,
    "multiProcessorCount": 132,
}

launched = collections.deque(maxlen=1)  # the stream of the latest launch


class _Calls(SimpleNamespace):
    """Any other call succeeds."""

    def __getattr__(self, name):
        return lambda *arguments: 0


class _Backend:
    contract_version = backend.CONTRACT_VERSION

    def count(self):
        return 1

    def open(self, index):
        addresses = iter(range(1 << 40, 1 << 41, 1 << 20))
        runtime = _Calls(
            getDeviceProperties=lambda index: PROPERTIES,
            malloc=lambda size: next(addresses),
            streamIsCapturing=lambda stream: False,
        )
        driver = _Calls(
            ctxGetCurrent=lambda: CONTEXT,
            funcGetAttribute=lambda attribute, function: attribute,
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK=1024,
            CU_FUNC_ATTRIBUTE_NUM_REGS=32,
            launchKernel=lambda *arguments: launched.append(arguments[8]),
        )
        module = _Calls(get_function=lambda name: SimpleNamespace(ptr=1))
        cupy = SimpleNamespace(cuda=_Calls(runtime=runtime, driver=driver, Module=lambda: module))
        compiler = SimpleNamespace(identity=None, compile=lambda sources: [b"0"] * len(sources))
        return CudaDriver(compiler, cupy, index)


class CudaTensor(torch.Tensor):
    """A real tensor, so that reading it takes as long as ever, which says that it is on the GPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda = True

    def get_device(self):
        return 0

    def __dlpack_device__(self):
        return CUDA, 0

    def detach(self):
        return SimpleNamespace(__dlpack__=lambda **options: self.numpy().__dlpack__())


def open_device():
    backend.register_device("null", _Backend())
    torch._C._cuda_getCurrentRawStream = lambda index: STREAM
    torch.cuda.device_of = lambda tensor: torch.device("cpu")  # a context that changes nothing
    return pk.device("null")
