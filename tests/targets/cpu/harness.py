"""Builds and calls the cpu target's C directly, to choose its compiler, options and ranges."""

import ctypes
import inspect
import itertools
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from polykern.targets.cpu import writer as cpu
from polykern.targets.cpu.flags import flags
from polykern.targets.cpu.profile import PROFILE
from polykern.targets.emitted import Emitted
from polykern.transpiler import structs
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.pipeline import room_to_recurse, transpile
from polykern.transpiler.specialisation import (
    ArrayArgument,
    ScalarArgument,
    Specialisation,
    layout_of,
)
from tests.support.random_kernels.programs import Memory, Program
from tests.support.toolchains import TOOLCHAINS

# Random kernels hold tests that are always true.
WARNINGS = ["-Wall", "-Wextra", "-Wno-tautological-compare"]
# gcc's optimiser cannot tell that a broadcast has a source, or that a tree's step is positive.
FALSE_ALARMS = {
    "-Wno-maybe-uninitialized": "group_broadcast",
    "-Wno-array-bounds": "while step|group_reduce",
}
COMMANDS = {
    "cc": ["cc"],
    "gcc": [TOOLCHAINS["gcc"]],
    "clang": [TOOLCHAINS["clang"]],
    "ziglang": [sys.executable, "-m", "ziglang", "cc", "-nostdlib", "-g0", "-fno-sanitize=all"],
}
RANDOM = np.random.default_rng(0)


def floats(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(-9, 10, shape).astype(np.float32)


def _argument(value):
    if isinstance(value, np.ndarray):
        return ArrayArgument(structs.of_dtype(value.dtype), value.ndim, layout_of(value))
    return ScalarArgument(Scalar.of(np.asarray(value).dtype), not isinstance(value, np.generic))


def emit(function, *arguments, optimise=True, **options) -> Emitted:
    specialisation = Specialisation(tuple(map(_argument, arguments)), **options)
    with room_to_recurse():
        return cpu.emit(transpile(function, specialisation, PROFILE).kernel, optimise)


def build(emitted: Emitted, compiler: str = "cc", warnings=WARNINGS):
    """The entry point. A warning is an error."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "kernel.c"), Path(folder, "kernel.so")
        source.write_text(emitted.text, encoding="utf-8")
        options = [*flags(emitted.plan.fast_math), *warnings, "-fPIC", "-shared"]
        command = [*COMMANDS[compiler], *options, source, "-o", library]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), f"{done.stderr}\n{emitted.text}"
        entry = ctypes.CDLL(str(library))[emitted.plan.entry]
    entry.argtypes = [ctypes.c_char_p] * 2 + [ctypes.c_longlong] * 3
    return entry


def _slot(parameter, value) -> bytes:
    match parameter.part:
        case "pointer":
            return np.uint64(value.ctypes.data).tobytes()
        case "shape":
            value = value.shape[parameter.axis]
        case "stride":
            value = value.strides[parameter.axis] // value.itemsize
    return parameter.type.dtype.type(value).tobytes().ljust(8, b"\0")


def call(entry, plan, function, arguments, extent) -> None:
    """Runs the range whole, as one thread does, and then from the same memory in uneven pieces,
    the last first, with atomics, as a pool might. The two must agree."""
    values = inspect.signature(function).bind(*arguments).arguments
    slots = b"".join(_slot(p, p.reference.resolve(function, values)) for p in plan.parameters)
    count = math.prod(extent)
    written = [p.reference.resolve(function, values) for p in plan.parameters if p.written]
    before, outcomes = [array.copy() for array in written], []
    for owned, cuts in ((-1, [0, count]), (0, sorted({0, count // 7, count // 2, count}))):
        for array, original in zip(written, before, strict=True):
            array[...] = original
        for begin, end in reversed(list(itertools.pairwise(cuts))):
            assert entry(slots, np.array(extent, np.int64).tobytes(), begin, end, owned) == 0
        outcomes.append([array.copy() for array in written])
    np.testing.assert_equal(*outcomes)


def run(function, *arguments, extent, compiler="cc", **options) -> str:
    """Runs a function as a kernel over `extent` work-items or groups, and gives its C."""
    emitted = emit(function, *arguments, rank=len(extent), **options)
    call(build(emitted, compiler), emitted.plan, function, arguments, extent)
    return emitted.text


def run_in_vectors(function, *arguments, extent, **options) -> str:
    """As `run`, for a kernel in which nothing may gather or run lane by lane."""
    emitted = emit(function, *arguments, rank=len(extent), **options)
    assert "LANES" in emitted.text and not emitted.remarks, emitted.remarks
    call(build(emitted), emitted.plan, function, arguments, extent)
    return emitted.text


def run_program(program: Program, kernel: ir.Kernel, optimise: bool = True) -> tuple[Memory, str]:
    """Runs the IR of a random kernel on its data. Gives what it leaves there, and its C."""
    with room_to_recurse():
        emitted = cpu.emit(kernel, optimise)
    (arguments, memory), launch = program.data(), program.keywords()
    extent = launch.get("groups") or launch["ndrange"]
    excused = [flag for flag, cause in FALSE_ALARMS.items() if re.search(cause, program.text)]
    entry = build(emitted, warnings=[*WARNINGS, *excused])
    call(entry, emitted.plan, program.kernel().__wrapped__, arguments, extent)
    return memory, emitted.text
