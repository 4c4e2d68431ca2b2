"""Running compiled kernels on the host's cores, through the launcher."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import re
import shlex
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from polykern.runtime import cache, settings
from polykern.runtime.cpu import library, routes
from polykern.runtime.cpu.compiler import CCompiler
from polykern.runtime.driver import Driver, Shortcut
from polykern.runtime.fingerprints import digest
from polykern.runtime.launch import Launch
from polykern.targets.cpu_flags import flags
from polykern.targets.emitted import LaunchPlan

MAX_ROUTES = 32  # for one kernel

_LAUNCHER_FILES = ("posix.h", "stable_abi.h", "pool.h", "launcher.c")
_LAUNCHER_FLAGS = ("-O1",)  # -O2 takes half as long again to build, and launches no faster


def create() -> Driver:
    compiler = CCompiler.find()
    return Driver("cpu", compiler, CpuBinding(compiler))


def describe() -> str:
    """Raises `DeviceError` if kernels cannot run."""
    compiler = CCompiler.find()
    compiler.check(flags(fast_math=False))
    threads = settings.num_threads()
    return f"{threads} thread{'s' * (threads > 1)}, compiled by {shlex.join(compiler.command)}"


class Launcher:
    """launcher.c, loaded. It is never unloaded, as its threads never end."""

    def __init__(self, binary: bytes, threads: int) -> None:
        loaded = library.load(binary)
        self.run = loaded.polykern_run  # ctypes releases the GIL
        self.run.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_longlong] * 2
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
        self.shortcut = prototype(("polykern_shortcut", loaded))
        loaded.polykern_reset(threads)
        os.register_at_fork(after_in_child=lambda: loaded.polykern_reset(threads))


class CpuBinding:
    def __init__(self, compiler: CCompiler) -> None:
        self._compiler = compiler
        self._threads = settings.num_threads()
        self._launcher: Launcher | None = None

    @contextlib.contextmanager
    def preparing(self) -> Iterator[None]:
        """The launcher is built on another core while the first kernel is translated."""
        if self._launcher:
            yield
            return
        text = _launcher_source()
        key = digest(self._compiler.identity, _LAUNCHER_FLAGS, text)
        if binary := dict(cache.read(key)).get("launcher"):
            cache.mark_used(key, "launcher")
            self._launcher = Launcher(binary, self._threads)
            yield
            return
        with self._compiler.building(text, _LAUNCHER_FLAGS) as result:
            yield
            binary = result()
        cache.write(key, "launcher", binary)
        self._launcher = Launcher(binary, self._threads)

    def load(self, binary: bytes, plan: LaunchPlan) -> CpuProgram:
        with self.preparing():
            loaded = library.load(binary)
        assert self._launcher
        return CpuProgram(self._launcher, loaded, plan)


class CpuProgram:
    def __init__(self, launcher: Launcher, loaded: ctypes.CDLL, plan: LaunchPlan) -> None:
        library.unload_with(self, loaded)
        self._launcher = launcher
        self._pointers = [p.part == "pointer" for p in plan.parameters]
        codes = ["P" if p.part == "pointer" else p.type.dtype.char for p in plan.parameters]
        self._slots = struct.Struct("".join(f"{code}0q" for code in codes))  # 0q pads to 8 bytes
        self._entry = ctypes.cast(loaded[plan.entry], ctypes.c_void_p).value or 0
        cost = 0 if plan.cost is None else max(plan.cost, 1) * math.prod(plan.group_size or ())
        self._cost = min(cost, 1 << 62)

    def run(self, values: Sequence[Any], extent: tuple[int, ...]) -> None:
        pairs = zip(values, self._pointers, strict=True)
        slots = self._slots.pack(*(v.ctypes.data if pointer else v for v, pointer in pairs))
        axes = struct.pack(f"{len(extent)}q", *extent)
        if self._launcher.run(self._entry, slots, axes, math.prod(extent), self._cost):
            raise MemoryError

    def shortcut(self, launch: Launch, previous: Shortcut | None) -> Shortcut | None:
        route = routes.record(launch, self._entry, self._cost)
        if route is None:
            return previous
        older = getattr(previous, "__self__", ())[: MAX_ROUTES - 1]
        shortcut: Shortcut = self._launcher.shortcut(((*route, self), *older))
        return shortcut


def _launcher_source() -> str:
    """As one file, like a kernel's."""
    text = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in _LAUNCHER_FILES)
    return re.sub(r'#include ".*"\n', "", text)
