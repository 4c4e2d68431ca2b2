"""A matrix product on NVIDIA's tensor cores, which also runs everywhere else.

    python examples/tensor_cores.py --device cuda

There is no portable matrix type, so the innermost product is vendor code: WMMA on CUDA, and the
Python body on every other target.
"""

import argparse

import numpy as np

import polykern as pk

TILE = 16
LANES = 32  # WMMA is the work of one whole warp

WMMA = """
    using namespace nvcuda;
    wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> total;
    wmma::fill_fragment(total, 0.0f);
    for (int k = 0; k < {a.shape[1]}; k += 16) {
        wmma::load_matrix_sync(left, {a} + k, {a.stride[0]});
        wmma::load_matrix_sync(right, {b} + k * {b.stride[0]}, {b.stride[0]});
        wmma::mma_sync(total, left, right, total);
    }
    wmma::store_matrix_sync({c}, total, {c.stride[0]}, wmma::mem_row_major);
"""


@pk.native(cuda=WMMA, includes=["mma.h"])
def tile_product(
    a: pk.Array2D[pk.float16], b: pk.Array2D[pk.float16], c: pk.Array2D[pk.float32]
) -> None:
    """The group sets one tile of the product, from a's rows and b's columns."""
    for cell in range(pk.local_linear_id(), TILE * TILE, LANES):
        i, j = divmod(cell, TILE)
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += np.float32(a[i, k]) * np.float32(b[k, j])
        c[i, j] = total


@pk.kernel(group_size=(1, LANES))
def matmul(a: pk.Array2D[pk.float16], b: pk.Array2D[pk.float16], c: pk.Array2D[pk.float32]):
    i, j = TILE * pk.group_id(0), TILE * pk.group_id(1)
    tile_product(a[i : i + TILE], b[:, j : j + TILE], c[i : i + TILE, j : j + TILE])


def product(a, b, device=None):
    """`a @ b` in float32, of float16 matrices. WMMA needs whole tiles, so they are padded."""
    rows, columns = a.shape[0], b.shape[1]
    a, b = (np.ascontiguousarray(np.pad(m, [(0, -n % TILE) for n in m.shape])) for m in (a, b))
    c = np.empty((a.shape[0], b.shape[1]), np.float32)
    matmul(a, b, c, groups=pk.cdiv(c.shape, TILE), device=device)
    return c[:rows, :columns]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=100, help="rows of the product")
    options = parser.parse_args()

    random = np.random.default_rng(0)
    shapes = [(options.size, 70), (70, 50)]
    a, b = (random.normal(size=shape).astype(np.float16) for shape in shapes)
    expected = a.astype(float) @ b.astype(float)
    np.testing.assert_allclose(product(a, b, options.device), expected, atol=1e-3)
    print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
