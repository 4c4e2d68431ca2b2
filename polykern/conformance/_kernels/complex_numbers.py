"""Complex arithmetic and functions, in variables, arguments and every kind of array."""

import cmath
import math

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


def points(data, count, dtype=np.complex64):
    real, imag = data.floats(2, count, low=-2, high=2, dtype=np.float64)
    return (real + 1j * imag).astype(dtype)


@pk.kernel
def julia(start, c, end):
    """A few steps of z -> z * z + c, which stop once z has escaped."""
    i = pk.global_id()
    z = start[i]
    for _ in range(3):
        if abs(z) > 2:
            break
        z = z * z + c
    end[i] = z


def _julia(data, dtype):
    start = points(data, 333, dtype)
    z = start.astype(np.complex128)
    for _ in range(3):
        z = np.where(abs(z) > 2, z, z * z + (-0.8 + 0.156j))
    return Launch(start, -0.8 + 0.156j, data.blank(333, dtype=dtype), ndrange=333).gives(end=z)


cases.of(julia, "complex64")(lambda data: _julia(data, np.complex64))
cases.of(julia, "complex128", refused_by=("metal",))(lambda data: _julia(data, np.complex128))

POINTS = 16


@pk.kernel(group_size=POINTS)
def fourier(signals, spectra):
    """The discrete Fourier transform of each row, from a table of roots of unity."""
    row, k = pk.group_id(), pk.local_id()
    roots = pk.shared(POINTS, pk.complex64)
    roots[k] = cmath.rect(1, 2 * math.pi * k / POINTS).conjugate()
    pk.barrier()
    total = 0
    for n in range(POINTS):
        total += signals[row, n] * roots[n * k % POINTS]
    spectra[row, k] = total


@cases.of(fourier)
def _(data):
    signals = data.floats(7, POINTS)
    launch = Launch(signals, data.blank(7, POINTS, dtype=np.complex64), groups=7)
    return launch.gives(spectra=np.fft.fft(signals.astype(np.float64)))


@pk.kernel
def quadratic_roots(b, c, roots, phases):
    """Both roots of z * z + b * z + c."""
    i = pk.global_id()
    spread = np.sqrt(b[i] ** 2 - 4 * c[i])
    roots[i, 0] = (spread - b[i]) / 2
    roots[i, 1] = c[i] / roots[i, 0] if roots[i, 0] != 0 else -b[i]
    phases[i] = np.log(np.exp(1j * roots[i, 0].real)).imag


@cases.of(quadratic_roots)
def _(data):
    b, c = points(data, 402)[::2], points(data, 201) + 3
    spread = np.sqrt(b.astype(np.complex128) ** 2 - 4 * c)
    roots = np.stack([spread - b, -spread - b], axis=1) / 2
    launch = Launch(b, c, data.blank(201, 2, dtype=np.complex64), data.blank(201), ndrange=201)
    return launch.gives(roots=roots, phases=np.angle(np.exp(1j * roots[:, 0].real)))
