"""Each function here measures some workloads and prints their table."""

import functools
import math

from benchmarks import library
from benchmarks.processes import least, worker, workers
from benchmarks.workloads import FIRST_CALL, WORKLOADS

FIRST = "first-call"
PEERS = ("polykern", "NumPy", "numba", "numba, fast math")


def row(title: str, *cells: object, met: bool | None = None) -> None:
    verdict = {True: "  met", False: "  MISSED", None: ""}[met]
    print(f"{title:<28}{''.join(f'{cell:>11}' for cell in cells)}{verdict}", flush=True)


def heading(title: str, *columns: str) -> None:
    print()
    row(title, *columns)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.2f} us"


def _in_a_new_process(contender: str, request: str) -> float:
    with worker(contender) as measure:
        return measure(request)


def kernels(names: list[str], rounds: int) -> None:
    """Kernels written for a GPU, beside numba's best of fast math or not."""
    heading("Kernels", "polykern", "NumPy", "numba", "/ NumPy", "/ numba", "goal")
    cold = [functools.partial(_in_a_new_process, contender) for contender in PEERS]
    with workers(*PEERS) as warm:
        for name in names:
            compiles = name == FIRST
            workload = FIRST_CALL if compiles else WORKLOADS[name]
            ours, numpy, *numbas = least(cold if compiles else warm, name, rounds)
            numba = min(numbas)
            row(
                workload.title,
                *(duration(ours), "" if compiles else duration(numpy), duration(numba)),
                *("" if compiles else f"{ours / numpy:.2f}", f"{ours / numba:.2f}", workload.goal),
                met=ours / numba <= workload.goal,
            )


def checked(names: list[str], rounds: int) -> None:
    heading("POLYKERN_CHECK", "off", "on", "on / off")
    with workers("polykern", "polykern, checked") as measures:
        for name in names:
            off, on = least(measures, name, rounds)
            row(WORKLOADS[name].title, duration(off), duration(on), f"{on / off:.1f}")


def algorithms(names: list[str], rounds: int) -> None:
    heading("The array library", "polykern", "NumPy", "/ NumPy", "goal")
    with workers("polykern's library", "NumPy's library") as measures:
        for name in names:
            workload = library.WORKLOADS[name]
            ours, numpy = least(measures, f"time {name} 1", rounds)
            limit = workload.goal * numpy if workload.goal else library.SMALL_CALL_SECONDS
            goal = f"{workload.goal:.2f}" if workload.goal else f"{limit * 1e6:.0f} us"
            cells = duration(ours), duration(numpy), f"{ours / numpy:.2f}", goal
            row(workload.title, *cells, met=ours <= limit)


def growth(names: list[str], rounds: int) -> None:
    heading(f"At {library.GROWTH} times the size", "before", "after", "ratio", "goal")
    with workers("polykern's library") as measures:
        for name in names:
            before, after = (
                least(measures, f"time {name} {scale}", rounds)[0] for scale in (1, library.GROWTH)
            )
            ratio, goal = after / before, library.GROWTH_GOAL
            cells = duration(before), duration(after), f"{ratio:.1f}", goal
            row(library.WORKLOADS[name].title, *cells, met=ratio <= goal)


def scratch(names: list[str], rounds: int) -> None:
    heading("Peak scratch memory", "KiB", "/ input", "goal")
    with workers("polykern's library") as (measure,):
        for name in names:
            workload, goal = library.WORKLOADS[name], library.SCRATCH_GOALS[name]
            peak = measure(f"scratch {name} 1")
            share = peak / (4 * math.prod(workload.shapes[0]))
            row(workload.title, f"{peak / 1024:.0f}", f"{share:.4f}", goal, met=share <= goal)
