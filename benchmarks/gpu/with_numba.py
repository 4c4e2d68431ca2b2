"""numba-cuda's kernels, with the algorithms and the launches of the hand-written ones."""

import importlib.metadata

from numba import config, cuda, float32

from benchmarks.gpu.contender import Contender
from benchmarks.handwritten import PAIRS

TILE = 32
PADDED = TILE + 1
BLOCK = 256


@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < len(x):
        y[i] = a * x[i] + y[i]


@cuda.jit
def stencil(a, out):
    j, i = cuda.grid(2)
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        around = a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
        out[i, j] = float32(0.2) * around


@cuda.jit
def transpose(a, out):
    tile = cuda.shared.array((TILE, PADDED), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    if top + ty < a.shape[0] and left + tx < a.shape[1]:
        tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    if left + ty < a.shape[1] and top + tx < a.shape[0]:
        out[left + ty, top + tx] = tile[tx, ty]


@cuda.jit
def total(x, out):
    partial = cuda.shared.array(BLOCK, float32)
    lid = cuda.threadIdx.x
    acc = float32(0)
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        acc += x[i]
    partial[lid] = acc
    cuda.syncthreads()
    stride = BLOCK // 2
    while stride > 0:
        if lid < stride:
            partial[lid] += partial[lid + stride]
        cuda.syncthreads()
        stride //= 2
    if lid == 0:
        cuda.atomic.add(out, 0, partial[0])


@cuda.jit
def matmul(a, b, out):
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    rows, inner = a.shape
    cols = b.shape[1]
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    j, i = cuda.grid(2)
    acc = float32(0)
    for k0 in range(0, inner, TILE):
        a_tile[ty, tx] = a[i, k0 + tx] if i < rows and k0 + tx < inner else float32(0)
        b_tile[ty, tx] = b[k0 + ty, j] if k0 + ty < inner and j < cols else float32(0)
        cuda.syncthreads()
        for k in range(TILE):
            acc += a_tile[ty, k] * b_tile[k, tx]
        cuda.syncthreads()
    if i < rows and j < cols:
        out[i, j] = acc


def _launcher(kernel, pair):
    def launch(self, *arrays):
        sizes = zip(pair.threads(*arrays), pair.block, strict=True)
        kernel[tuple(-(-n // each) for n, each in sizes), pair.block](*arrays)

    return launch


class Entry(Contender):
    version = importlib.metadata.version("numba-cuda")
    stencil = _launcher(stencil, PAIRS["stencil"])
    transpose = _launcher(transpose, PAIRS["transpose"])
    total = _launcher(total, PAIRS["total"])
    matmul = _launcher(matmul, PAIRS["matmul"])

    def __init__(self, device):
        super().__init__(device)
        if not config.ENABLE_CUDASIM:
            self.require("cuda")
        cuda.select_device(self.index)
        self._two = float32(2)

    def upload(self, array):
        return cuda.to_device(array)

    def download(self, array):
        return array.copy_to_host()

    def record(self):
        event = cuda.event()
        event.record()
        return event

    def milliseconds(self, start, end):
        end.synchronize()
        return start.elapsed_time(end)

    def saxpy(self, x, y):
        """Its launch is timed too, so nothing stands between."""
        saxpy[-(-len(x) // BLOCK), BLOCK](self._two, x, y)
