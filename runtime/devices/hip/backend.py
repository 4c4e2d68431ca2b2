"""AMD's GPUs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polykern.runtime.devices.contract import CONTRACT_VERSION
from polykern.runtime.devices.cupy_driver import NO_DEVICE, CupyDriver, describe, import_cupy
from polykern.runtime.devices.hip.compiler import Hiprtc
from polykern.runtime.devices.hip.occupancy import occupancy
from polykern.transpiler.errors import DeviceError

_ADVICE = "install ROCm 7 and run `pip install 'polykern[hip]'`"
_CHECK = "check `rocminfo`, that the amdgpu driver is installed, and that you may open /dev/kfd"
_NO_GPU = f"ROCm finds no GPU: {_CHECK}"


class HipDriver(CupyDriver):
    target = "hip"
    _dlpack_type = 10  # kDLROCM
    _shared_property = "sharedMemPerBlock"
    _max_items = (1 << 32) - 1  # a dispatch counts work-items, not groups, in 32 bits

    @staticmethod
    def architecture(described: Mapping[str, Any]) -> str:
        name: bytes = described["gcnArchName"]  # with its features: gfx90a:sramecc+:xnack-
        return name.decode()

    def _occupancy(self, group_items: int, registers: int) -> float | None:
        """HIP tells only of vector registers."""
        return occupancy(self._architecture, group_items, registers, scalars=0, shared_bytes=0)

    def _make_current(self) -> int | None:
        previous: int = self._runtime.getDevice()
        if previous == self._index:
            return None
        self._runtime.setDevice(self._index)
        return previous

    def _restore(self, previous: int) -> None:
        self._runtime.setDevice(previous)


class HipBackend:
    contract_version = CONTRACT_VERSION

    def binding(self) -> Any:
        return import_cupy(hip=True, advice=_ADVICE)

    def count(self) -> int:
        runtime = self.binding().cuda.runtime
        try:
            count: int = runtime.getDeviceCount()
        except RuntimeError as error:
            if getattr(error, "status", None) == NO_DEVICE:
                raise DeviceError(_NO_GPU) from None
            raise DeviceError(f"ROCm does not start ({error}): {_CHECK}") from error
        if not count:
            raise DeviceError(_NO_GPU)
        return count

    def architecture(self, index: int) -> str:
        return HipDriver.architecture(describe(self.binding(), index))

    def open(self, index: int) -> HipDriver:
        return HipDriver(Hiprtc(self.architecture(index)), self.binding(), index)


BACKEND = HipBackend()
