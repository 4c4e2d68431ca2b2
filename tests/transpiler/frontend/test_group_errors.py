"""Misuses of subgroups, collectives, atomics, wide accesses, unrolling and printing."""

import numpy as np
import pytest

import polykern as pk
from tests.transpiler.frontend.harness import load

KERNEL = """
def waits(a, b):
    pk.barrier()
    return a + b

def broken(a, b):
    return a.missing

@pk.kernel(group_size=64)
def k(x, m, n):
    i = pk.local_id()
    tile = pk.shared(8, x.dtype)
    {}
"""

# A statement, what the error underlines (the statement, if None), and what it says.
MISTAKES = [
    ("pk.shuffle(max, 0)", None, "takes numbers, tuples, structs and small arrays, not `max`"),
    ("pk.shuffle(i, 1.5)", None, "needs an integer"),
    ("pk.ballot((i, i))", None, "needs a number"),
    ("pk.group_reduce(x[i], max)", "x[i]", "must be a function, not a float32"),
    ("pk.group_reduce(max, x)", "max", "max() needs a number, not an array"),
    ("pk.group_reduce(operator.or_, x[i])", "operator.or_", "needs an integer"),
    ("pk.group_reduce(v=x[i], op=abs)", "abs", "too many positional arguments"),
    ("pk.group_reduce(operator.add, (i, i))", "operator.add", "but returns a tuple of 4"),
    ("pk.group_reduce(lambda a, b: None, i)", "lambda a, b: None", "but returns None"),
    ("pk.group_reduce(broken, i)", "a.missing", "no attribute `missing`"),
    ("pk.group_reduce(waits, i)", "pk.barrier()", "the `op` of a reduction or a scan cannot"),
    ("pk.group_scan(max, i, exclusive=True)", None, "needs `init`"),
    ("pk.group_scan(max, i, n > 0, 0)", None, "`exclusive` must be known"),
    ("pk.subgroup_scan(max, i, init=(0, 0))", None, "need one type"),
    ("pk.group_broadcast(i, 64)", None, "a group of 64 has no work-item 64"),
    ("pk.group_broadcast(i, i)", None, "must be the same for every work-item"),
    ("if i < 9: pk.group_reduce(max, i)", "pk.group_reduce(max, i)", "some may not"),
    ("pk.atomic_load(pk.shared(1, pk.float16), 0)", None, "does not work on float16"),
    ("pk.atomic_xor(pk.shared(1, pk.float64), 0, 1)", None, "does not work on float64"),
    ("pk.bitcast(np.complex64(i), pk.int64)", None, "does not take or give complex"),
    ("pk.load_vec(x[i], 0, 4)", None, "needs an array"),
    ("pk.load_vec(x, i, n)", None, "must be known"),
    ("pk.load_vec(x, i, 0)", None, "cannot move 0 elements"),
    ("pk.load_vec(m, i, 4)", None, "an index for each axis"),
    ("pk.load_vec(x, -3, 4)", None, "do not fit before the end"),
    ("pk.load_vec(tile, 5, 4)", None, "do not fit an axis of length 8"),
    ("pk.store_vec(x, i, 1.0)", None, "writes a tuple"),
    ("for j in pk.unroll(range(n)): pass", "pk.unroll(range(n))", "must be known"),
    ("for j in pk.unroll(4): pass", "pk.unroll(4)", "cannot iterate"),
    ("print(i, sep=1)", None, "`sep` must be a string"),
    ("print(i, file=None)", None, "unexpected keyword argument 'file'"),
]


@pytest.mark.parametrize(("statement", "underlined", "message"), MISTAKES)
def test_mistake(tmp_path, statement, underlined, message):
    kernel = load(tmp_path, KERNEL.format(statement)).k
    with pytest.raises(pk.CompileError) as caught:
        kernel.source("cuda", np.zeros(9, np.float32), np.zeros((9, 9), np.float32), 3)
    error = caught.value
    assert message in error.message
    assert error.span.text[error.span.column : error.span.end_column] == (underlined or statement)
    assert error.hint
    assert "collectives.py" not in str(error)
