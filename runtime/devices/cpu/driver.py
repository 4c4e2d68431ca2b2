"""Running compiled kernels on the host's cores, through the launcher."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import re
import struct
import sys
import threading
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from polykern.runtime import installation, settings, stdout_order
from polykern.runtime.compile import cache
from polykern.runtime.compile.fingerprints import digest, own_digest
from polykern.runtime.devices.contract import Address, Bytes, Properties
from polykern.runtime.devices.cpu import loading
from polykern.runtime.devices.cpu.compiler import CCompiler
from polykern.runtime.devices.immediate import ImmediateDriver
from polykern.runtime.devices.traits import Traits
from polykern.runtime.launch.geometry import MAX_ITEMS
from polykern.runtime.locks import COMPILING
from polykern.targets.cpu.flags import flags
from polykern.targets.emitted import MAX_TOTALS, LaunchPlan, merging_name
from polykern.transpiler import limits
from polykern.transpiler.ir.types import Scalar

_LAUNCHER_FILES = (
    "posix.h stable_abi.h job.h totals.h affinity.h pool.h interrupts.h graphs.h launcher.c"
)
_LAUNCHER_FLAGS = ("-O1",)  # -O2 takes half as long again to build, and launches no faster
_FACTS = "slots rank abandonable grain cost atomics shows_order totals"
_UNKNOWN = -1
# A first guess at a step's nanoseconds: for each of its operations, or if those are not known.
_OPERATION_PACE, _UNKNOWN_PACE = 0.1, 1000.0


class Launcher:
    """launcher.c, loaded. It is never unloaded, as its threads never end."""

    def __init__(self, binary: bytes, threads: int, pins: bool) -> None:
        loaded = loading.load(binary)
        arguments = [ctypes.c_void_p] * 3 + [ctypes.c_longlong, ctypes.c_void_p, ctypes.c_int]
        self.run = ctypes.PYFUNCTYPE(ctypes.c_int, *arguments)(("polykern_launch", loaded))
        self.unattended = ctypes.cast(loaded.polykern_launch_unattended, ctypes.c_void_p)
        self._guard = ctypes.cast(loaded.polykern_guard, ctypes.c_void_p).value
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
        self.follower = prototype(("polykern_follower", loaded))
        self.replayer = prototype(("polykern_replayer", loaded))
        self.key = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 4)(("polykern_key", loaded))
        reset = loaded.polykern_reset
        reset.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_void_p]
        reset(threads, pins, threading.main_thread().ident)
        os.register_at_fork(after_in_child=lambda: reset(threads, pins, threading.get_ident()))

    def guard(self, kernel: ctypes.CDLL) -> bool:
        """Connects a kernel's guards.h. False if it has none, and so must not be abandoned."""
        try:
            ctypes.c_void_p.in_dll(kernel, "__polykern_guard").value = self._guard
        except ValueError:
            return False
        return True


class CpuDriver(ImmediateDriver):
    """Kernels run in place on NumPy's arrays, so nothing is ever copied."""

    target = "cpu"
    _traits = Traits(
        host_memory=True, has_launcher=True, serial=True, pooled=False, survives_fork=True
    )
    properties = Properties(
        description="the host's cores",
        max_group_size=limits.GROUP_ITEMS,
        max_group_shape=(limits.GROUP_ITEMS,) * 3,
        max_groups=(MAX_ITEMS,) * 3,
        subgroup_size=32,
        shared_bytes=limits.SHARED_BYTES,
        argument_bytes=sys.maxsize,
        dtypes=frozenset(scalar.value for scalar in Scalar),
    )

    def __init__(self) -> None:
        self._launcher: Launcher | None = None

    @functools.cached_property
    def compiler(self) -> CCompiler:
        return CCompiler.find()

    @property
    def launcher(self) -> Launcher:
        with COMPILING, self.preparing():
            pass
        assert self._launcher
        return self._launcher

    def describe(self) -> str:
        """Raises `DeviceError` if kernels cannot run."""
        import shlex

        self.compiler.check(flags(fast_math=False))
        threads, command = settings.num_threads(), shlex.join(self.compiler.command)
        return f"{threads} thread{'s' * (threads > 1)}, compiled by {command}"

    def allocate(self, size: int) -> Bytes:
        return np.zeros(size, np.uint8)  # as cheap as `empty`, when large

    def bytes_of(self, buffer: Bytes) -> Bytes:
        return buffer

    @contextlib.contextmanager
    def preparing(self) -> Iterator[None]:
        """The launcher is built on another core while the first kernel is translated."""
        if self._launcher:
            yield
            return
        threads, pins = settings.num_threads(), settings.pins_threads()
        key = digest(self.compiler.identity, own_digest(), "launcher")
        if binary := dict(cache.read(key)).get("launcher"):
            cache.mark_used(key, "launcher")
            self._launcher = Launcher(binary, threads, pins)
            yield
            return
        with self.compiler.building(_launcher_source(), _LAUNCHER_FLAGS) as result:
            yield
            binary = result()
        cache.write(key, "launcher", binary)
        self._launcher = Launcher(binary, threads, pins)

    def load(self, binary: bytes, plan: LaunchPlan) -> CpuProgram:
        with self.preparing():
            loaded = loading.load(binary)
        assert self._launcher
        return CpuProgram(self._launcher, loaded, plan)


