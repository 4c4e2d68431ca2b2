"""CuPy: CUB's sum, scan and (through Thrust) radix sort, and cuBLAS, or their ports on ROCm."""

import cupy

from benchmarks.gpu.contender import Contender

_saxpy = cupy.ElementwiseKernel("float32 x", "float32 y", "y = 2.0f * x + y", "saxpy")
_fused = cupy.ElementwiseKernel(
    "float32 x, float32 y", "float32 z", "z = sqrtf(x * x + y * y)", "fused"
)


class Entry(Contender):
    version = cupy.__version__
    upload = staticmethod(cupy.array)
    download = staticmethod(cupy.asnumpy)
    saxpy = staticmethod(_saxpy)
    fused = staticmethod(_fused)
    sum = staticmethod(cupy.sum)
    cumsum = staticmethod(cupy.cumsum)
    sort = staticmethod(cupy.sort)

    def __init__(self, device):
        super().__init__(device)
        self.require("cuda", "hip")
        cupy.cuda.Device(self.index).use()

    def record(self):
        event = cupy.cuda.Event()
        event.record()
        return event

    def milliseconds(self, start, end):
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end)

    def copy(self, x, y):
        cupy.copyto(y, x)

    def transpose(self, a, out):
        cupy.copyto(out, a.T)

    def product(self, a, b, out):
        cupy.matmul(a, b, out=out)
