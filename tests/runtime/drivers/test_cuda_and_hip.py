"""What the CuPy drivers ask of CuPy, and how they explain a machine that cannot run them.

The emulated devices check that kernels run.
"""

import ctypes
import gc
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import polykern as pk
from polykern import DeviceError, UnsupportedError
from polykern.runtime.devices import cupy_driver
from polykern.runtime.devices.contract import Address
from polykern.runtime.devices.cuda import backend as cuda
from polykern.runtime.devices.cuda.compiler import Nvrtc
from polykern.runtime.devices.hip import backend as hip
from polykern.targets.emitted import LaunchPlan, PlannedParameter
from polykern.transpiler.ir.types import Scalar
from tests.emulators.backends import CudaEmulator, HipEmulator
from tests.runtime.devices import variants
from tests.runtime.drivers.compiled_kernels import hoard
from tests.support.toolchains import TOOLCHAINS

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
    runtime.malloc.return_value = 4096
    cupy.cuda.driver.ctxGetCurrent.return_value = 1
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
    types = [type for type in Scalar if not type.is_complex]
    values = [np.array(-3.5 if type.is_float else -3).astype(type.dtype)[()] for type in types]
    parts = [("pointer", Scalar.INT8), *(("value", type) for type in types)]
    parameters = tuple(PlannedParameter("", part, type, None) for part, type in parts)
    program = driver.load(b"cubin", replace(PLAN, parameters=parameters))
    pointer = Address(driver.adopt(2**47, 64, None), 16)
    program.launch([pointer, *values], (5, 6, 7), (8, 4, 2), STREAM)
    *launch, table, extra = cupy.cuda.driver.launchKernel.call_args.args
    function = cupy.cuda.Module().get_function.return_value
    assert (*launch, extra) == (function.ptr, 5, 6, 7, 8, 4, 2, 0, STREAM.ptr, 0)
    addresses = (ctypes.c_void_p * len(parts)).from_address(table)
    for address, value in zip(addresses, [np.uint64(2**47 + 16), *values], strict=True):
        assert ctypes.string_at(address, value.itemsize) == value.tobytes()
    cupy.cuda.driver.funcSetAttribute.assert_not_called()


def test_dynamic_shared_memory_is_opted_into_on_cuda_alone(cupy, driver):
    plan = replace(PLAN, shared_bytes=60_000, dynamic_shared_bytes=60_000)
    function, api = cupy.cuda.Module().get_function.return_value, cupy.cuda.driver
    for each in (driver, hip.HipDriver(mock.Mock(), cupy)):
        each.load(b"binary", plan).launch([], (1, 1, 1), (1, 1, 1), STREAM)
    assert [call.args[7] for call in api.launchKernel.call_args_list] == [60_000, 60_000]
    api.funcSetAttribute.assert_called_once_with(
        function.ptr, api.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60_000
    )


def in_a_new_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@pytest.mark.needs("clang")
@pytest.mark.parametrize("emulator", [CudaEmulator, HipEmulator])
@pytest.mark.parametrize("previous", [None, 0, 1])
def test_the_threads_device_is_restored_even_after_a_failure(emulator, previous):
    backend = emulator()
    runtime, driver = backend.binding().cuda.runtime, backend.open(1)
    if previous is not None:
        runtime.setDevice(previous)
    buffer = driver.allocate(8)
    assert [gpu.memory_used for gpu in backend.gpus] == [0, 8]
    with pytest.raises(DeviceError, match=r"^(cuda|hip):1 failed: .*not a live Stream$"):
        driver.synchronize(STREAM)
    del buffer
    assert (runtime.getDevice(), backend.gpus[1].memory_used) == (previous or 0, 0)


@pytest.mark.needs("clang")
def test_only_the_gpu_that_is_used_gets_a_context(monkeypatch):
    runtime = variants.install(monkeypatch).binding().cuda.runtime
    assert pk.device("gpu:0").shared_bytes and not runtime._started

    def use():
        stream, host = pk.Stream("gpu:1"), pk.pinned_empty(4, np.int32, device="gpu:1")
        array = pk.zeros(4, np.int32, device="gpu:1")
        variants.step(array, 1, ndrange=4, stream=stream)
        pk.copy(host, array, stream)
        event = stream.record()
        pk.synchronize("gpu:1")
        assert host.tolist() == [1] * 4
        return [stream, host, array, event]

    def free():
        held.clear()
        gc.collect()
        pk.device("gpu:1")._context.pool.release()

    held = use()
    in_a_new_thread(free)
    assert list(runtime._owned.values()) == [mock.ANY]  # the default stream
    assert (runtime._started, runtime.getDevice()) == ({1}, 0)


