"""Matrix products: what every form shares, and the forms for thin and small matrices.

The arrays of a launch have the same batch axes, of which there is at least one. Each element is
converted to `dtype`, the type of the product, and the sums are made in the type `total`.
"""

import math
import operator

import polykern as pk


def matrix(stack, n):
    """The `n`th matrix, however many batch axes there are."""
    for _ in pk.unroll(range(stack.ndim - 3)):
        stack, n = stack[n % len(stack)], n // len(stack)
    return stack[n]


@pk.kernel
def multiply_elements(a, b, out, dtype, total):
    """One element for each work-item. Neighbours read neighbours in a row of `b`."""
    n, i, j = pk.global_id()
    row, right = matrix(a, n)[i], matrix(b, n)
    result = total(0)
    for k in range(len(row)):
        result += total(dtype(row[k])) * total(dtype(right[k, j]))
    matrix(out, n)[i, j] = result


@pk.kernel(group_size=(1, 1, 1))
def dot_rows_serially(a, b, out, dtype, total, LANES: pk.constexpr):
    """`out = a @ b.T`, one element for each group, whose `LANES` sums fill a few vectors."""
    n, j, i = pk.group_id()
    x, y = matrix(a, n)[i], matrix(b, n)[j]
    sums = pk.private(LANES, total, fill=0)
    whole = len(x) // LANES * LANES
    for k in range(0, whole, LANES):
        for lane in range(LANES):
            sums[lane] += total(dtype(x[k + lane])) * total(dtype(y[k + lane]))
    for lane in range(len(x) - whole):
        sums[lane] += total(dtype(x[whole + lane])) * total(dtype(y[whole + lane]))
    for halving in pk.unroll(range(1, int(math.log2(LANES)) + 1)):
        for lane in range(LANES >> halving):
            sums[lane] += sums[lane + (LANES >> halving)]
    matrix(out, n)[i, j] = sums[0]


@pk.kernel
def dot_rows(a, b, out, dtype, total, WIDTH: pk.constexpr):
    """`out = a @ b.T`, one element for each subgroup, whose lanes load `WIDTH` at a time."""
    rows, columns = out.shape[-2:]
    step = pk.num_subgroups()
    for first in range(pk.group_id() * step, out.size, pk.num_groups() * step):
        # A subgroup past the end repeats the last element, so that all reach the reduction.
        own = min(first + pk.subgroup_id(), out.size - 1)
        n, j, i = own // (rows * columns), own // rows % columns, own % rows
        x, y = matrix(a, n)[i], matrix(b, n)[j]
        whole = len(x) // WIDTH * WIDTH
        result = total(0)
        for k in range(pk.lane_id() * WIDTH, whole, pk.subgroup_size() * WIDTH):
            for left, right in zip(pk.load_vec(x, k, WIDTH), pk.load_vec(y, k, WIDTH)):
                result += total(dtype(left)) * total(dtype(right))
        for k in range(whole + pk.lane_id(), len(x), pk.subgroup_size()):
            result += total(dtype(x[k])) * total(dtype(y[k]))
        result = pk.subgroup_reduce(operator.add, result)
        if pk.lane_id() == 0 and own == first + pk.subgroup_id():
            matrix(out, n)[i, j] = result
