"""PyTorch's own operations. Its sort also makes the indices."""

import time

import torch

from benchmarks.gpu.contender import Contender


class OnTensors(Contender):
    def __init__(self, device):
        super().__init__(device)
        self.require("cuda", "hip", "cpu")
        self._device = "cpu" if self.kind == "cpu" else f"cuda:{self.index}"  # on ROCm too
        if self.kind != "cpu":
            torch.cuda.set_device(self.index)

    def upload(self, array):
        return torch.tensor(array, device=self._device)

    def download(self, array):
        return array.cpu().numpy()

    def record(self):
        if self.kind == "cpu":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def milliseconds(self, start, end):
        if self.kind == "cpu":
            return 1000 * (end - start)
        end.synchronize()
        return start.elapsed_time(end)


class Entry(OnTensors):
    version = str(torch.__version__)
    fused = staticmethod(torch.hypot)
    sum = staticmethod(torch.sum)

    def __init__(self, device):
        super().__init__(device)
        torch.set_float32_matmul_precision("highest")

    def copy(self, x, y):
        y.copy_(x)

    def saxpy(self, x, y):
        y.add_(x, alpha=2)

    def transpose(self, a, out):
        out.copy_(a.T)

    def cumsum(self, x):
        return torch.cumsum(x, 0)

    def sort(self, x):
        return torch.sort(x).values

    def product(self, a, b, out):
        torch.matmul(a, b, out=out)
