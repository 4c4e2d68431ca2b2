"""A driver for tests, which runs emitted OpenCL knowing only its launch plan."""

import contextlib
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from polykern.runtime.driver import Driver
from tests.targets import opencl_worker

PLAIN_GROUP = (8, 3, 2)  # few launches are whole numbers of these, so the guard has work to do


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.ravel(order="K").view(np.uint8)


class Program:
    def __init__(self, text, plan):
        self.text, self.plan = text, plan

    def run(self, values, extent):
        plan, owners, arguments = self.plan, {}, []
        for parameter, value in zip(plan.parameters, values, strict=True):
            if parameter.part == "pointer":
                owner = _owner(value)
                start = owner.ctypes.data
                owners[start] = owner
                arguments.append((list(owners).index(start), value.ctypes.data - start))
            else:
                arguments.append(parameter.type.dtype.type(value).tobytes())
        grid = plan.grid(extent)
        if plan.group_size:
            local, groups = plan.grid(plan.group_size), grid
        else:
            local = PLAIN_GROUP[: len(grid)]
            groups = [-(-n // size) for n, size in zip(grid, local, strict=True)]
        items = [n * size for n, size in zip(groups, local, strict=True)]
        before = [owner.tobytes() for owner in owners.values()]
        job = (self.text, plan.entry, before, arguments, items, local)
        after = _worker().submit(opencl_worker.run, *job).result()
        for owner, old, new in zip(owners.values(), before, after, strict=True):
            if new != old:
                owner[:] = np.frombuffer(new, np.uint8)

    def shortcut(self, launch, previous):
        return None


class _Source:
    """Stands for a compiler and a binding: OpenCL's binary is its text."""

    identity = "OpenCL source"
    preparing = contextlib.nullcontext

    def compile(self, sources):
        return [source.text.encode() for source in sources]

    def load(self, binary, plan):
        return Program(binary.decode(), plan)


DRIVER = Driver("opencl", _Source(), _Source())
