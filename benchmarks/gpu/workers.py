"""Each contender has a process of its own, so that a crash or a hang costs one figure."""

import functools
import importlib
import importlib.util
import multiprocessing
import os
import time
from typing import Any

import numpy as np

from benchmarks.gpu.contender import NotHereError
from benchmarks.gpu.workloads import WORKLOADS

# Each contender's module, and the package that it needs.
CONTENDERS = {
    "polykern": ("benchmarks.gpu.with_polykern", "polykern"),
    "hand-written": ("benchmarks.gpu.with_handwritten", "polykern"),
    "CuPy": ("benchmarks.gpu.with_cupy", "cupy"),
    "PyTorch": ("benchmarks.gpu.with_torch", "torch"),
    "Triton": ("benchmarks.gpu.with_triton", "triton"),
    "on tensors": ("benchmarks.gpu.with_tensors", "torch"),
    "numba-cuda": ("benchmarks.gpu.with_numba", "numba_cuda"),
}
PATIENCE = 120  # seconds, for one request

_SETTINGS = {
    "CUPY_ACCELERATORS": "cub",
    "CUPY_TF32": "0",
    "NVIDIA_TF32_OVERRIDE": "0",
    "NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS": "0",
}


class WorkerError(Exception):
    """Its text is a line of the report."""


class Worker:
    """Passes requests to a `_Runner`. After a failure, the next request starts a new process."""

    def __init__(self, module: str, package: str, device: str, deadline: float) -> None:
        self._arguments = module, package, device
        self._deadline = deadline
        self._process = None

    def ask(self, *request: Any) -> Any:
        patience = min(PATIENCE, self._deadline - time.monotonic())
        if patience <= 0:
            raise WorkerError("the run was out of time")
        if self._process is None:
            context = multiprocessing.get_context("spawn")  # a GPU's context does not survive fork
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, *self._arguments))
            self._process.start()
            theirs.close()
        try:
            self._pipe.send(request)
            answered = self._pipe.poll(patience)
            trouble, answer = self._pipe.recv() if answered else ("it ran out of time", None)
        except (EOFError, OSError):
            self._process.join(5)
            trouble = f"it crashed, with status {self._process.exitcode}"
        if trouble:
            self.close()  # after a fault, a process cannot use its GPU again
            raise WorkerError(trouble)
        return answer

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


class _Runner:
    def __init__(self, module: str, package: str, device: str) -> None:
        if not importlib.util.find_spec(package):
            raise NotHereError("it is not installed")
        self._contender = importlib.import_module(module).Entry(device)

    def version(self) -> str:
        return self._contender.version

    def prepare(self, name: str, side: int) -> bool:
        """Compiles and checks a workload. False if the contender does not enter it."""
        contender, workload = self._contender, WORKLOADS[name]
        self._call, self._calls = None, workload.calls
        if not (method := getattr(contender, workload.method, None)):
            return False
        arrays = workload.arrays(side)
        method(*map(contender.upload, arrays))  # so that the call that is checked is a warm one
        uploaded = [*map(contender.upload, arrays)]
        self._call = functools.partial(method, *uploaded)
        result = self._call()
        result = contender.download(uploaded[-1] if result is None else result)
        workload.check(arrays, np.asarray(result))
        return True

    def seconds(self) -> float:
        return self._contender.seconds(self._call, self._calls)


def _serve(pipe, *arguments: str) -> None:
    os.environ.update(_SETTINGS)
    runner = None
    while True:
        name, *operands = pipe.recv()
        try:
            runner = runner or _Runner(*arguments)
            pipe.send(("", getattr(runner, name)(*operands)))
        except NotHereError as error:
            pipe.send((str(error), None))
        except Exception as error:
            pipe.send((f"{type(error).__name__}: {' '.join(str(error).split())[:400]}", None))
