"""Smoothing a grid that no worker has room for, on Dask: a stencil with halos, and a reduction.

    python examples/dask_stencil.py --device cuda:0 cuda:1

The kernels go to the workers with their source, and each worker compiles them for its own device.
A block is made, used and dropped, so only a few are in memory at once. Dask computes again whatever
is lost with a worker.
"""

import argparse

import dask.array as da
import numpy as np
from dask.utils import format_bytes
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

import polykern as pk


@pk.kernel
def smooth(u, out):
    """`u` has a halo of one cell on each side, and `out` has none."""
    i, j = pk.global_id(0), pk.global_id(1)
    out[i, j] = (u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]) / 4


@pk.fuse
def energy(u):
    return pk.sum(u * u)


class Devices(WorkerPlugin):
    """Gives each worker a device, also one that joins later or is restarted."""

    name = "devices"

    def __init__(self, names):
        self.names = names

    def setup(self, worker):
        number = int(worker.name) if str(worker.name).isdigit() else 0
        self.device = pk.device(self.names[number % len(self.names)])


def own_device(worker=None):
    plugin = (worker or get_worker()).plugins[Devices.name]
    assert isinstance(plugin, Devices)
    return plugin.device


def smooth_block(block):
    out = np.empty((block.shape[0] - 2, block.shape[1] - 2), block.dtype)
    smooth(block, out, ndrange=out.shape, device=own_device())
    return out


def block_energy(block):
    return np.full((1, 1), float(energy(block, device=own_device())))


def wave(n, block):
    """Smoothing only scales a periodic wave, so the answer is known. Gives that factor too."""
    down, across = (2 * np.pi * (n // parts) / n for parts in (5, 7))
    i = da.arange(n, chunks=block)
    rows, columns = (da.cos(step * i).astype("f") for step in (down, across))
    grid = da.blockwise(np.outer, "ij", rows, "i", columns, "j", dtype="f", align_arrays=False)
    return grid, (np.cos(down) + np.cos(across)) / 2


def energy_after(grid, steps):
    for _ in range(steps):
        padded = da.overlap.overlap(grid, depth=1, boundary="periodic")
        grid = padded.map_blocks(smooth_block, chunks=grid.chunks, meta=grid)
    return grid.map_blocks(block_energy, chunks=(1, 1), meta=np.empty((0, 0))).sum()


def local_cluster(workers, memory):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address=None,  # pyright: ignore[reportArgumentType]
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it still serves /health
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", nargs="+", default=[None], help="workers take these in turn")
    parser.add_argument("--size", type=int, default=20000, help="cells along each side")
    parser.add_argument("--block", type=int, default=2000, help="of those, in one block")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1GB", help="each worker's limit")
    parser.add_argument("--scheduler", help="the address of a cluster, in place of a local one")
    options = parser.parse_args()
    if options.size < 7:
        parser.error("the size must be at least 7")

    grid, factor = wave(options.size, options.block)
    cluster = options.scheduler or local_cluster(options.workers, options.memory)
    with Client(cluster) as client:
        client.register_plugin(Devices(options.device))
        print(f"The grid has {format_bytes(grid.nbytes)}, in {grid.npartitions} blocks.")
        lines = client.run(describe)
        assert isinstance(lines, dict)
        for line in sorted(lines.values()):
            print(line)
        found = energy_after(grid, options.steps).compute()
    if not options.scheduler:
        cluster.close()
    print(f"Its energy is {found:.6g} after {options.steps} steps.")
    np.testing.assert_allclose(found, options.size**2 / 4 * factor ** (2 * options.steps), 1e-4)
    print("The results agree with the exact solution.")


def describe(dask_worker):
    limit = format_bytes(dask_worker.memory_manager.memory_limit)
    return f"Worker {dask_worker.name} has {limit} and {own_device(dask_worker)}."


if __name__ == "__main__":
    main()
