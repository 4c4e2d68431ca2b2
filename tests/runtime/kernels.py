"""Kernels that several test files launch, so that each is compiled once."""

import polykern as pk


@pk.kernel
def saxpy(a, x, y):
    """Scales and adds."""
    i = pk.global_id()
    y[i] = a * x[i] + y[i]


@pk.kernel
def put(out, value):
    out[pk.global_id()] = value


@pk.kernel
def copy(source, out):
    i, j = pk.global_id()
    out[i, j] = source[i, j]


@pk.kernel
def count(visits):
    visits[pk.global_id()] += 1


@pk.kernel(group_size=4)
def number_groups(out):
    out[pk.global_id()] = 1000 * pk.global_size() + 10 * pk.group_id() + pk.local_id()
