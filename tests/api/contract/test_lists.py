"""Lists and comprehensions mean what they do in Python."""

import numpy as np

from tests.api.contract.support import floats, on_both, put, refusal, same_as_python


@on_both
def test_a_list_is_read_as_a_tuple_is(device):
    def read(x, out):
        a = [x[0], 2.0] + [x[k] * k for k in range(3) if k != 1]
        b = [0.5] * 2
        put(out, *a[1:], len(a), a[int(x[1])], a[:1] == [x[0]], b == (0.5, 0.5), x[1] in [1, 2])
        out[-1] = max(*(v + 1 for v in a))

    same_as_python(read, np.float32([3, 2, 5]), floats(9), device=device)


def test_a_list_is_no_tuple_of_indices():
    assert "shape (2, 2)" in refusal("x[0, 0] = x[[0, 1]]", floats(2, 2)).message