@pytest.mark.needs("clang")
def test_a_new_thread_stays_bound_to_its_own_device(monkeypatch):
    """CuPy binds a thread once, perhaps during our launch, and then relies on that."""
    cuda = variants.install(monkeypatch).binding().cuda
    array, contexts = pk.zeros(4, np.int32, device="gpu:0"), []

    def use():
        variants.step(array, 1, ndrange=4)
        contexts.append(cuda.driver.ctxGetCurrent())

    in_a_new_thread(use)
    assert contexts == [array.device._context.driver._primary_context]


@pytest.mark.needs("clang")
def test_a_thread_may_start_a_gpu_after_the_main_one_has_ended(run_script):
    script = """
        import threading
        import polykern as pk
        import tests.emulators

        def serve():
            threading.main_thread().join()
            print(pk.asarray([1, 2], device=device).tolist())

        device = pk.device("cuda-emu")
        threading.Thread(target=serve).start()
    """
    assert run_script(script) == "[1, 2]"


@pytest.mark.needs("clang")
def test_asking_where_an_address_is_starts_no_other_gpu():
    backend = CudaEmulator()
    runtime = backend.binding().cuda.runtime
    runtime.setDevice(1)
    assert backend.open(0).index_of(runtime.malloc(8)) == 1
    assert runtime._started == {1}


@pytest.mark.needs("clang")
def test_only_a_users_events_are_timed(monkeypatch):
    backend = variants.install(monkeypatch)
    first, second, array = pk.Stream("gpu"), pk.Stream("gpu"), pk.zeros(4, np.int32, device="gpu")
    for stream in (first, second):
        variants.step(array, 1, ndrange=4, stream=stream)
    first.wait(second)
    assert array.tolist() == [4] * 4
    assert backend.calls_of("record_untimed") and not backend.calls_of("record")
    assert first.record().elapsed_time(first.record()) >= 0
    driver = pk.device("gpu")._context.driver
    with pytest.raises(DeviceError, match="no timing"):
        driver.elapsed(*[first._queue.mark().event] * 2)


@pytest.mark.needs("cuda-occupancy")
def test_every_error_that_needs_a_new_process_says_so(cupy, driver):
    header = Path(TOOLCHAINS["cuda-occupancy"]).with_name("driver_types.h").read_text()
    described = re.findall(r"(?s)/\*\*((?:(?!\*/).)*)\*/\s*cudaError\w+\s*=\s*(\d+)", header)
    assert len(described) > 100
    for text, status in described:
        cupy.cuda.runtime.streamSynchronize.side_effect = Failure(int(status))
        with pytest.raises(DeviceError) as raised:
            driver.synchronize(STREAM)
        assert ("cannot use the device again" in str(raised.value)) == ("relaunched" in text)


def test_only_a_want_of_memory_is_a_memory_error(cupy, driver):
    cupy.cuda.runtime.malloc.side_effect = [Failure(2), OverflowError(), Failure(700)]
    cupy.cuda.runtime.hostAlloc.side_effect = Failure(1)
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
    runtime = cupy.cuda.runtime
    runtime.streamCreateWithPriority.assert_called_once_with(runtime.streamNonBlocking, passed)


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
            return Nvrtc(target).build("") is not None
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
    advice = rf".*pip install 'polykern\[{vendor.__name__.split('.')[-2]}\]'"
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
        (r"(?:(?<![._])|_cuda\.)driver", cupy.cuda.driver),
    ):
        names = set(re.findall(rf"{prefix}\.(\w+)", text))
        assert names and not names - set(dir(module))


def test_pinned_memory_lasts_as_long_as_any_view(cupy, driver):
    memory, runtime = ctypes.create_string_buffer(5), cupy.cuda.runtime
    runtime.hostAlloc.return_value = ctypes.addressof(memory)
    view = driver.allocate_pinned(5)[1:]
    view[:] = 7
    gc.collect()
    assert memory.raw == b"\0\7\7\7\7" and not runtime.freeHost.called
    del view
    runtime.freeHost.assert_called_once_with(ctypes.addressof(memory))


@pytest.mark.needs("nvrtc")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shared_extremes_use_atomics_alone(dtype):
    @pk.kernel(group_size=64)
    def extremes(x):
        found = pk.shared(2, x.dtype)
        pk.atomic_min(found, 0, x[pk.local_id()])
        x[0] = pk.atomic_max(found, 1, x[pk.local_id()])

    ptx = extremes.compile("cuda", np.zeros(64, dtype), arch="sm_90").ptx
    assert "atom.shared.cas" in ptx and not re.search(r"\bld\S*\.(shared|volatile)", ptx)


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
