"""polykern's saxpy on PyTorch's tensors and its current stream, as Triton's is."""

import polykern as pk
from benchmarks.gpu.with_torch import OnTensors
from benchmarks.handwritten import PAIRS


class Entry(OnTensors):
    version = pk.__version__

    def saxpy(self, x, y):
        PAIRS["saxpy"].kernel(2.0, x, y, ndrange=x.shape)
