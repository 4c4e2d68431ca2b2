"""Measures the errors of `np.linalg` in kernels: `python -m benchmarks.linalg [DEVICE...]`.

The reference is LAPACK in `float64`, and residuals are summed in `np.longdouble`.
"""

import argparse
import importlib

import numpy as np

import polykern as pk


@pk.kernel
def singular_values(a, u, s, vh):
    i = pk.global_id()
    u[i], s[i], vh[i] = np.linalg.svd(a[i])


@pk.kernel
def eigenvalues(a, w, v):
    i = pk.global_id()
    w[i], v[i] = np.linalg.eigh(a[i])


@pk.kernel(check=False)  # some of the matrices are singular
def inverses(a, b, determinant, inverse, x):
    i = pk.global_id()
    determinant[i] = np.linalg.det(a[i])
    inverse[i] = np.linalg.inv(a[i])
    x[i] = np.linalg.solve(a[i], b[i])


def families(shape: tuple[int, int], dtype, count: int) -> dict[str, np.ndarray]:
    """`count` matrices of each kind. Half of those that are made of orthogonal ones reflect."""
    random, (m, n), eps = np.random.default_rng(0), shape, np.finfo(dtype).eps
    huge = 1e30 if dtype == np.float32 else 1e280

    def normal(m=m, n=n):
        return random.normal(size=(count, m, n))

    def with_values(*values):
        k = min(shape)
        u, v = (np.linalg.qr(normal(side, side))[0] for side in shape)
        u[::2, 0] *= -1
        return u[:, :, :k] * np.resize(values, k) @ v[:, :k]

    def graded(length, largest):
        return random.permuted(np.tile(largest ** np.linspace(-1, 1, length), (count, 1)), axis=1)

    made = {
        "normal": normal(),
        "near the identity": np.eye(m, n) + normal() * 10 ** random.uniform(-8, -1, (count, 1, 1)),
        "orthogonal": with_values(1),
        "repeated": with_values(2, 1, 2),
        "nearly repeated": with_values(1, 1 + 4 * eps, 1 + eps**0.5),
        "ill-conditioned": with_values(*np.geomspace(1, 100 * eps, min(shape))),
        "huge": normal() * huge,
        "tiny": normal() / huge,
        "graded rows": normal() * graded(m, huge)[:, :, None],
        "graded columns": normal() * graded(n, huge)[:, None],
        "graded both ways": normal()
        * graded(m, huge**0.5)[:, :, None]
        * graded(n, huge**0.5)[:, None],
        "diagonal": np.eye(m, n) * normal() * graded(n, huge)[:, None],
        "rank one": with_values(1, *[0] * n),
        "one rank short": with_values(*[1] * (min(shape) - 1), 0),
        "zeros and ones": random.integers(-1, 2, (count, m, n)),
        "zero": np.zeros((count, m, n)),
    }
    return {name: matrices.astype(dtype) for name, matrices in made.items()}


def _wide(*arrays):
    return (a.astype(np.longdouble) for a in arrays)


def _largest(a):
    return abs(a).reshape(len(a), -1).max(axis=1)


def _for_lapack(a):
    """Without the elements that are too small to count, on which its iterations lose digits."""
    a = a.astype(float)
    return np.where(abs(a) < 1e-30 * _largest(a)[:, None, None], 0, a)


def _over(error, size):
    return error / np.where(size > 0, size, 1)


def _skew(q):
    return _largest(q.mT @ q - np.eye(q.shape[1]))


def svd_errors(a, device) -> dict[str, np.ndarray]:
    (count, m, n), k = a.shape, min(a.shape[1:])
    u, s, vh = (np.empty((count, *shape), a.dtype) for shape in ((m, m), (k,), (n, n)))
    singular_values(a, u, s, vh, ndrange=count, device=device)
    expected = np.linalg.svdvals(_for_lapack(a))
    a, u, s, vh = _wide(a, u, s, vh)
    is_sorted = (np.diff(s, append=0) <= 0).all(axis=1)
    return {
        "`svd`: values": np.where(is_sorted, _over(_largest(s - expected), expected[:, 0]), np.inf),
        "`svd`: residual": _over(_largest(u[..., :k] * s[:, None] @ vh[:, :k] - a), expected[:, 0]),
        "`svd`: orthogonality": np.maximum(_skew(u), _skew(vh)),
    }


