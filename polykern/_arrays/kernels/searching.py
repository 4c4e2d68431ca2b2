"""Binary search, in the order that sorting follows."""

import polykern as pk
from polykern._arrays.kernels.ordering import ordinals


@pk.kernel
def search(a, values, out, T, PATHS: pk.constexpr, RIGHT: pk.constexpr):
    """Every work-item takes the same number of steps, so they stay together. `a` is not empty."""

    def place(element):
        return ordinals(T(element), PATHS, False)

    i = pk.global_id()
    wanted = place(values[i])
    low, size = 0, len(a)
    while size > 1:
        half = size // 2
        found = place(a[low + half])
        low += half if (found <= wanted if RIGHT else found < wanted) else 0
        size -= half
    found = place(a[low])
    out[i] = low + (found <= wanted if RIGHT else found < wanted)
