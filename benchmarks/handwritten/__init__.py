"""Kernels as an expert writes them. Each text is both CUDA and HIP.

Each has the algorithm, and the work for one thread, of the polykern kernel that it is paired with.
"""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import polykern as pk
from benchmarks import with_polykern as ours
from polykern.targets.emitted import Emitted, LaunchPlan, PlannedParameter
from polykern.transpiler.ir.types import Scalar

SUM_GROUPS = 2048  # fills the largest GPUs


class Pair(NamedTuple):
    """One job, done twice. The functions take the job's arrays, of which the last is written."""

    kernel: pk.Kernel
    ranks: tuple[int, ...]  # of the arrays
    launch: Callable[..., dict]  # the range of `kernel`
    threads: Callable[..., tuple[int, ...]]  # that the other needs, from x on
    block: tuple[int, ...]
    sizes: Callable[..., tuple[int, ...]]  # which it takes after the arrays
    scalars: tuple[float, ...] = ()  # which both take first


@pk.kernel(group_size=256)
def shuffled_total_kernel(x, out):
    acc = 0.0
    for i in range(pk.global_id(), len(x), pk.global_size()):
        acc += x[i]
    acc = pk.group_reduce(operator.add, acc)
    if pk.local_id() == 0:
        pk.atomic_add(out, 0, acc)


@pk.kernel(group_size=512)
def unrolled_total_kernel(x, out):
    acc = 0.0
    i = pk.group_id() * 2048 + pk.local_id()
    for k in range(0, 2048, 512):
        acc += x[i + k] if i + k < len(x) else 0.0
    acc = pk.group_reduce(operator.add, acc)
    if pk.local_id() == 0:
        pk.atomic_add(out, 0, acc)


@pk.kernel(group_size=(8, 32))
def transpose_by_rows_kernel(a, out):
    tile = pk.shared((32, 33), a.dtype)
    rows, cols = a.shape
    ty, tx = pk.local_id()
    top, left = pk.group_id(0) * 32, pk.group_id(1) * 32
    for k in range(0, 32, 8):
        i, j = top + ty + k, left + tx
        if i < rows and j < cols:
            tile[ty + k, tx] = a[i, j]
    pk.barrier()
    for k in range(0, 32, 8):
        i, j = left + ty + k, top + tx
        if i < cols and j < rows:
            out[i, j] = tile[tx, ty + k]


def _tiles(array) -> dict:
    return {"groups": pk.cdiv(array.shape, 32)}


def _sum_groups(x) -> int:
    return min(SUM_GROUPS, pk.cdiv(len(x), 256))


PAIRS = {
    "saxpy": Pair(
        ours.saxpy_kernel,
        (1, 1),
        launch=lambda x, y: {"ndrange": len(x)},
        threads=lambda x, y: x.shape,
        block=(256,),
        sizes=lambda x, y: x.shape,
        scalars=(2.0,),
    ),
    "stencil": Pair(
        ours.stencil_kernel,
        (2, 2),
        launch=lambda a, out: {"ndrange": a.shape},
        threads=lambda a, out: a.shape[::-1],
        block=(256, 1),
        sizes=lambda a, out: a.shape,
    ),
    "transpose": Pair(
        ours.transpose_kernel,
        (2, 2),
        launch=lambda a, out: _tiles(a),
        threads=lambda a, out: a.shape[::-1],
        block=(32, 32),
        sizes=lambda a, out: a.shape,
    ),
    "total": Pair(
        ours.total_kernel,
        (1, 1),
        launch=lambda x, out: {"groups": _sum_groups(x)},
        threads=lambda x, out: (256 * _sum_groups(x),),
        block=(256,),
        sizes=lambda x, out: x.shape,
    ),
    "matmul": Pair(
        ours.matmul_kernel,
        (2, 2, 2),
        launch=lambda a, b, out: _tiles(out),
        threads=lambda a, b, out: out.shape[::-1],
        block=(32, 32),
        sizes=lambda a, b, out: (*a.shape, b.shape[1]),
    ),
}
CLASSICS = tuple(PAIRS)
PAIRS["shuffled_total"] = PAIRS["total"]._replace(kernel=shuffled_total_kernel)
# The classics have one load in flight for each thread. These are what a large GPU needs.
PAIRS["unrolled_total"] = PAIRS["total"]._replace(
    kernel=unrolled_total_kernel,
    launch=lambda x, out: {"groups": pk.cdiv(len(x), 2048)},
    threads=lambda x, out: (512 * pk.cdiv(len(x), 2048),),
    block=(512,),
)
PAIRS["transpose_by_rows"] = PAIRS["transpose"]._replace(
    kernel=transpose_by_rows_kernel,
    threads=lambda a, out: (a.shape[1], 8 * pk.cdiv(len(a), 32)),
    block=(32, 8),
)


def by_hand(name: str) -> Emitted:
    """The text, in the form that polykern's compilers and drivers take."""
    text = Path(__file__).with_name(f"{name}.cu").read_text(encoding="utf-8")
    pair = PAIRS[name]
    sizes = pair.sizes(*(np.empty((1,) * rank) for rank in pair.ranks))
    parts = [("value", Scalar.FLOAT32)] * len(pair.scalars)
    parts += [("pointer", Scalar.FLOAT32)] * len(pair.ranks) + [("shape", Scalar.UINT32)] * len(
        sizes
    )
    parameters = tuple(PlannedParameter("", part, type, None) for part, type in parts)
    plan = LaunchPlan(
        name, parameters, len(pair.block), pair.block[::-1], Scalar.INT32, 0, (), False
    )
    return Emitted(text, (), plan)
