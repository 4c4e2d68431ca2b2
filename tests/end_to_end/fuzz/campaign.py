"""Rounds of kernels, each in a process of its own so that a crash is one more failure."""

import multiprocessing
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.end_to_end.fuzz import oracles
from tests.end_to_end.fuzz.differential import Failure, Tally, compare
from tests.end_to_end.fuzz.illformed import examine, suspects
from tests.end_to_end.fuzz.shrinking import shrink
from tests.support.random_kernels.programs import Program
from tests.support.random_kernels.writer import examples, programs

BATCH = 100
# Every kernel runs on `sim` and the first three. The dearer an oracle, the fewer it gets.
PERIODS = {"python": 1, "cpu": 1, "cpu-plain": 1, "hip-emu": 5, "metal-emu": 5}
PERIODS |= {"cuda-ptx:0": 5, "cuda-ptx:1": 5}
PERIODS |= {"opencl:0": 10, "opencl:1": 25, "cpu-checked": 25, "cuda-ptx-checked": 25}


def well_typed(seed: int, count: int, periods: dict[str, int]) -> Tally:
    tally, drawn = Tally(), examples(programs(), seed, count)
    for start in range(0, len(drawn), BATCH):
        tally.add(compare(drawn[start : start + BATCH], periods))
    return tally


def ill_formed(seed: int, count: int, periods: dict[str, int]) -> Tally:
    return examine(examples(suspects(), seed, count), [n for n in periods if n in oracles.COMPILED])


def replayed(oracle: str, program: Program) -> Tally:
    stage, _, compiler = oracle.partition(":")
    if stage in ("source", "build"):
        return examine([program], [compiler] * (stage == "build"))
    return compare([program], {} if oracle == "sim" else {oracle: 1})


def shrunk(failure: Failure) -> Failure:
    smallest = [failure]

    def fails(program: Program) -> bool:
        same = [
            found
            for found in replayed(failure.oracle, program).failures
            if (found.oracle, found.symptom) == (failure.oracle, failure.symptom)
        ]
        smallest.extend(same)
        return bool(same)

    shrink(failure.program, fails, expressions=failure.oracle != "python")
    return smallest[-1]


def save(failure: Failure, path: Path) -> None:
    path.write_text(failure.program.dumps(f"{failure.oracle}\n{failure.report}"), encoding="utf-8")


def load(path: Path) -> Failure:
    text = path.read_text(encoding="utf-8")
    return Failure(text.split("\n")[1].removeprefix("# "), Program.loads(text), "")


def apart(scratch: Path, job: Callable, *arguments):
    """The job's result, or the `Failure` of the kernel that ended its process."""
    trail = scratch / "running.txt"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_watched, trail, job, *arguments).result()
        except BrokenProcessPool:
            return load(trail)._replace(report="the process crashed, or hung in native code")


def _watched(trail: Path, job: Callable, *arguments):
    warnings.filterwarnings("ignore", "NVRTC warns")
    oracles.watch = lambda oracle, program: save(Failure(oracle, program, ""), trail)
    return job(*arguments)