def eigh_errors(a, device) -> dict[str, np.ndarray]:
    w, v = np.empty_like(a[:, 0]), np.empty_like(a)
    eigenvalues(a, w, v, ndrange=len(a), device=device)
    expected = np.linalg.eigvalsh(_for_lapack(np.tril(a)))
    a, w, v = _wide(np.tril(a) + np.tril(a, -1).mT, w, v)
    size, is_sorted = _largest(expected), (np.diff(w) >= 0).all(axis=1)
    return {
        "`eigh`: values": np.where(is_sorted, _over(_largest(w - expected), size), np.inf),
        "`eigh`: residual": _over(_largest(v * w[:, None] @ v.mT - a), size),
        "`eigh`: orthogonality": _skew(v),
    }


def elimination_errors(a, device) -> dict[str, np.ndarray]:
    """Over the condition number, of the matrix with its rows and columns scaled to about 1."""
    count, n, _ = a.shape
    info, (wide,) = np.finfo(a.dtype), _wide(a)
    rows = 2.0 ** -np.frexp(abs(wide).max(axis=2, keepdims=True))[1].astype(np.longdouble)
    columns = 2.0 ** -np.frexp(abs(wide * rows).max(axis=1, keepdims=True))[1].astype(np.longdouble)
    scaled = (rows * wide * columns).astype(float)
    b = (wide @ (columns.mT / np.sqrt(columns.max(axis=2, keepdims=True))))[..., 0].astype(a.dtype)
    determinant, inverse, x = np.empty(count, a.dtype), np.empty_like(a), np.empty_like(b)
    inverses(a, b, determinant, inverse, x, ndrange=count, device=device)

    values, factor = np.linalg.svdvals(scaled), (rows * columns.mT).prod(axis=(1, 2))
    expected = np.linalg.det(scaled) / factor
    # What a change of one rounding in the matrix could do to its determinant.
    reach = values[:, 0] * (values + info.eps * values[:, :1])[:, :-1].prod(axis=1) / factor
    reach += info.tiny / info.eps
    may_overflow = np.isinf(determinant) & (abs(expected) + 16 * info.eps * reach > info.max)
    errors = {"`det`": np.where(may_overflow, 0, abs(determinant - expected) / reach)}

    is_regular = values[:, -1] > 10 * info.eps * values[:, 0]
    regular = np.where(is_regular[:, None, None], scaled, np.eye(n))
    exact = np.linalg.inv(regular)
    is_regular &= _largest(columns.mT * exact * rows.mT) < info.max / 2
    condition = values[:, 0] / values[:, -1]
    for name, got, wanted in (
        ("`inv`", inverse / columns.mT / rows.mT, exact),
        (
            "`solve`",
            x[..., None] / columns.mT,
            np.linalg.solve(regular, (rows * b[..., None]).astype(float)),
        ),
    ):
        relative = _largest(got - wanted) / _largest(wanted) / condition
        errors[name] = np.where(is_regular, relative, 0)
    return errors


def measure(device, shape, dtype, count: int) -> dict[str, tuple[float, str]]:
    """Each kind of error at its worst, in the type's epsilons, and the family that had it."""
    kinds = families(shape, dtype, count)
    a = np.concatenate(list(kinds.values()))
    with np.errstate(all="ignore"):
        errors = svd_errors(a, device)
        if shape[0] == shape[1]:
            errors |= eigh_errors(a, device) | elimination_errors(a, device)
    worst = {name: each.argmax() for name, each in errors.items()}  # NaN is the worst
    return {
        name: (float(errors[name][k] / np.finfo(dtype).eps), list(kinds)[k // count])
        for name, k in worst.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.linalg", description=__doc__)
    parser.add_argument("devices", nargs="*", default=["cpu"], metavar="DEVICE")
    parser.add_argument("--count", type=int, default=2000, help="matrices of each kind")
    parser.add_argument("--where", action="store_true", help="show the worst kind of matrix")
    options = parser.parse_args()
    if any("-emu" in device or "-ptx" in device for device in options.devices):
        importlib.import_module("tests.emulators")
    for device in options.devices:
        dtypes = [each for each in (np.float32, np.float64) if pk.device(device).supports(each)]
        columns = {
            f"{n} x {n}, `{dtype.__name__}`": measure(device, (n, n), dtype, options.count)
            for dtype in dtypes
            for n in (2, 3, 6)
        }
        print(f"| On `{device}` | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for name in next(iter(columns.values())):
            found = (column[name] for column in columns.values())
            cells = (f"{error:.1f}" + f" ({kind})" * options.where for error, kind in found)
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
