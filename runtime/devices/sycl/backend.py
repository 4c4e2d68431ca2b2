"""Finding SYCL's devices."""

from __future__ import annotations

import contextlib
import ctypes
import functools

from polykern.runtime.devices.contract import CONTRACT_VERSION
from polykern.runtime.devices.opencl import installed
from polykern.runtime.devices.sycl import other_runtime
from polykern.runtime.devices.sycl.binding import Binding, Description
from polykern.runtime.devices.sycl.compiler import SyclCompiler
from polykern.runtime.devices.sycl.driver import SyclDriver
from polykern.runtime.devices.sycl.icpx import Icpx
from polykern.transpiler.errors import DeviceError

_OPENCL_ADAPTER = "libur_adapter_opencl.so.0"


class SyclBackend:
    contract_version = CONTRACT_VERSION

    def count(self) -> int:
        return len(self._devices)

    def open(self, index: int) -> SyclDriver:
        device = self._devices[index]
        compiler = SyclCompiler(self._icpx, not device.is_gpu, meanwhile=self._queues.prepare)
        return SyclDriver(compiler, self._queues, device)

    @functools.cached_property
    def _icpx(self) -> Icpx:
        return Icpx.find()

    @functools.cached_property
    def _queues(self) -> Binding:
        return Binding.for_queues(self._icpx)

    @functools.cached_property
    def _devices(self) -> list[Description]:
        own = (self._icpx.prefix / "lib/libsycl.so").resolve()
        if not own.exists():  # this icpx is not in its usual place
            return self._find_devices()
        other_runtime.claim(own)
        try:
            return self._find_devices()
        except DeviceError as error:  # an older runtime of the same name may not serve
            clashes = [other_runtime.clash(r, own) for r in other_runtime.loaded() if r != own]
            raise DeviceError("\n".join([*clashes, str(error)])) from None

    def _find_devices(self) -> list[Description]:
        """GPUs first, and Level Zero before OpenCL, as SYCL itself would choose."""
        binding = Binding.for_devices(self._icpx)
        own = self._icpx.prefix / "etc/OpenCL/vendors"  # where conda's ICD loader looks
        problems = installed.preload(own if own.is_dir() else installed.SYSTEM_FOLDER)
        binding.prepare()
        # Ahead of DPC++, which would let it take PoCL's functions for those of OpenCL's loader.
        for runtime in other_runtime.loaded():
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(runtime.with_name(_OPENCL_ADAPTER)), installed.linking_mode())
        found = []
        for index in range(binding.ask("count_devices")):
            device = Description()
            try:
                binding.call("describe_device", index, ctypes.byref(device))
            except DeviceError as error:
                problems.append(str(error))
                continue
            if device.has_usm:
                found.append(device)
            else:
                problems.append(f"{device} has no unified shared memory")
        if not found:
            advice = (
                "DPC++ finds no device: install Intel's compute runtime for your GPU, or its "
                "OpenCL runtime for CPUs, and check ONEAPI_DEVICE_SELECTOR if it is set"
            )
            raise DeviceError("\n".join([advice, *problems]))
        return sorted(found, key=lambda d: (not d.is_gpu, d.is_opencl, d.platform))


BACKEND = SyclBackend()
