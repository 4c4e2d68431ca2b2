"""Laplace's equation over MPI: a stencil, a halo exchange and a global residual.

    mpiexec -n 2 python -m mpi4py examples/mpi_stencil.py --device cuda:0 cuda:1

Each rank owns a band of rows, with a copy of its neighbour's row, a halo, above and below. mpi4py
takes a `pk.Array` through DLPack, so rows go to MPI directly where it can reach the device's
memory, and through the host otherwise. (`-m mpi4py` ends all the ranks if one raises.)
"""

import argparse

import numpy as np
from mpi4py import MPI

import polykern as pk

MEMORY_KINDS = {"cuda": "cuda", "hip": "rocm"}  # MPI's names for them


@pk.kernel
def jacobi(u, out):
    """The range leaves out the halos, and the first and last columns."""
    i, j = pk.global_id(0) + 1, pk.global_id(1) + 1
    out[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4


@pk.fuse
def largest_change(old, new):
    return pk.max(abs(new - old))


def mpi_can_reach(device, comm):
    """MPI 4.1 lists the memory that it takes; ask for more with `mpiexec -memory-alloc-kinds`."""
    kind = device.name.partition(":")[0]
    if kind not in MEMORY_KINDS:
        return kind == "cpu"
    info = comm.Get_info()
    supported = info.get("mpi_memory_alloc_kinds", "").split(",")
    info.Free()
    return MEMORY_KINDS[kind] in supported or f"{MEMORY_KINDS[kind]}:device" in supported


def exchange_halos(u, comm, direct):
    above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
    below = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL
    pk.synchronize(u.device)  # MPI knows nothing of streams, and mpi4py waits for none
    for edge, receiver, halo, sender in [(u[1], above, u[-1], below), (u[-2], below, u[0], above)]:
        if direct:
            comm.Sendrecv(edge, receiver, recvbuf=halo, source=sender)
        else:
            staged = np.empty(halo.shape, halo.dtype)
            comm.Sendrecv(edge.numpy(), receiver, recvbuf=staged, source=sender)
            if sender != MPI.PROC_NULL:
                pk.copy(halo, staged)


def solve(band, comm, direct, tolerance, most_steps):
    """The band's own rows, the steps taken, and the largest change on any rank in the last."""
    u, out = band, pk.asarray(band, copy=True)
    steps, residual = 0, np.inf
    while residual > tolerance and steps < most_steps:
        jacobi(u, out, ndrange=(u.shape[0] - 2, u.shape[1] - 2))
        residual = comm.allreduce(float(largest_change(u[1:-1], out[1:-1])), MPI.MAX)
        exchange_halos(out, comm, direct)
        u, out, steps = out, u, steps + 1
    return u[1:-1].numpy(), steps, residual


def solve_with_numpy(u, steps):
    residual = np.inf
    for _ in range(steps):
        new = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        residual = abs(new - u[1:-1, 1:-1]).max()
        u[1:-1, 1:-1] = new
    return u[1:-1], residual


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", nargs="+", default=[None], help="a host's ranks share these")
    parser.add_argument("--size", type=int, default=500, help="unknowns along each side")
    parser.add_argument("--steps", type=int, default=1000, help="at most")
    parser.add_argument("--tolerance", type=float, default=1e-3)
    parser.add_argument("--direct", action="store_true", help="trust an older MPI with GPU memory")
    options = parser.parse_args()
    comm, n = MPI.COMM_WORLD, options.size
    if n < comm.size or options.steps < 1:
        parser.error("there must be a row for each rank, and a step")

    rank_on_host = comm.Split_type(MPI.COMM_TYPE_SHARED).rank
    device = pk.device(options.device[rank_on_host % len(options.device)])
    direct = options.direct or mpi_can_reach(device, comm)

    # Row i of the grid depends only on i, so a rank need not make the others' rows.
    def rows(start, stop):
        return np.stack([np.random.default_rng(i).random(n + 2, "f") for i in range(start, stop)])

    start, stop = n * comm.rank // comm.size, n * (comm.rank + 1) // comm.size
    band = pk.asarray(rows(start, stop + 2), device=device)
    own, steps, residual = solve(band, comm, direct, options.tolerance, options.steps)

    route = "directly" if direct else "through the host"
    lines, bands = comm.gather(f"{len(own)} rows on {device.name}, sent {route}"), comm.gather(own)
    if lines and bands:  # on rank 0
        print(*(f"Rank {rank}: {line}" for rank, line in enumerate(lines)), sep="\n")
        print(f"The residual is {residual:.3e} after {steps} steps.")
        expected, expected_residual = solve_with_numpy(rows(0, n + 2), steps)
        np.testing.assert_allclose(np.vstack(bands), expected, atol=1e-5)
        np.testing.assert_allclose(residual, expected_residual, atol=1e-6)
        print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
