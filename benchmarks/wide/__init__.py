"""The wide set: ordinary kernels from many fields, written once and never tuned."""

from benchmarks.wide import arithmetic, control, cooperation, held_out, memory
from benchmarks.wide.workload import Workload


def _workloads(*modules) -> dict[str, Workload]:
    found = (thing for module in modules for thing in vars(module).values())
    return {thing.name: thing for thing in found if isinstance(thing, Workload)}


OPEN = _workloads(memory, control, arithmetic, cooperation)
HELD_OUT = _workloads(held_out)
EVERY = OPEN | HELD_OUT
