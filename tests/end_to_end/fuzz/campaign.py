"""Rounds of kernels, each in a process of its own so that a crash is one more failure."""

import gc
import multiprocessing
import os
import random
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from unittest import mock

from tests.end_to_end.fuzz import meaning, oracles, vectoriser
from tests.end_to_end.fuzz.differential import Failure, Tally, compare
from tests.end_to_end.fuzz.illformed import examine, suspects
from tests.end_to_end.fuzz.shrinking import shrink
from tests.end_to_end.sanitizers import arena
from tests.support.random_kernels.accesses import BOUNDS
from tests.support.random_kernels.ordinary import ORDINARY
from tests.support.random_kernels.programs import Program
from tests.support.random_kernels.sweeps import SWEEPS
from tests.support.random_kernels.vectors import VECTORS
from tests.support.random_kernels.writer import examples, numbered, programs

BATCH = 100
SWEEP_BATCH = 17  # so that a round has every build
# Every kernel runs on `sim` and the first three. The dearer an oracle, the fewer it gets.
PERIODS = {"python": 1, "cpu": 1, "cpu-plain": 1, "hip-emu": 5, "metal-emu": 5}
PERIODS |= {"cuda-ptx:0": 5, "cuda-ptx:1": 5}
PERIODS |= {"opencl:0": 10, "opencl:1": 25, "cpu-checked": 25, "cuda-ptx-checked": 25}
# The first two take turns, so each kernel has a default launch.
BOUNDS_PERIODS = {"default": 2, "default-plain": 2, "default-O3": 20}
BOUNDS_PERIODS |= {"unchecked": 25, "all-checked": 25, "sim": 20}
STYLES = {"bounds": BOUNDS, "ordinary": ORDINARY, "vectors": VECTORS}  # that are held to Python


def bounds(seed: int, count: int, periods: dict[str, int], styles=tuple(STYLES)) -> Tally:
    pick = random.Random(seed).choice
    tally, drawn = Tally(), [numbered(STYLES[pick(styles)], seed << 16 | k) for k in range(count)]
    for start in range(0, count, BATCH):
        tally.add(meaning.compare(drawn[start : start + BATCH], periods))
    return tally


def sweeps(seed: int, count: int, builds: list[str]) -> Tally:
    """Each batch has the next of these builds. Sanitized ones are dear, and get fewer turns."""
    builds = [name for name in builds if "sanitized" not in name] * 2 + builds
    tally, drawn = Tally(), [numbered(SWEEPS, seed << 16 | k) for k in range(count)]
    for turn, start in enumerate(range(0, count, SWEEP_BATCH), seed):
        periods = {builds[turn % len(builds)]: 1, "plain": 4}
        tally.add(vectoriser.compare(drawn[start : start + SWEEP_BATCH], periods))
    return tally


def well_typed(seed: int, count: int, periods: dict[str, int]) -> Tally:
    tally, drawn = Tally(), examples(programs(), seed, count)
    for start in range(0, len(drawn), BATCH):
        tally.add(compare(drawn[start : start + BATCH], periods))
    return tally


def ill_formed(seed: int, count: int, periods: dict[str, int]) -> Tally:
    return examine(examples(suspects(), seed, count), [n for n in periods if n in oracles.COMPILED])


def replayed(oracle: str, program: Program) -> Tally:
    stage, _, compiler = oracle.partition(":")
    if stage == "bounds":
        return meaning.compare([program], {compiler: 1}, explore=False)
    if stage == vectoriser.STAGE:
        return vectoriser.compare([program], {compiler: 1})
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

    needs_casts = failure.oracle.partition(":")[0] in ("python", vectoriser.STAGE)
    shrink(failure.program, fails, expressions=not needs_casts)
    return smallest[-1]


def save(failure: Failure, path: Path) -> None:
    path.write_text(failure.program.dumps(f"{failure.oracle}\n{failure.report}"), encoding="utf-8")


def load(path: Path) -> Failure:
    text = path.read_text(encoding="utf-8")
    return Failure(text.split("\n")[1].removeprefix("# "), Program.loads(text), "")


def sanitizing(scratch: Path, names: list[str]):
    """Processes that start inside this have the address sanitizer, if these oracles can use it."""
    suits = set(names) <= {f"bounds:{name}" for name in BOUNDS_PERIODS}
    suits |= any(name.endswith("-sanitized") for name in names)
    return mock.patch.dict(os.environ, arena.environment(scratch) if suits else {})


def apart(scratch: Path, job: Callable, *arguments):
    """The job's result, or the `Failure` of the kernel that ended its process."""
    trail = scratch / f"running-{threading.get_ident()}.txt"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = pool.submit(os.getpid).result()
        try:
            return pool.submit(_watched, trail, job, *arguments).result()
        except BrokenProcessPool:
            report = f"the process crashed, or hung in native code\n{arena.last_words(process)}"
            return load(trail)._replace(report=report)


def _watched(trail: Path, job: Callable, *arguments):
    warnings.filterwarnings("ignore", "NVRTC warns|.* writes to no array|.* keeps changing")
    gc.set_threshold(100_000)  # or the collector takes a twentieth of the time
    oracles.watch = lambda oracle, program: save(Failure(oracle, program, ""), trail)
    return job(*arguments)
