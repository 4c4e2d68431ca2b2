"""Names and comments that are fine in Python and mean something else to a vendor's compiler."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()

M_PI = 3  # a macro in C


def select(this, new):
    """Keeps its name, or one like it."""
    return this - new


@pk.kernel
def reserved_words(kernel, texture, half, out):
    threadIdx = pk.global_id()
    double = 2 * kernel[threadIdx]
    local, constant = double + half, texture[threadIdx]
    größe = select(local, constant)
    float4 = größe * M_PI
    sqrtf, kernel_ = np.sqrt(abs(float4)), 1
    out_shape0 = len(out)
    out[threadIdx] = sqrtf + kernel_ + out_shape0


@cases.of(reserved_words)
def _(data):
    a, b = data.floats(77, low=1, high=2), data.floats(77)
    launch = Launch(a, b, 0.5, data.blank(77), ndrange=77)
    return launch.gives(out=np.sqrt(3 * (2 * a + 0.5 - b)) + 78)


@pk.kernel
def awkward_comments(x, out):
    r"""A docstring with */ and /* in it, "quotes", {{ braces }} and {% more %}.

    #include <nothing> is text here, and so is this path: C:\data\
    """
    i = pk.global_id()  # ends in a backslash \
    value = x[i] + 1
    # */ out[i] = 0; /* and a trigraph ??/
    value *= 2
    # Température in °C, 温度
    out[i] = value


@cases.of(awkward_comments)
def _(data):
    x = data.floats(33)
    return Launch(x, data.blank(33), ndrange=33).gives(out=2 * x + 2)
