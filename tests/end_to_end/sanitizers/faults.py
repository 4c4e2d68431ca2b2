"""Kernels with a planted fault, and `shifts`, whose correct text a test damages."""

import polykern as pk


@pk.kernel(check=False)
def reads_past_the_end(x, out):
    i = pk.global_id()
    out[i] = x[i + 1]


@pk.kernel(group_size=32, check=False)
def overruns_shared_memory(x, out):
    tile = pk.shared(32, x.dtype)
    tile[pk.local_id() + 1] = x[pk.global_id()]
    pk.barrier()
    out[pk.global_id()] = tile[1]


@pk.kernel(group_size=32)
def races_between_groups(x, out):
    if pk.local_id() == 0:
        out[0] = out[0] + x[pk.global_id()]


@pk.kernel(group_size=32)
def lacks_a_barrier(x, out):
    tile = pk.shared(32, x.dtype)
    tile[pk.local_id()] = x[pk.global_id()]
    out[pk.global_id()] = tile[31 - pk.local_id()]


@pk.kernel(group_size=1)
def shifts(x, out):
    """A group of one stays scalar, and the sanitizer does not test the shifts of vectors."""
    i = pk.group_id()
    out[i] = 1 << x[i]
