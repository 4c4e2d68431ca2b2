"""Building OpenCL C for one device.

This uses the class under `pyopencl.Program`, which itself would keep a second cache, add options
from the environment, and warn of any log, even one that only reports success.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from polykern.runtime.compile import cache
from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.compile.rejection import rejected
from polykern.runtime.devices.opencl import intel_cpu
from polykern.runtime.devices.opencl.binding import reporting
from polykern.runtime.devices.opencl.features import LANGUAGE, newest_language
from polykern.targets.emitted import Emitted, LaunchPlan
from polykern.targets.gpu import workarounds
from polykern.targets.opencl.flags import OPENCL_FAST_MATH, OPENCL_ROUNDING
from polykern.transpiler.errors import DeviceError, UnsupportedError

CPU_ADVICE = "install a recent PoCL, such as conda-forge's pocl-cpu, or Intel's intel-opencl-rt"

_EXTENSION = re.compile(r"^#pragma OPENCL EXTENSION (\w+) : enable$", re.MULTILINE)


class OpenclCompiler:
    def __init__(self, binding: Any, device: Any) -> None:
        self._cl = binding
        self.device = device
        self.context = binding.Context([device])
        self.extensions = frozenset(device.extensions.split())
        self._rounds_correctly = bool(
            device.single_fp_config & binding.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        )
        pocl = re.search(r"(?i)\bpocl (\d+)", device.platform.version)
        # Asked for a binary, PoCL compiles for any group size, and at a launch for that launch's.
        # Leaving the text to its own cache takes half the time.
        self._binary_is_text = bool(pocl)
        self._is_cpu = bool(device.type & binding.device_type.CPU)
        self._is_old_pocl = bool(pocl and int(pocl[1]) < workarounds.POCL_CHOOSES_FROM)
        self._is_new_pocl = bool(pocl) and self._is_cpu and not self._is_old_pocl
        self.is_intel_cpu = self._is_cpu and "Intel" in device.platform.vendor
        unvectorised = self.is_intel_cpu and not intel_cpu.may_vectorise()
        self._attribute = workarounds.INTEL_ATTRIBUTE if unvectorised else ""
        self.identity = digest(
            (device.platform.name, device.platform.version),
            (device.name, device.version, device.driver_version, sorted(self.extensions)),
            (self.options(False), self.options(True, newest=True), self._attribute),
        )

    def options(self, fast_math: bool, newest: bool = False) -> str:
        language = newest_language(self.device) if newest else LANGUAGE
        options = ["-cl-std=CL{}.{}".format(*language), "-w"]
        if fast_math:
            options.append(OPENCL_FAST_MATH)
        elif self._rounds_correctly:
            options.append(OPENCL_ROUNDING)
        return " ".join(options)

    def _options_of(self, plan: LaunchPlan) -> str:
        options = self.options(plan.fast_math, plan.newest_language)
        return f"{options} {workarounds.pocl_options(plan)}" if self._is_old_pocl else options

    def check_processor(self) -> None:
        """A runtime for CPUs may be too old for this one. The cache remembers that it is not."""
        key = digest("compiles", self.identity)
        if self._is_cpu and not any(cache.read(key)):
            self._check(self.options(False))
            cache.write(key, "note", b"")

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]:
        with reporting(self._cl):
            return [self._binary(source) for source in sources]

    def link(self, binary: bytes, plan: LaunchPlan) -> Any:
        """The program that `compile` made, ready to run."""
        code = [binary.decode()] if self._binary_is_text else [[self.device], [binary]]
        program = self._cl._cl._Program(self.context, *code)
        program._build(self._options_of(plan).encode())
        return program

    def _binary(self, source: Emitted) -> bytes:
        for extension in _EXTENSION.findall(source.text):
            if extension not in self.extensions:
                lacking = "float64" if extension == "cl_khr_fp64" else extension
                raise UnsupportedError(
                    f"{source.plan.entry} needs {lacking}, which {self.device.name.strip()} lacks"
                )
        options = self._options_of(source.plan)
        text = self._protected(source.text)
        program, log = self.build(text, options)
        if program is None:
            self._check(options)
            raise rejected("the OpenCL compiler", "source.cl", text, log)
        if self._binary_is_text:
            return text.encode()
        return bytes(program.get_info(self._cl.program_info.BINARIES)[0])

    def _protected(self, text: str) -> str:
        text = workarounds.with_scalar_loops(text) if self.is_intel_cpu else text
        opening = workarounds.INTEL_OPENING if self.is_intel_cpu else ""
        opening += workarounds.pocl_opening(text) if self._is_new_pocl else ""
        return workarounds.OPENCL_HEAD.sub(lambda head: self._attribute + head[0] + opening, text)

    def _check(self, options: str) -> None:
        program, reason = self.build("__kernel void nothing(void) {}\n", options)
        if program is None:
            advice = f"for a CPU, {CPU_ADVICE}" if self._is_cpu else "reinstall its driver"
            raise DeviceError(
                f"the OpenCL compiler of {self.device.name.strip()} (version "
                f"{self.device.driver_version}) does not work here: {advice}\n{reason.strip()}"
            )

    def build(self, text: str, options: str) -> tuple[Any, str]:
        """The program, or None and the log."""
        cl = self._cl
        program = cl._cl._Program(self.context, text)
        try:
            program._build(options.encode())
        except cl.Error as error:
            if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
                raise
            return (
                None,
                f"{options}\n{program.get_build_info(self.device, cl.program_build_info.LOG)}",
            )
        return program, ""
