"""Times each contender in a process of its own, in turns, and prints the least times."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.workloads import FIRST_CALL, WORKLOADS, Workload

# Each contender's module, and what it adds to the environment.
CONTENDERS = {
    "polykern": ("with_polykern", {"POLYKERN_DEVICE": "cpu"}),
    "NumPy": ("with_numpy", {}),
    "numba": ("with_numba", {}),
    "numba, fast math": ("with_numba", {"BENCHMARK_FAST_MATH": "1"}),
}
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "POLYKERN_CHECK", "BENCHMARK_FAST_MATH")
PAUSE = 0.15  # seconds for the last contender's threads to stop spinning
FIRST = "first-call"
ROW = "{:<28}{:>11}{:>11}{:>11}{:>9}{:>9}{:>7}  {}"

Timer = Callable[[str], float]


@contextlib.contextmanager
def worker(contender: str) -> Iterator[Timer]:
    """Starts a contender with an empty cache, and gives a function that times a workload."""
    module, settings = CONTENDERS[contender]
    inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
    with (
        tempfile.TemporaryDirectory() as cache,
        subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker", module],
            cwd=Path(__file__).parent.parent,
            env=inherited | settings | {"POLYKERN_CACHE_DIR": cache},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def measure(name: str) -> float:
            time.sleep(PAUSE)
            print(name, file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit(f"{contender} failed at {name}"))

        yield measure


def first_call(contender: str) -> float:
    with worker(contender) as measure:
        return measure(FIRST)


def least(measure: Callable[[str], float], rounds: int) -> dict[str, float]:
    times = [{contender: measure(contender) for contender in CONTENDERS} for _ in range(rounds)]
    return {contender: min(each[contender] for each in times) for contender in CONTENDERS}


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.2f} us"


def report(workload: Workload, times: dict[str, float]) -> None:
    ours, numpy = times["polykern"], times["NumPy"]
    numba = min(times["numba"], times["numba, fast math"])
    compiles = workload is FIRST_CALL
    cells = (
        *(duration(ours), "" if compiles else duration(numpy), duration(numba)),
        *("" if compiles else f"{ours / numpy:.2f}", f"{ours / numba:.2f}", workload.goal),
        "met" if ours / numba <= workload.goal else "MISSED",
    )
    print(ROW.format(workload.title, *cells), flush=True)


def main() -> None:
    known = [*WORKLOADS, FIRST]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(known))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no workload is called {unknown.pop()!r}: choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not importlib.util.find_spec("numba"):
        parser.error("numba is not installed: run `make bench`, or `pip install numba`")

    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "numba"))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; {', '.join(versions)}")
    print(f"The least of {options.rounds} rounds; numba's best of fast math or not.\n")
    print(ROW.format("", "polykern", "NumPy", "numba", "/ NumPy", "/ numba", "goal", "").rstrip())
    with contextlib.ExitStack() as stack:
        timers = {contender: stack.enter_context(worker(contender)) for contender in CONTENDERS}
        for name in options.names or known:
            if name == FIRST:
                report(FIRST_CALL, least(first_call, options.rounds))
            else:
                times = least(lambda contender, name=name: timers[contender](name), options.rounds)
                report(WORKLOADS[name], times)


if __name__ == "__main__":
    main()
