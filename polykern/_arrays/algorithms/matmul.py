"""`pk.matmul`: NumPy's rules for shapes and types, and the choice of a kernel."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import polykern as pk
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern._arrays.inference import result_dtype
from polykern._arrays.kernels import matmul_serial as serial
from polykern._arrays.kernels import matmul_tiled as tiled
from polykern._arrays.kernels.matmul import dot_rows, dot_rows_serially, multiply_elements
from polykern._arrays.operands import Call
from polykern._arrays.shapes import Local, broadcast_strides, common_shape, restrided
from polykern.runtime.memory.windows import Axes, Window, merge_axes

LONG_SUM = 32  # terms, from which a sum is worth sharing among lanes
TALL = 4  # groups for each multiprocessor, from which a partly filled last round matters little
DOT_GROUP = 128
DOT_LANES_BYTES = 256


class Form(NamedTuple):
    """What it takes to keep a kind of device busy."""

    least_side: int  # of a result that is worth tiling
    least_area: int
    tasks: int  # groups, or subgroups; a product with fewer has its sums cut into parts
    least_part: int  # terms


SERIAL = Form(least_side=4, least_area=64, tasks=64, least_part=16384)
PARALLEL = Form(least_side=16, least_area=1024, tasks=512, least_part=512)


def matmul(a: Any, b: Any, out: Any = None, *, device: Any = None) -> Any:
    """The matrix product `a @ b`, with NumPy's rules for vectors and stacks of matrices.

    Halves are summed in `float32`, and integers wrap. Two vectors give a NumPy scalar, unless
    there is an `out`.
    """
    call = Call(a, b, device=device, out=out)
    a, b = call.operands
    dtype = _product_dtype(a, b)
    if not (a.ndim and b.ndim):
        raise ArrayError("matmul takes no scalar or 0-D array: to scale an array, use `*`")
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    inner, terms = left.shape[-1], right.shape[-2]
    if inner != terms:
        raise ArrayError(
            f"matmul cannot multiply the shapes {a.shape} and {b.shape}: the rows of the first "
            f"have {inner} elements, but the columns of the second have {terms}"
        )
    batch = common_shape([a.shape[:-2], b.shape[:-2]])
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    result = call.result(shape, dtype, strided=True)
    if result.size:
        product = result if b.ndim > 1 else result[..., None]
        product = product if a.ndim > 1 else product[..., None, :]
        _multiply(call, *_stacks(left, right, product), dtype)
    return call.give_scalar(result) if out is None and not shape else call.give(result)


def _product_dtype(a: Local, b: Local) -> np.dtype[Any]:
    if a.dtype.names or b.dtype.names:
        raise ArrayTypeError(f"matmul takes arrays of numbers, not {a.dtype} and {b.dtype}")
    dtype: np.dtype[Any] = a.dtype if a.dtype == b.dtype else result_dtype(np.multiply, a, b)
    return np.dtype(np.float32) if dtype.name.startswith("float8") else dtype  # as in ml_dtypes


def _total_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Unsigned sums wrap by definition, and a float sum of bools never comes back to zero."""
    if dtype.kind in "iu":
        return np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def _stacks(a: Local, b: Local, out: Local) -> tuple[Local, Local, Local]:
    """The arrays, broadcast to the same batch axes: the fewest, and at least one."""
    arrays, batch = (a, b, out), out.shape[:-2]
    if not batch:
        return a[None], b[None], out[None]
    steps = (broadcast_strides(x, (*batch, *x.shape[-2:]))[:-2] for x in arrays)
    windows = merge_axes([Window(0, batch, strides) for strides in steps])
    a, b, out = (
        restrided(x, w.shape + x.shape[-2:], w.strides + x.strides[-2:])
        for x, w in zip(arrays, windows, strict=True)
    )
    if b.ndim == 3 and b.strides[0] == 0 and _rows_run_on(a) and _rows_run_on(out):
        rows = len(a) * a.shape[1]
        return a.reshape(1, rows, a.shape[2]), b[:1], out.reshape(1, rows, b.shape[2])
    return a, b, out


def _rows_run_on(stack: Local) -> bool:
    """Whether a stack of matrices is also one tall matrix."""
    return bool(stack.shape[1] == 1 or stack.strides[0] == stack.shape[1] * stack.strides[1])


