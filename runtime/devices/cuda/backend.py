"""NVIDIA's GPUs."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from polykern.runtime.devices.contract import CONTRACT_VERSION
from polykern.runtime.devices.cuda.compiler import ADVICE, USE_CUDA_12, Nvrtc
from polykern.runtime.devices.cuda.occupancy import occupancy
from polykern.runtime.devices.cupy_driver import NO_DEVICE, CupyDriver, describe, import_cupy
from polykern.runtime.threads import in_background
from polykern.transpiler.errors import DeviceError

_NO_GPU = "NVIDIA's driver finds no GPU: check `nvidia-smi` and CUDA_VISIBLE_DEVICES"


class CudaDriver(CupyDriver):
    target = "cuda"
    _dlpack_type = 2  # kDLCUDA
    _shared_property = "sharedMemPerBlockOptin"

    @staticmethod
    def architecture(described: Mapping[str, Any]) -> str:
        """From Hopper on, instructions such as `wgmma` need the target for that GPU alone. Every
        NVRTC from 12.0 has it for each such GPU that it knows."""
        major, minor = described["major"], described["minor"]
        return f"sm_{major}{minor}{'a' if major >= 9 else ''}"

    def _occupancy(self, group_items: int, registers: int) -> float | None:
        return occupancy(self._architecture, group_items, registers, shared_bytes=0)

    def _make_current(self) -> int | None:
        """By context, not by `setDevice`: a thread that has used no GPU counts as being on GPU 0,
        and going back to that would start it, which takes memory there or is refused."""
        previous: int = self._cuda.driver.ctxGetCurrent()
        if previous == self._primary_context:
            return None
        # CuPy binds a thread to its own device only once, so that binding must stay.
        is_own = not previous and self._runtime.getDevice() == self._index
        self._cuda.driver.ctxSetCurrent(self._primary_context)
        return None if is_own else previous

    def _restore(self, previous: int) -> None:
        self._cuda.driver.ctxSetCurrent(previous)

    @functools.cached_property
    def _primary_context(self) -> int:
        """The one that all libraries share. CuPy gets it only by `setDevice`, which a thread
        remembers, so that is done on a thread of its own."""

        def start() -> int:
            self._runtime.setDevice(self._index)
            return int(self._cuda.driver.ctxGetCurrent())

        return in_background(start).result()

    def _allow_dynamic_shared(self, function: Any, size: int) -> None:
        driver = self._cuda.driver
        attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.funcSetAttribute(function.ptr, attribute, size)


class CudaBackend:
    contract_version = CONTRACT_VERSION

    def binding(self) -> Any:
        return import_cupy(hip=False, advice=ADVICE)

    def count(self) -> int:
        runtime = self.binding().cuda.runtime
        try:
            if not runtime.driverGetVersion():
                raise DeviceError("there is no NVIDIA driver: install the one for your GPU")
            _check_driver(runtime, "CuPy", runtime.runtimeGetVersion() // 1000)
            count: int = runtime.getDeviceCount()
        except RuntimeError as error:
            if getattr(error, "status", None) == NO_DEVICE:
                raise DeviceError(_NO_GPU) from None
            raise DeviceError(
                f"NVIDIA's driver does not start ({error}): check `nvidia-smi`"
            ) from error
        if not count:
            raise DeviceError(_NO_GPU)
        return count

    def architecture(self, index: int) -> str:
        return CudaDriver.architecture(describe(self.binding(), index))

    def open(self, index: int) -> CudaDriver:
        cupy = self.binding()
        compiler = Nvrtc(self.architecture(index))
        _check_driver(cupy.cuda.runtime, "NVRTC", compiler.version[0])
        return CudaDriver(compiler, cupy, index)


def _check_driver(runtime: Any, package: str, major: int) -> None:
    """Within a major version, any driver runs any toolkit's cubins."""
    version = runtime.driverGetVersion()
    if version // 1000 < major:
        raise DeviceError(
            f"NVIDIA's driver is for CUDA {version // 1000}.{version % 1000 // 10}, which is too "
            f"old for the installed {package} (CUDA {major}): update the driver"
            + (f", or {USE_CUDA_12}" if version // 1000 == 12 else "")
        )


BACKEND = CudaBackend()
