"""Runs `cpu` launches in processes built with gcc's sanitizers, and brings their results back."""

import contextlib
import ctypes
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from numpy.lib.array_utils import byte_bounds

import polykern as pk
from polykern.backend import Address
from polykern.runtime.compile import compilations
from polykern.runtime.devices.cpu.driver import Description, _slot
from polykern.targets.emitted import merging_name
from tests.support.helpers import ROOT

POOL_FOLDER = ROOT / "runtime/devices/cpu"
# Unoptimised, so that no access is dropped. The text is written for the last two flags.
FLAGS = ["-O0", "-g1", "-fwrapv", "-fno-strict-aliasing"]
BUILDS = {
    "address": [
        "-fsanitize=address,undefined,float-cast-overflow,bounds-strict",
        "-fno-sanitize-recover=all",
    ],
    "thread": ["-fsanitize=thread"],
}
# Each build, and how it shares out the range.
RUNS = (("address", "pool"), ("thread", "pool"), ("thread", "parts"))
# The leak checker needs ptrace, and the thread sanitizer would wait a second at exit.
SETTINGS = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "atexit_sleep_ms=0 halt_on_error=1"}
FENCE = (
    "-D__atomic_thread_fence(order)={ extern int fences; __atomic_fetch_add(&fences, 1, order); }"
)


class Finding(AssertionError):
    """Holds a sanitizer's report."""


class Sanitizers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._libraries: dict[str, int] = {}
        self.launches = 0
        runner = Path(__file__).with_name("runner.c")
        for build in BUILDS:
            self._gcc(build, f"-I{POOL_FOLDER}", "-rdynamic", runner, "-o", build, "-ldl")

    @contextlib.contextmanager
    def taking_launches(self, edit=lambda text: text):
        """Inside this, every launch runs here instead, from its text as `edit` leaves it."""

        def call(kernel, *arguments, **keywords):
            launch = kernel._prepare(arguments, keywords)
            _, emitted = compilations._translate(launch.request, pk.device("cpu"))
            program = SimpleNamespace(
                launch=lambda *given: self._run(edit(emitted.text), emitted.plan, *given)
            )
            with mock.patch.object(type(launch), "program", lambda _: program):
                launch.run()

        with mock.patch.object(pk.Kernel, "__call__", call):
            yield

    def _gcc(self, build: str, *arguments) -> None:
        command = ["gcc", *FLAGS, *BUILDS[build], *arguments]
        subprocess.run(command, cwd=self._folder, check=True)

    def _library(self, text: str) -> int:
        if text not in self._libraries:
            number = len(self._libraries)
            (self._folder / f"{number}.c").write_text(text, encoding="utf-8")
            for build in BUILDS:
                output = f"{number}.{build}.so"
                self._gcc(build, FENCE, "-shared", "-fPIC", f"{number}.c", "-o", output, "-lm")
            self._libraries[text] = number
        return self._libraries[text]

    def _run(self, text, plan, values, groups, group_size, stream) -> None:
        extent = groups[::-1]
        self.launches += 1
        number, job = self._library(text), self._folder / "job"
        arrays = {k: value.buffer for k, value in enumerate(values) if isinstance(value, Address)}
        spans = _disjoint_spans(arrays.values())
        contents = _words(len(extent), len(values), len(spans), len(arrays), *extent)
        contents += b"".join(map(_slot, values))
        contents += b"".join(_words(high - low) + bytes(_memory(low, high)) for low, high in spans)
        for slot, array in arrays.items():
            address = array.ctypes.data
            index = max(k for k, (low, _) in enumerate(spans) if low <= address)
            places = (address, *(byte_bounds(array) if array.size else (address, address)))
            contents += _words(slot, index, *(place - spans[index][0] for place in places))
        program = bytes(Description(plan))
        contents += _words(len(program)) + program
        names = plan.entry, merging_name(plan.entry)

        for build, sharing in RUNS:
            job.write_bytes(contents)
            command = [f"./{build}", f"./{number}.{build}.so", *names, job, sharing]
            done = subprocess.run(
                command, cwd=self._folder, env=SETTINGS, capture_output=True, timeout=120
            )
            if done.returncode or done.stderr:
                raise Finding(f"{plan.entry}, {build}: {done.returncode}\n{done.stderr.decode()}")

        with job.open("rb") as results:
            for low, high in spans:
                results.readinto(_memory(low, high))


def _words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def _memory(low: int, high: int):
    return (ctypes.c_char * (high - low)).from_address(low)


def _disjoint_spans(arrays) -> list[tuple[int, int]]:
    """The addresses that the arrays cover. Those that overlap share a span."""
    spans: list[tuple[int, int]] = []
    for low, high in sorted(byte_bounds(a) if a.size else (a.ctypes.data,) * 2 for a in arrays):
        if spans and low < spans[-1][1]:
            low, high = spans[-1][0], max(high, spans.pop()[1])
        spans.append((low, high))
    return spans
