"""`kernel.compile`: a vendor's binary of a kernel, and what the vendor tells of it."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from polykern import targets
from polykern.runtime import devices
from polykern.runtime.compile.rejection import blaming_vendor_code
from polykern.runtime.devices import backends
from polykern.runtime.devices.contract import Compiler, features
from polykern.runtime.locks import COMPILING
from polykern.runtime.tools import inspection
from polykern.targets.emitted import Adaptations, Emitted, Remark
from polykern.transpiler.errors import DeviceError, Error
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.profile import Profile

_INTEL = ("sycl", "opencl")  # the targets whose `arch` is an Intel GPU


@dataclass(frozen=True, kw_only=True, eq=False)
class Compiled:
    """What `kernel.compile` gives. What the vendor does not tell is `None`."""

    target: str
    arch: str | None = None
    binary: bytes = field(repr=False)
    ptx: str | None = field(default=None, repr=False)
    registers: int | None = None  # of 32 bits for each work-item; Intel's for a thread
    shared_bytes: int  # for each group
    spill_bytes: int | None = None  # of registers that a work-item puts aside in memory
    local_bytes: int | None = None  # all of a work-item's own memory: its spills and private arrays
    simd_width: int | None = None  # the work-items in a hardware thread, where a compiler chooses
    occupancy: float | None = None  # the subgroups that fit on a core, as a part of its most
    remarks: tuple[Remark, ...] | None = None  # on `cpu`, the lines that are not in whole vectors
    _disassemble: Callable[[], str | None] = field(default=lambda: None, repr=False)

    @functools.cached_property
    def assembly(self) -> str | None:
        """The machine's instructions, as text."""
        return self._disassemble()

    def __str__(self) -> str:
        """What `polykern compile` shows, after the kernel's name."""
        figures = [*self._figures(), ("binary", f"{len(self.binary)} bytes")]
        if self.remarks is not None:
            figures.append(("vectors", "not in these lines:" if self.remarks else "throughout"))
        lines = [" ".join(filter(None, (self.target, self.arch)))]
        lines += (f"  {label:<10} {value}" for label, value in figures)
        for place, remarks in itertools.groupby(self.remarks or (), lambda r: r.place):
            lines += ["", place, *(f"  {r.what}: {r.reason}" for r in remarks)]
        return "\n".join(lines)

    def _figures(self) -> Iterator[tuple[str, str]]:
        if self.simd_width:
            yield "SIMD width", str(self.simd_width)
        for label, value, form in (
            ("registers", self.registers, "{}"),
            ("shared", self.shared_bytes, "{} bytes"),
            ("spills", self.spill_bytes, "{} bytes"),
            ("local", self.local_bytes, "{} bytes"),
            ("occupancy", self.occupancy, "{:.0%}"),
        ):
            yield label, "not reported" if value is None else form.format(value)


def of_kernel(translate: Callable[[Profile], ir.Kernel], target: str, arch: str | None) -> Compiled:
    """`translate` is given the profile of the device that is compiled for."""
    if not isinstance(arch, str | None):
        raise Error(f"`arch` must be a name such as 'sm_90' or 'gfx942', not {arch!r}")
    adaptations = Adaptations()
    if target in _INTEL and arch is not None:
        with COMPILING:
            kernel = translate(targets.profile(target, _vendor("intel").has_float64(arch)))
            adaptations = _vendor("intel").adaptations(kernel, arch)
    elif target == "opencl":  # its compiler is a device's own, and takes only what that device has
        driver = devices.device(target)._context.driver
        kernel = translate(targets.profile(target, "float64" in driver.properties.dtypes))
        adaptations = Adaptations(features=features(driver))
    else:
        kernel = translate(targets.profile(target))
    return compile(inspection.emit(kernel, target, adaptations), target, arch)


def compile(emitted: Emitted, target: str, arch: str | None) -> Compiled:
    with blaming_vendor_code([emitted]):
        return _compile(emitted, target, arch)


def _compile(emitted: Emitted, target: str, arch: str | None) -> Compiled:
    if target == "python":
        raise Error("the `python` form is only for reading: there is nothing to compile")
    with COMPILING:
        if target in ("cuda", "hip"):
            items = math.prod(emitted.plan.group_size) if emitted.plan.group_size else None
            return cast(Compiled, _vendor(target).report(emitted, arch, items))
        if target in _INTEL and arch is not None:
            return cast(Compiled, _vendor("intel").report(emitted, target, arch))
        if arch is not None:
            raise Error(
                "`arch` is for cuda and hip, and for sycl and opencl on Intel's GPUs: "
                f"{target} is compiled for this machine"
            )
        if target == "cpu":
            return _for_cpu(emitted)
        (binary,) = _compiler(target).compile([emitted])
    return Compiled(target=target, binary=binary, shared_bytes=emitted.plan.shared_bytes)


def _vendor(name: str) -> Any:
    return importlib.import_module(f"polykern.runtime.devices.{name}.report")


def _for_cpu(emitted: Emitted) -> Compiled:
    from polykern.runtime.devices.cpu.compiler import CCompiler
    from polykern.targets.cpu.flags import flags

    compiler = CCompiler.find()
    to_assembly = [*flags(emitted.plan.fast_math), "-S"]
    return Compiled(
        target="cpu",
        binary=compiler.compile([emitted])[0],
        shared_bytes=emitted.plan.shared_bytes,
        remarks=emitted.remarks,
        _disassemble=lambda: compiler.build(emitted.text, to_assembly).decode(errors="replace"),
    )


def _compiler(target: str) -> Compiler:
    if target == "sycl":
        from polykern.runtime.devices.sycl.compiler import SyclCompiler
        from polykern.runtime.devices.sycl.icpx import Icpx

        return SyclCompiler(Icpx.find())
    # The others come with their devices.
    if backends.exists(target):
        driver = devices.device(target)._context.driver
        if driver.target == target:
            return driver.compiler
    raise DeviceError(f"there is no compiler for {target}: no device of that name runs it")