class CpuProgram:
    max_group_size = limits.GROUP_ITEMS

    def __init__(self, launcher: Launcher, loaded: ctypes.CDLL, plan: LaunchPlan) -> None:
        loading.unload_with(self, loaded)
        self.launcher = launcher
        self._plan = plan
        self.description = described = Description(plan)
        described.abandonable = launcher.guard(loaded)
        described.entry = ctypes.cast(loaded[plan.entry], ctypes.c_void_p)
        if any(merges for _, merges in plan.totals):
            described.merge = ctypes.cast(loaded[merging_name(plan.entry)], ctypes.c_void_p)

    @property
    def address(self) -> int:
        return ctypes.addressof(self.description)

    def launch(
        self,
        arguments: Sequence[Address | np.generic],
        groups: tuple[int, ...],
        group_size: tuple[int, ...],
        stream: None,
    ) -> None:
        """A group of a plain kernel is one work-item."""
        with stdout_order.in_order() if self._plan.prints else contextlib.nullcontext():
            self.launcher.run(self.address, *self.packed(arguments, groups))

    def packed(
        self, arguments: Sequence[Address | np.generic], groups: tuple[int, ...]
    ) -> tuple[bytes, bytes, int, bytes, bool]:
        """What `polykern_launch` takes after the program."""
        slots, extent = b"".join(map(_slot, arguments)), groups[: self._plan.rank][::-1]
        axes = struct.pack(f"{len(extent)}q", *extent)
        pairs = zip(self._plan.parameters, arguments, strict=True)
        ends = [end for each, value in pairs for end in _span(value, each.written)]
        spans = struct.pack(f"{len(ends)}P", *ends)
        is_private = all(_is_private(arguments[slot]) for slot, _ in self._plan.totals)
        return slots, axes, math.prod(extent), spans, is_private


class Description(ctypes.Structure):
    """The `Program` of job.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("entry", "merge")),
        *((name, ctypes.c_longlong) for name in _FACTS.split()),
        ("pace", ctypes.c_double),
        ("total", ctypes.c_longlong * 2 * MAX_TOTALS),
    )

    def __init__(self, plan: LaunchPlan) -> None:
        items = math.prod(plan.group_size or ())
        self.cost, self.atomics = (
            _UNKNOWN if each is None else min(each * items, 1 << 62)
            for each in (plan.cost, plan.atomics)
        )
        self.pace = _UNKNOWN_PACE * items if plan.cost is None else _OPERATION_PACE * self.cost
        self.slots, self.rank, self.totals = len(plan.parameters), plan.rank, len(plan.totals)
        self.grain, self.shows_order = plan.grain, bool(self.atomics or plan.prints)
        self.total = plan.totals


def _span(argument: Address | np.generic, is_written: bool) -> tuple[int, int]:
    if is_written and isinstance(argument, Address) and argument.buffer.size:
        return byte_bounds(argument.buffer)
    return 0, 0


def _is_private(argument: Address | np.generic) -> bool:
    """Whether NumPy allocated its memory, which another process then cannot have."""
    assert isinstance(argument, Address)
    owner = argument.buffer
    while type(owner.base) is np.ndarray:
        owner = owner.base
    return owner.base is None


def _slot(argument: Address | np.generic) -> bytes:
    if isinstance(argument, Address):
        return struct.pack("P", argument.buffer.ctypes.data + argument.offset)
    return argument.tobytes().ljust(8, b"\0")


def _launcher_source() -> str:
    """As one file, like a kernel's."""
    text = "".join(installation.read_text(__name__, name) for name in _LAUNCHER_FILES.split())
    return re.sub(r'#include ".*"\n', "", text)
