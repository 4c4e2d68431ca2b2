"""Finding the devices of every OpenCL platform."""

from __future__ import annotations

import functools
import importlib
from dataclasses import replace
from typing import Any

from polykern.runtime.devices.contract import CONTRACT_VERSION
from polykern.runtime.devices.opencl import installed, intel_cpu
from polykern.runtime.devices.opencl.binding import reporting, version
from polykern.runtime.devices.opencl.compiler import CPU_ADVICE, OpenclCompiler
from polykern.runtime.devices.opencl.driver import OpenclDriver
from polykern.runtime.devices.opencl.features import LANGUAGE, features
from polykern.transpiler.errors import DeviceError


class OpenclBackend:
    contract_version = CONTRACT_VERSION

    def __init__(self, binding: Any = None) -> None:
        self._binding = binding

    def count(self) -> int:
        return len(self._devices)

    def open(self, index: int) -> OpenclDriver:
        device = self._devices[index]
        with reporting(self._cl):
            compiler, offered = OpenclCompiler(self._cl, device), features(device)
            compiler.check_processor()
            if compiler.is_intel_cpu:
                subgroups = offered.subgroups and not intel_cpu.fixes_width()
                offered = replace(offered, subgroups=subgroups, diverging_subgroups=False)
            return OpenclDriver(compiler, self._cl, offered)

    @functools.cached_property
    def _cl(self) -> Any:
        try:
            return self._binding or importlib.import_module("pyopencl")
        except ImportError as error:
            raise DeviceError(
                f"opencl needs pyopencl: run `pip install 'polykern[opencl]'` ({error})"
            ) from None

    @functools.cached_property
    def _devices(self) -> list[Any]:
        """GPUs first, and then by platform, newest first, since loaders have no fixed order."""
        cl = self._cl
        problems = installed.preload()
        platforms, found = [], []
        try:
            platforms = cl.get_platforms()
        except cl.Error as error:
            problems.append(str(error))
        for platform in platforms:
            try:
                for device in platform.get_devices():
                    if problem := _problem(device):
                        problems.append(f"{device.name.strip()} {problem}")
                    else:
                        is_gpu = device.type & cl.device_type.GPU
                        age = [-number for number in version(device.driver_version)]
                        found.append((not is_gpu, platform.name, age, device))
            except cl.Error as error:
                problems.append(str(error))
        if not found:
            advice = (
                "there is no OpenCL device: install your GPU's OpenCL driver, "
                f"or, to use the CPU, {CPU_ADVICE}"
            )
            raise DeviceError("\n".join([advice, *problems]))
        return [device for *_, device in sorted(found, key=lambda entry: entry[:-1])]


def _problem(device: Any) -> str | None:
    if not device.available:
        return "is not available"
    if not device.compiler_available:
        return "has no compiler"
    if version(device.version) < LANGUAGE or version(device.opencl_c_version) < LANGUAGE:
        return f"has {device.opencl_c_version.strip()}, and polykern needs 1.2: update its driver"
    return None


BACKEND = OpenclBackend()
