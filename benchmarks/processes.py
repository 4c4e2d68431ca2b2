"""Contenders in processes of their own, which take turns."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

ON_CPU = {"POLYKERN_DEVICE": "cpu"}
# Each contender's module and argument, and what it adds to the environment.
CONTENDERS = {
    "polykern": ("worker", "with_polykern", ON_CPU),
    "polykern, checked": ("worker", "with_polykern", ON_CPU | {"POLYKERN_CHECK": "1"}),
    "NumPy": ("worker", "with_numpy", {}),
    "numba": ("worker", "with_numba", {}),
    "numba, fast math": ("worker", "with_numba", {"BENCHMARK_FAST_MATH": "1"}),
    "polykern's library": ("library_worker", "polykern", ON_CPU),
    "NumPy's library": ("library_worker", "numpy", {}),
}
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "POLYKERN_CHECK", "BENCHMARK_FAST_MATH")
PAUSE = 0.15  # seconds for the last contender's threads to stop spinning

Measure = Callable[[str], float]


@contextlib.contextmanager
def worker(contender: str) -> Iterator[Measure]:
    """Starts a contender with an empty cache, and gives a function that asks it for a figure."""
    module, argument, settings = CONTENDERS[contender]
    inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
    with (
        tempfile.TemporaryDirectory() as cache,
        subprocess.Popen(
            [sys.executable, "-m", f"benchmarks.{module}", argument],
            cwd=Path(__file__).parent.parent,
            env=inherited | settings | {"POLYKERN_CACHE_DIR": cache},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def measure(request: str) -> float:
            time.sleep(PAUSE)
            print(request, file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit(f"{contender} failed at {request}"))

        yield measure


@contextlib.contextmanager
def workers(*contenders: str) -> Iterator[list[Measure]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(worker(contender)) for contender in contenders]


def least(measures: Iterable[Measure], request: str, rounds: int) -> list[float]:
    """Each contender's least figure."""
    figures = [[measure(request) for measure in measures] for _ in range(rounds)]
    return list(map(min, zip(*figures, strict=True)))
