"""Binary search, in the order that sorting follows."""

import polykern as pk
from polykern._arrays.kernels.ordering import ordinals


@pk.kernel
def search(a, values, out, T, PATHS: pk.constexpr, RIGHT: pk.constexpr, BATCH: pk.constexpr):
    """Makes `BATCH` searches in step, so that their waits for memory overlap. `a` is not empty."""

    def place(element):
        return ordinals(T(element), PATHS, False)

    def goes_before(i, wanted):
        return place(a[i]) <= wanted if RIGHT else place(a[i]) < wanted

    first = pk.global_id() * BATCH
    wanted = tuple(place(values[min(first + k, len(values) - 1)]) for k in range(BATCH))
    low, size = pk.private(BATCH, pk.typeof(first), fill=0), len(a)
    while size > 1:
        half = size // 2
        for k in pk.unroll(range(BATCH)):
            low[k] += half * goes_before(low[k] + half, wanted[k])
        size -= half
    for k in pk.unroll(range(BATCH)):
        if first + k < len(values):
            out[first + k] = low[k] + goes_before(low[k], wanted[k])
