"""Each job has a process of its own, so that a crash or a hang is one line of the report."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polykern as pk
from polykern.conformance._report import failed, report
from polykern.conformance._suite import Result
from polykern.runtime.devices import statuses
from polykern.runtime.devices.backends import VENDORS
from tests.gpu_check.worker import open_device
from tests.support.helpers import ROOT

SECONDS = 540
LIBRARIES = ("cupy", "torch", "jax")
SANITIZERS = ("memcheck", "racecheck", "synccheck")


def main(names: list[str]) -> int:
    deadline = time.monotonic() + SECONDS
    try:
        devices = [*dict.fromkeys(map(open_device, names))] or gpus()
    except pk.DeviceError as error:
        print(error, file=sys.stderr)
        return 1
    if not devices:
        print("No GPU was found, so nothing was checked:", file=sys.stderr)
        for name, _, detail in statuses():
            print(f"  {name}: {detail}", file=sys.stderr)
        return 1
    for device in devices:
        print(f"{device}: {device._context.properties.description}", flush=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = {d.name: pool.submit(Jobs(d.name, folder, deadline).run) for d in devices}
        results = {name: run.result() for name, run in runs.items()}
    print("\n" + report(results))
    return int(failed(results))


def gpus() -> list:
    found = (device for device in pk.devices() if device.name.partition(":")[0] in VENDORS)
    return [device for device in found if device._context.properties.is_gpu]


def sanitizer() -> str | None:
    toolkits = filter(None, map(os.environ.get, ("CUDA_PATH", "CUDA_HOME")))
    folders = [*os.get_exec_path(), *(f"{root}/bin" for root in (*toolkits, "/usr/local/cuda"))]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


class Jobs:
    """Those of one device, which share a cache that starts empty."""

    def __init__(self, device: str, folder: str, deadline: float) -> None:
        self._device, self._folder, self._deadline = device, folder, deadline

    def run(self) -> list[Result]:
        kind = self._device.partition(":")[0]
        results = self.results("suite")
        if kind in ("cpu", "cuda", "hip"):
            results += [result for library in LIBRARIES for result in self.results(library)]
        if kind == "cuda":
            results += self.results("numba")
            with ThreadPoolExecutor(len(SANITIZERS)) as pool:  # so that the slowest starves none
                results += pool.map(self.sanitized, SANITIZERS)
        return results

    def results(self, job: str) -> list[Result]:
        results, trouble = self._work(job)
        if trouble:
            name = f"after {results[-1].name}" if results else "at the start"
            results.append(Result(job, name, "FAILED", trouble))
        return results

    def sanitized(self, tool: str) -> Result:
        if not (program := sanitizer()):
            return Result(tool, tool, "skipped", "compute-sanitizer is not installed")
        command = [program, "--tool", tool, "--error-exitcode", "1", "--print-limit", "3"]
        # Statuses are the driver's to handle: it polls events, and probes for devices.
        results, trouble = self._work("kernels", [*command, "--report-api-errors", "no"])
        if "Device not supported" in trouble:
            return Result(tool, tool, "skipped", "compute-sanitizer does not support this device")
        wrong = (f"{r.name}: {r.detail}" for r in results if r.status == "FAILED")
        trouble = trouble or next(wrong, "" if results else "it ran no kernel")
        return Result(
            tool,
            "the suite's and the library's kernels",
            "FAILED" if trouble else "passed",
            trouble,
        )

    def _work(self, job: str, wrapper=()) -> tuple[list[Result], str]:
        """The results that it got to, and what it printed if it did not end well."""
        path = Path(tempfile.mkdtemp(dir=self._folder), "results")
        path.touch()
        environment = os.environ | {
            "POLYKERN_CACHE_DIR": f"{self._folder}/cache",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX takes most of the GPU's memory
        }
        command = [*wrapper, sys.executable, "-m", "tests.gpu_check.worker"]
        with path.with_name("log").open("w+", errors="replace") as log:
            process = subprocess.Popen(
                [*command, self._device, job, path],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            ending = self._ending(process)
            log.seek(0)
            trouble = ending and f"{ending}\n{log.read()}"
        return [Result(*json.loads(line)) for line in path.read_text().splitlines()], trouble

    def _ending(self, process: subprocess.Popen) -> str:
        try:
            status = process.wait(max(self._deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            return "it ran out of time"
        if status < 0:
            return f"it was killed by {signal.Signals(-status).name}"
        return f"it ended with status {status}" if status else ""
