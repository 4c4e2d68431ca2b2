"""Usage: python -m tests.gpu_check.worker DEVICE JOB FILE; writes each result as JSON."""

import faulthandler
import importlib
import json
import sys

import polykern as pk
from polykern.conformance import _suite
from polykern.runtime.sizes import round_up
from tests.gpu_check import interop

# For a sanitizer, under which "grids" is slow.
KERNELS = ("corpus", "dtypes", "views", "empty", "limits", "algorithms")


def exact_sizes(size: int) -> tuple[int, int]:
    """In place of the pool's, whose spare bytes would hide an overrun from a sanitizer."""
    return (round_up(max(size, 1), 4),) * 2


def open_device(name: str):
    if "-emu" in name:
        importlib.import_module("tests.emulators")
    return pk.device(name)


def results(device, job: str):
    if job in interop.LIBRARIES:
        return interop.run(job, device)
    if job == "kernels":
        device._context.pool.block_sizes = exact_sizes
    return _suite.run(device, {"suite": _suite.TOPICS, "kernels": KERNELS}[job])


if __name__ == "__main__":
    faulthandler.enable()
    name, job, path = sys.argv[1:]
    with open(path, "w") as file:
        for result in results(open_device(name), job):
            print(json.dumps(result), file=file, flush=True)
