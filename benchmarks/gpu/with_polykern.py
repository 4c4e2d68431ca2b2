"""The kernels that `make bench` runs on the CPU, and the array library."""

import functools

import polykern as pk
from benchmarks.gpu.contender import Contender
from benchmarks.handwritten import PAIRS


@pk.fuse
def fused(x, y):
    return pk.sqrt(x * x + y * y)


def open_device(name: str):
    if "-emu" in name:
        import tests.emulators  # noqa: F401
    return pk.device(name)


class OnDevice(Contender):
    def __init__(self, device):
        super().__init__(device)
        self.device = open_device(device)

    def upload(self, array):
        return pk.asarray(array, device=self.device, copy=True)

    def download(self, array):
        return array.numpy()

    def record(self):
        return pk.Event().record(self.device)

    def milliseconds(self, start, end):
        return start.elapsed_time(end)


def _launch(pair, *arrays):
    pair.kernel(*pair.scalars, *arrays, **pair.launch(*arrays))


class Entry(OnDevice):
    version = pk.__version__
    fused = staticmethod(fused)
    cumsum = staticmethod(pk.cumsum)
    sort = staticmethod(pk.sort)

    def __init__(self, device):
        super().__init__(device)
        for name, pair in PAIRS.items():
            setattr(self, name, functools.partial(_launch, pair))

    def copy(self, x, y):
        pk.copy(y, x)

    def sum(self, x):
        return pk.sum(x, keepdims=True)  # like the peers', it stays on the device

    def product(self, a, b, out):
        pk.matmul(a, b, out=out)
