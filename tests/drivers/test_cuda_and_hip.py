"""What the CuPy drivers ask of CuPy, and how they explain a machine that cannot run them.

The emulated devices check that kernels run.
"""

import ctypes
import gc
import re
import sys
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from polykern import DeviceError, UnsupportedError
from polykern.runtime.contract import Address
from polykern.runtime.vendors import cuda, cupy_driver, hip
from polykern.runtime.vendors.cuda_compiler import Nvrtc
from polykern.targets.emitted import LaunchPlan
from polykern.transpiler.types import Scalar
from tests.drivers.compiled_kernels import hoard

PLAN = LaunchPlan("entry", (), 1, None, Scalar.INT32, 0, (), False)
STREAM = SimpleNamespace(ptr=77)
DESCRIBED = {
    "name": b"A GPU",
    "major": 9,
    "minor": 0,
    "gcnArchName": b"gfx942:sramecc+:xnack-",
    "warpSize": 32,
    "multiProcessorCount": 108,
    "maxThreadsPerBlock": 1024,
    "maxThreadsDim": (1024, 1024, 64),
    "maxGridSize": (2**31 - 1, 65535, 65535),
    "sharedMemPerBlock": 49_152,
    "sharedMemPerBlockOptin": 232_448,
}


class Failure(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


@pytest.fixture
def cupy(monkeypatch):
    """A CuPy for CUDA 13 with two GPUs, the first being current."""
    cupy = mock.Mock(__version__="14.2.0")
    runtime = cupy.cuda.runtime
    runtime.configure_mock(is_hip=False, CUDARuntimeError=Failure)
    runtime.driverGetVersion.return_value = 13000
    runtime.runtimeGetVersion.return_value = 13020
    runtime.getDeviceCount.return_value = 2
    runtime.getDeviceProperties.return_value = DESCRIBED
    runtime.getDevice.return_value = 0
    cupy.cuda.driver.funcGetAttribute.return_value = 64  # threads, and registers
    runtime.setDevice.side_effect = lambda n: runtime.getDevice.configure_mock(return_value=n)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy


@pytest.fixture
def driver(cupy):
    return cuda.CudaDriver(mock.Mock(), cupy, 1)


def test_each_vendors_limits(cupy, driver):
    nvidia, amd = driver.properties, hip.HipDriver(mock.Mock(), cupy, 1).properties
    assert nvidia.description == "A GPU (sm_90a)"
    assert amd.description == "A GPU (gfx942:sramecc+:xnack-)"
    assert (nvidia.shared_bytes, nvidia.dlpack_device) == (232_448, (2, 1))
    assert (amd.shared_bytes, amd.dlpack_device) == (49_152, (10, 1))
    assert amd.max_items == 2**32 - 1 < nvidia.max_items


def test_a_launch_passes_values_at_their_own_width(cupy, driver):
    program = driver.load(b"cubin", PLAN)
    pointer = Address(driver.adopt(2**47, 64, None), 16)
    program.launch([pointer, np.int8(-3), np.float32(0.5)], (5, 6, 7), (8, 4, 2), STREAM)
    function = cupy.cuda.Module().get_function.return_value
    function.assert_called_once_with((5, 6, 7), (8, 4, 2), [2**47 + 16, -3, 0.5], 0, STREAM)
    assert list(map(type, function.call_args.args[2])) == [np.uint64, np.int8, np.float32]
    cupy.cuda.driver.funcSetAttribute.assert_not_called()


def test_dynamic_shared_memory_is_opted_into_on_cuda_alone(cupy, driver):
    plan = replace(PLAN, shared_bytes=60_000, dynamic_shared_bytes=60_000)
    function, api = cupy.cuda.Module().get_function.return_value, cupy.cuda.driver
    for each in (driver, hip.HipDriver(mock.Mock(), cupy)):
        each.load(b"binary", plan).launch([], (1, 1, 1), (1, 1, 1), STREAM)
    assert [call.args[3] for call in function.call_args_list] == [60_000, 60_000]
    api.funcSetAttribute.assert_called_once_with(
        function.ptr, api.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60_000
    )


def test_the_threads_device_is_restored_even_after_a_failure(cupy, driver):
    runtime = cupy.cuda.runtime
    cupy.cuda.Memory.side_effect = lambda size: f"{size} bytes on {runtime.getDevice()}"
    assert driver.allocate(8) == "8 bytes on 1"
    assert runtime.getDevice() == 0
    runtime.streamSynchronize.side_effect = Failure(999)
    with pytest.raises(DeviceError, match=r"^cuda:1 failed: status 999$"):
        driver.synchronize(STREAM)
    assert runtime.getDevice() == 0


def test_only_a_want_of_memory_is_a_memory_error(cupy, driver):
    cupy.cuda.Memory.side_effect = [Failure(2), OverflowError(), Failure(700)]
    cupy.cuda.PinnedMemory.side_effect = Failure(1)
    for size in (10**12, 10**30):
        with pytest.raises(MemoryError):
            driver.allocate(size)
    with pytest.raises(MemoryError, match="pinned host memory"):
        driver.allocate_pinned(10**12)
    with pytest.raises(DeviceError, match="went out of bounds or failed an assert"):
        driver.allocate(8)


def test_polling_an_event_reports_a_fault(cupy, driver):
    cupy.cuda.runtime.eventQuery.side_effect = [600, 0, 710]
    cupy.cuda.runtime.check_status.side_effect = [None, Failure(710)]
    event = driver.record(STREAM)
    assert [driver.has_happened(event), driver.has_happened(event)] == [False, True]
    with pytest.raises(DeviceError, match="cannot use the device again"):
        driver.has_happened(event)


def test_elapsed_time_is_in_seconds(cupy, driver):
    cupy.cuda.runtime.eventElapsedTime.return_value = 250.0
    assert driver.elapsed(driver.record(STREAM), driver.record(STREAM)) == 0.25


@pytest.mark.parametrize(("priority", "passed"), [(-2, -2), (0, 0), (-(10**20), -(2**31))])
def test_stream_priorities(cupy, driver, priority, passed):
    driver.create_stream(priority)
    cupy.cuda.Stream.assert_called_once_with(non_blocking=True, priority=passed)


def test_foreign_memory_keeps_its_owner(driver):
    owner = np.zeros(3)
    watched, buffer = weakref.ref(owner), driver.adopt(4096, 24, owner)
    del owner
    assert driver.address_of(buffer) == 4096 and watched() is not None
    del buffer
    assert watched() is None
    assert driver.handle_of(driver.adopt_stream(0)) == 0


@pytest.mark.parametrize(
    ("version", "count", "message"),
    [
        (0, Failure(35), "there is no NVIDIA driver: install"),
        (12080, Failure(35), r"CUDA 12\.8, .* CuPy \(CUDA 13\): update .*polykern\[cuda12\]"),
        (11040, Failure(35), r"CUDA 11\.4, .*: update the driver$"),
        (13000, Failure(100), "finds no GPU"),
        (13000, 0, "finds no GPU"),
        (13000, Failure(803), r"does not start \(status 803\): check `nvidia-smi`"),
    ],
)
def test_why_cuda_cannot_run(cupy, version, count, message):
    cupy.cuda.runtime.driverGetVersion.return_value = version
    cupy.cuda.runtime.getDeviceCount.side_effect = [count]
    with pytest.raises(DeviceError, match=message):
        cuda.BACKEND.count()


@pytest.mark.parametrize(
    ("count", "message"),
    [(Failure(100), "finds no GPU"), (0, "finds no GPU"), (Failure(3), "does not start")],
)
def test_why_hip_cannot_run(cupy, count, message):
    cupy.cuda.runtime.is_hip = True
    cupy.cuda.runtime.getDeviceCount.side_effect = [count]
    with pytest.raises(DeviceError, match=f"ROCm {message}.*amdgpu driver"):
        hip.BACKEND.count()


@pytest.mark.needs("nvrtc")
def test_cuda_compiles_for_its_gpu_if_the_driver_is_new_enough(cupy):
    assert cuda.BACKEND.count() == 2  # a driver of an earlier minor version will do
    assert cuda.BACKEND.open(1).compiler.architecture == "sm_90a"
    cupy.cuda.runtime.driverGetVersion.return_value = 12090
    with pytest.raises(DeviceError, match=r"too old for the installed NVRTC \(CUDA 13\)"):
        cuda.BACKEND.open(1)


@pytest.mark.needs("nvrtc")
def test_each_gpu_gets_the_most_specific_target_that_nvrtc_has():
    def has(target):
        try:
            return Nvrtc(target).build("", False) is not None
        except DeviceError:
            return False

    (known,) = Nvrtc("sm_80")._call("GetSupportedArchs")
    for number in known:
        chosen = cuda.CudaDriver.architecture({"major": number // 10, "minor": number % 10})
        assert chosen == next(filter(has, (f"sm_{number}a", f"sm_{number}")))


@pytest.mark.needs("hiprtc")
def test_hip_compiles_for_its_gpu(cupy):
    cupy.cuda.runtime.is_hip = True
    assert hip.BACKEND.count() == 2
    assert hip.BACKEND.open(1).compiler.architecture == "gfx942:sramecc+:xnack-"


def test_a_gpu_that_does_not_answer(cupy):
    cupy.cuda.runtime.getDeviceProperties.side_effect = Failure(999)
    with pytest.raises(DeviceError, match="GPU 1 does not answer: status 999"):
        cuda.BACKEND.open(1)


@pytest.mark.parametrize(("vendor", "other"), [(cuda, "ROCm"), (hip, "CUDA")])
def test_a_wrong_old_missing_or_broken_cupy(cupy, monkeypatch, tmp_path, vendor, other):
    advice = rf".*pip install 'polykern\[{vendor.__name__.rpartition('.')[2]}\]'"
    cupy.cuda.runtime.is_hip = other == "ROCm"
    with pytest.raises(DeviceError, match=f"built for {other}{advice}"):
        vendor.BACKEND.count()
    cupy.cuda.runtime.is_hip, cupy.__version__ = other != "ROCm", "13.6.0"
    with pytest.raises(DeviceError, match=rf"CuPy 13\.6\.0 is too old{advice}"):
        vendor.BACKEND.count()
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match=f"CuPy is not installed{advice}"):
        vendor.BACKEND.count()
    monkeypatch.delitem(sys.modules, "cupy")
    (tmp_path / "cupy.py").write_text("raise ImportError('=====') from OSError('no libcudart')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeviceError, match=rf"CuPy does not load \(no libcudart\){advice}"):
        vendor.BACKEND.count()


@pytest.mark.needs("cupy")
def test_the_real_cupy_has_every_name_that_is_used():
    import cupy

    text = "".join(Path(module.__file__).read_text() for module in (cupy_driver, cuda, hip))
    for prefix, module in (
        (r"self\._cuda", cupy.cuda),
        (r"(?<!polykern\.)runtime", cupy.cuda.runtime),
        (r"(?<![._])driver", cupy.cuda.driver),
    ):
        names = set(re.findall(rf"{prefix}\.(\w+)", text))
        assert names and not names - set(dir(module))


@pytest.mark.needs("cupy")
def test_pinned_memory_lasts_as_long_as_any_view(cupy, driver, monkeypatch):
    monkeypatch.undo()
    from cupy.cuda import PinnedMemoryPointer

    class Pinned:
        def __init__(self, size, flags):
            self.bytes = ctypes.create_string_buffer(size)
            self.ptr, self.size = ctypes.addressof(self.bytes), size
            alive.add(self)

    alive = weakref.WeakSet()
    cupy.cuda.PinnedMemory, cupy.cuda.PinnedMemoryPointer = Pinned, PinnedMemoryPointer
    view = driver.allocate_pinned(5)[1:]
    view[:] = 7
    gc.collect()
    assert [memory.bytes.raw for memory in alive] == [b"\0\7\7\7\7"]
    del view
    assert not alive


@pytest.mark.needs("nvrtc")
def test_a_specific_target_gets_the_same_shared_memory_as_any_other():
    """It would compile static arrays past 48 KB, which no other target does."""
    compiled = hoard.compile("cuda", KEPT=2, SHARED=25_000, arch="sm_90a")
    assert ".extern .shared" in compiled.ptx and compiled.shared_bytes == 100_000


@pytest.mark.needs("hiprtc")
def test_amds_shared_memory_is_limited_by_the_gpu_and_not_by_the_text():
    assert "__shared__ float tile[SHARED];" in hoard.source("hip", KEPT=2, SHARED=25_000)
    with pytest.raises(UnsupportedError, match=r"gfx942 has 65,536 bytes .* takes 100,000"):
        hoard.compile("hip", KEPT=2, SHARED=25_000, arch="gfx942")
