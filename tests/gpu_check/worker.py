"""Usage: python -m tests.gpu_check.worker DEVICE JOB FILE; writes each result as JSON."""

import faulthandler
import importlib
import json
import sys

import polykern as pk
from polykern.conformance import _suite
from tests.gpu_check import interop

KERNELS = ("corpus", "dtypes", "views", "empty", "limits")  # "grids" is slow under a sanitizer


def open_device(name: str):
    if "-emu" in name:
        importlib.import_module("tests.emulators")
    return pk.device(name)


def results(device, job: str):
    if job in interop.LIBRARIES:
        return interop.run(job, device)
    return _suite.run(device, {"suite": _suite.TOPICS, "kernels": KERNELS}[job])


if __name__ == "__main__":
    faulthandler.enable()
    name, job, path = sys.argv[1:]
    with open(path, "w") as file:
        for result in results(open_device(name), job):
            print(json.dumps(result), file=file, flush=True)
