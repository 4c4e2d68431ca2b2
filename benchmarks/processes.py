"""Contenders in processes of their own, which take turns."""

import contextlib
import importlib.util
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
UNSET = (
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "POLYKERN_CHECK",
    "POLYKERN_DEVICE",
    "PYTHONDONTWRITEBYTECODE",  # an installed package has its bytecode
)
CACHES = ("POLYKERN_CACHE_DIR", "NUMBA_CACHE_DIR", "TI_OFFLINE_CACHE_FILE_PATH", "WARP_CACHE_PATH")
PAUSE = 0.05  # seconds for the last contender's threads to stop spinning
PATIENCE = 120  # seconds for one answer
# One that is this many times slower than two others sits out all but the first rounds.
FAR_BEHIND, FIRST_ROUNDS = 3, 2


class Contender(NamedTuple):
    name: str
    package: str
    module: str  # its worker's argument
    worker: str = "worker"
    settings: Mapping[str, str] = {}


class ContenderError(Exception):
    pass


class Contest:
    """What the tables of one run share. A contender's failure is recorded, and the run goes on."""

    def __init__(self, rounds: int, quick: bool, threads: int, peers: Sequence[str]) -> None:
        self.rounds = rounds
        self.quick = quick
        self.packages = {"polykern", *filter(importlib.util.find_spec, peers)}
        self.problems = [f"{peer} is not installed" for peer in peers if peer not in self.packages]
        self.sound = True  # polykern has not failed
        self._settings = {"BENCHMARK_QUICK": "1" * quick, "BENCHMARK_THREADS": str(threads)}

    def fail(self, contender: Contender, request: str, error: ContenderError) -> None:
        self.problems.append(f"{contender.name} failed at {request}: {error}")
        self.sound &= contender.package != "polykern"

    def environment(self, contender: Contender, folder: str) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
        caches = {name: os.path.join(folder, name.lower()) for name in CACHES}
        own = {"BENCHMARK_RESULTS": folder, "TI_SKIP_VERSION_CHECK": "ON"}
        return {**inherited, **caches, **own, **self._settings, **contender.settings}

    @contextlib.contextmanager
    def between(self, *contenders: Contender):
        """Gives a function from a request to the least figure of each contender that has one."""
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            workers = [
                stack.enter_context(contextlib.closing(Worker(c, self.environment(c, folder))))
                for c in contenders
                if c.package in self.packages
            ]
            yield lambda request, rounds=self.rounds: self._least(workers, request, rounds)

    def _least(self, workers: list["Worker"], request: str, rounds: int) -> dict[str, float]:
        least: dict[str, float] = {}
        for finished in range(1, rounds + 1):
            for worker in workers:
                name = worker.contender.name
                try:
                    if (figure := worker.ask(request)) is not None:
                        least[name] = min(figure, least.get(name, figure))
                except ContenderError as error:
                    self.fail(worker.contender, request, error)
                    least.pop(name, None)
            workers = [worker for worker in workers if worker.contender.name in least]
            if finished >= FIRST_ROUNDS and len(least) > 2:
                limit = FAR_BEHIND * sorted(least.values())[1]
                workers = [worker for worker in workers if least[worker.contender.name] <= limit]
        return least


class Worker:
    """A contender's process, which starts when it is needed, and again if it has died."""

    def __init__(self, contender: Contender, environment: dict[str, str]) -> None:
        self.contender = contender
        self._environment = environment
        self._process: subprocess.Popen | None = None

    def ask(self, request: str) -> float | None:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-m", f"benchmarks.{self.contender.worker}", self.contender.module],
            cwd=ROOT,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        time.sleep(PAUSE)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(f"{request}\n".encode())
        answered, _, _ = select.select([process.stdout], [], [], PATIENCE)
        if not (line := answered and process.stdout.readline()):
            self.close()
            raise ContenderError("its process died" if answered else f"no answer in {PATIENCE} s")
        if isinstance(reply := json.loads(line), str):
            raise ContenderError(" ".join(reply.split())[:300])
        return reply

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None


def first_call(contender: Contender, environment: dict[str, str]) -> list[float]:
    """The seconds of the import and of the first call, in a new process."""
    command = [sys.executable, "-m", "benchmarks.first_call", contender.package]
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        raise ContenderError(f"no answer in {PATIENCE} s") from None
    if done.returncode:
        raise ContenderError(done.stderr.strip().rpartition("\n")[2] or "its process died")
    return [float(word) for word in done.stdout.split()[-2:]]
