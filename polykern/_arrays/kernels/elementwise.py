"""Applying a function at each index.

An operand is a number or a struct, an array, or None for the element of `out` that is about to be
replaced. An array with fewer axes than `out` is constant along the last ones. `out` is an array,
or a tuple of arrays for a function that returns a tuple.
"""

import numpy as np

import polykern as pk


@pk.kernel
def for_each(f):
    index = pk.global_id()
    if isinstance(index, tuple):
        f(*index)
    else:
        f(index)


@pk.kernel
def map_elements(f, out, *operands):
    """One element for each work-item, in any layout."""
    ids = pk.global_id()
    index = ids if isinstance(ids, tuple) else (ids,)
    result = f(
        *tuple(
            out[index] if x is None else x[index[: x.ndim]] if isinstance(x, np.ndarray) else x
            for x in operands
        )
    )
    if isinstance(out, tuple):
        for k in pk.unroll(range(len(out))):
            out[k][index] = result[k]
    else:
        out[index] = result


@pk.kernel
def map_vectors(f, WIDTH: pk.constexpr, out, *operands):
    """`WIDTH` neighbours for each work-item, so that each 1-D array takes one wide access."""
    outs = out if isinstance(out, tuple) else (out,)
    inputs = tuple(out if x is None else x for x in operands)
    first = pk.global_id() * WIDTH
    if first + WIDTH <= len(outs[0]):
        vectors = tuple(
            pk.load_vec(x, first, WIDTH) if isinstance(x, np.ndarray) and x.ndim else x
            for x in inputs
        )
        results = tuple(
            f(
                *tuple(
                    (v[k] if x.ndim else x[()]) if isinstance(x, np.ndarray) else x
                    for x, v in zip(inputs, vectors)
                )
            )
            for k in range(WIDTH)
        )
        if isinstance(out, tuple):
            for k in pk.unroll(range(len(out))):
                pk.store_vec(out[k], first, tuple(result[k] for result in results))
        else:
            pk.store_vec(out, first, results)
    else:
        for i in range(first, len(outs[0])):
            result = f(
                *tuple(x[(i,)[: x.ndim]] if isinstance(x, np.ndarray) else x for x in inputs)
            )
            if isinstance(out, tuple):
                for k in pk.unroll(range(len(out))):
                    out[k][i] = result[k]
            else:
                out[i] = result


def identity(x):
    return x


def select(condition, x, y):
    """`np.where`, for structs too."""
    return x if condition else y