def _multiply(call: Call, a: Local, b: Local, out: Local, dtype: Any, whole: bool = False) -> None:
    """Unless it must stay `whole`, a product with few elements and long sums is cut into parts."""
    form, total = SERIAL if call.serial else PARALLEL, _total_dtype(dtype)
    count, (rows, columns), inner = math.prod(out.shape[:-2]), out.shape[-2:], a.shape[-1]
    is_wide = min(rows, columns) >= form.least_side and rows * columns >= form.least_area
    if not is_wide and rows > columns and (inner >= LONG_SUM or call.serial):
        # The larger operand comes second, where the kernels read it best, and rows are long.
        a, b, out, rows, columns = _turned(b), _turned(a), _turned(out), columns, rows

    if is_wide and (block := _block(call, total)):
        tasks = (count, pk.cdiv(rows, block[0]), pk.cdiv(columns, block[1]))
        launch = _launch_tiles
    elif inner >= LONG_SUM and (columns < form.least_side or _is_turned(b)):
        tasks, launch = (count, columns, rows), _launch_dots
    else:
        tasks, launch = (count, rows, pk.cdiv(columns, 256)), _launch_elements
    parts = min(form.tasks // math.prod(tasks), inner // form.least_part)
    if whole or parts < 2:
        launch(call, (a, b, out, dtype, total), tasks)
    else:
        _multiply_in_parts(call, a, b, out, dtype, inner // parts // 64 * 64)


def _multiply_in_parts(call: Call, a: Local, b: Local, out: Local, dtype: Any, span: int) -> None:
    """Each `span` terms are a matrix of a larger batch, and the rest make one more."""
    parts = a.shape[-1] // span
    rest = parts * span < a.shape[-1]
    partial = call.empty((parts + rest, *out.shape), _total_dtype(dtype))
    left = restrided(a, (parts, *a.shape[:-1], span), (span * a.strides[-1], *a.strides))
    shape: Axes = (parts, *b.shape[:-2], span, b.shape[-1])
    right = restrided(b, shape, (span * b.strides[-2], *b.strides))
    _multiply(call, *_stacks(left, right, partial[:parts]), dtype, whole=True)
    if rest:
        done = parts * span
        _multiply(call, a[..., done:], b[..., done:, :], partial[parts], dtype, whole=True)
    assign(out, pk.sum(partial, axis=0, device=call.device), call.device)


def _block(call: Call, total: np.dtype[Any]) -> tuple[int, int] | None:
    """The rows and columns that one group makes. None if the device has no room for tiles."""
    if call.serial:
        return serial.BLOCK_ROWS, serial.BLOCK_BYTES // total.itemsize
    side = 2 * _group_side(call) * tiled.VECTOR_BYTES // total.itemsize
    return (side, side) if side else None


def _group_side(call: Call) -> int:
    for side in (16, 8):
        shared_bytes = 2 * side * (2 * side + 1) * tiled.VECTOR_BYTES
        if side * side <= call.device.max_group_size and shared_bytes <= call.device.shared_bytes:
            return side
    return 0


def _launch_tiles(call: Call, arguments: tuple[Any, ...], tasks: Axes) -> None:
    turned = [_is_turned(x) for x in arguments[:2]]
    a, b = (_turned(x) if turn else x for x, turn in zip(arguments, turned, strict=False))
    kernel = serial.multiply_blocks if call.serial else tiled.multiply_tiles
    side = 1 if call.serial else _group_side(call)
    height = side // 2 if _suits_tall_blocks(call, tasks) else side
    size = 1, height, side
    kernel(a, b, *arguments[2:], *turned, groups=tasks, group_size=size, device=call.device)


def _suits_tall_blocks(call: Call, tasks: Axes) -> bool:
    """Half the work-items with twice the sums need NVIDIA's 255 registers, and many groups."""
    context = call.device._context
    return (
        context.target == "cuda" and math.prod(tasks) >= TALL * context.properties.multiprocessors
    )


def _launch_dots(call: Call, arguments: tuple[Any, ...], tasks: Axes) -> None:
    a, b, out, dtype, total = arguments
    device = call.device
    if call.serial:
        lanes = DOT_LANES_BYTES // total.itemsize
        dot_rows_serially(a, _turned(b), out, dtype, total, lanes, groups=tasks, device=device)
        return
    size = min(DOT_GROUP, device.max_group_size)
    groups = pk.cdiv(out.size, pk.cdiv(size, device.subgroup_size))
    width = tiled.VECTOR_BYTES // b.itemsize
    dot_rows(a, _turned(b), out, dtype, total, width, groups=groups, group_size=size, device=device)


def _launch_elements(call: Call, arguments: tuple[Any, ...], tasks: Axes) -> None:
    multiply_elements(*arguments, ndrange=(tasks[0], *arguments[2].shape[-2:]), device=call.device)


def _is_turned(stack: Local) -> bool:
    """Whether its columns, rather than its rows, lie along memory."""
    return bool(0 < abs(stack.strides[-2]) < abs(stack.strides[-1]) or stack.strides[-1] == 0)


def _turned(stack: Local) -> Local:
    return stack.transpose(*range(stack.ndim - 2), stack.ndim - 1, stack.ndim - 2)
