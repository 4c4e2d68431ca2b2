"""The stand-in bindings refuse what their vendors refuse, and keep their quirks."""

from types import SimpleNamespace

import numpy as np
import pytest

from polykern.runtime.devices.contract import Address
from polykern.transpiler.errors import DeviceError, InternalError
from tests.emulators.backends import CudaEmulator, HipEmulator, MetalEmulator
from tests.emulators.metal_stand_in import Misuse, MTLSize, autorelease_pool
from tests.emulators.support import emitted, get, load, put, run, source

pytestmark = pytest.mark.needs("clang")

ONE = (1, 1, 1)
DYNAMIC = "\nextern __shared__ __align__(16) int t[];\nt[n] = 9; __syncthreads(); a[0] = t[n];"


def bench(backend):
    driver = backend.open(0)
    sources = [source(driver.target, "a[0] += 1;", bound) for bound in (None, 64)]
    free, bounded = load(driver, *sources)
    stream, a = driver.create_stream(0), put(driver, [0, 0])
    return SimpleNamespace(
        backend=backend, driver=driver, free=free, bounded=bounded, stream=stream, a=a
    )


@pytest.fixture(scope="module")
def cuda():
    return bench(CudaEmulator())


@pytest.fixture(scope="module")
def hip():
    return bench(HipEmulator())


@pytest.fixture(scope="module")
def metal():
    return bench(MetalEmulator())


@pytest.mark.parametrize(
    ("vendor", "program", "most", "too_many", "words"),
    [
        ("cuda", "free", [(1, 65535, 1), ONE], [(1, 65536, 1), ONE], "the grid"),
        ("cuda", "free", [(1, 1, 65535), ONE], [(1, 1, 65536), ONE], "the grid"),
        ("cuda", "free", [(2**31 - 1, 1, 1), ONE], [(2**31, 1, 1), ONE], "the grid"),
        ("cuda", "free", [ONE, (1, 1, 64)], [ONE, (1, 1, 65)], "the block"),
        ("cuda", "free", [ONE, (32, 32, 1)], [ONE, (32, 33, 1)], "past 1024"),
        ("cuda", "free", [ONE, ONE], [(0, 1, 1), ONE], "empty"),
        ("cuda", "bounded", [ONE, (8, 8, 1)], [ONE, (65, 1, 1)], "past 64"),
        ("hip", "free", [(2**22 - 1, 1, 1), (1024, 1, 1)], [(2**22, 1, 1), (1024, 1, 1)], r"2\^32"),
        ("hip", "free", [ONE, (1, 1, 1024)], [ONE, (1, 2, 1024)], "past 1024"),
        ("metal", "free", [(1, 2**32 - 1, 1), ONE], [(1, 2**31, 1), (1, 2, 1)], r"2\^32"),
        ("metal", "free", [ONE, ONE], [(0, 1, 1), ONE], "empty"),
        ("metal", "bounded", [ONE, (8, 8, 1)], [ONE, (65, 1, 1)], "past 64"),
    ],
)
def test_limits_of_a_launch(request, vendor, program, most, too_many, words):
    gpu = request.getfixturevalue(vendor)
    program, arguments = getattr(gpu, program), [gpu.a, np.int32(0)]
    never_run = gpu.driver.create_stream(0)
    program.launch(arguments, *most, never_run)
    with pytest.raises(Misuse if vendor == "metal" else DeviceError, match=words):
        program.launch(arguments, *too_many, never_run)


@pytest.mark.parametrize("rest", [[], ["int32"] * 2, ["int64"], ["uint32"], ["float32"]])
def test_the_plan_must_match_the_text(cuda, rest):
    parts = [("pointer", "int32"), *(("value", type) for type in rest)]
    with pytest.raises(TypeError, match="arguments"):
        load(cuda.driver, emitted(source("cuda", "a[0] += 1;").text, parts))


def test_parameters_have_a_limit(cuda):
    text = f'extern "C" __global__ void entry({", ".join(["double"] * 513)}) {{}}'
    (program,) = load(cuda.driver, emitted(text, [("value", "float64")] * 513))
    with pytest.raises(DeviceError, match="4104 bytes of parameters"):
        program.launch([np.float64(0)] * 513, ONE, ONE, cuda.stream)


def test_a_kernel_reaches_only_its_own_devices_memory(cuda):
    host = np.zeros(1, np.int32)
    for a in (
        Address(cuda.driver.adopt(host.ctypes.data, 4, host)),
        put(cuda.backend.open(1), [0]),
        cuda.a._replace(offset=1),
    ):
        run(cuda.free, a, cuda.stream)
        with pytest.raises(DeviceError, match="misaligned, or not this device's memory"):
            cuda.driver.synchronize(cuda.stream)
    assert not host.any()


def test_nothing_queued_behind_a_fault_runs(cuda):
    a = put(cuda.driver, [0])
    run(cuda.free, cuda.a._replace(offset=1), cuda.stream)
    run(cuda.free, a, cuda.stream)
    with pytest.raises(DeviceError, match="illegal memory access"):
        cuda.driver.synchronize(cuda.stream)
    assert get(cuda.driver, a, 1, cuda.stream) == [0]


def test_a_pointer_tells_its_device(cuda):
    buffer = cuda.backend.open(1).allocate(8)
    assert cuda.driver.index_of(cuda.driver.address_of(buffer) + 4) == 1


def test_a_stream_belongs_to_its_device(cuda):
    other = cuda.backend.open(1).create_stream(0)
    with pytest.raises(DeviceError, match="another device's"):
        run(cuda.free, cuda.a, other)
    with pytest.raises(DeviceError, match="another device's"):
        cuda.driver.record(other)


def test_a_copy_stays_within_its_allocation(cuda):
    with pytest.raises(DeviceError, match="is not in the memory"):
        cuda.driver.upload(cuda.a, np.zeros(9, np.uint8), cuda.stream)


def test_memory_freed_under_queued_work_is_poison(cuda):
    target = put(cuda.driver, [0])
    cuda.driver.copy(target, put(cuda.driver, [5]), 4, cuda.stream)
    assert get(cuda.driver, target, 1, cuda.stream) == [0x7FF77FF7]


def test_host_memory_is_read_when_the_copy_runs(cuda):
    a, pinned = put(cuda.driver, [0]), cuda.driver.allocate_pinned(4)
    cuda.driver.upload(a, pinned, cuda.stream)
    pinned.view(np.int32)[0] = 8
    assert get(cuda.driver, a, 1, cuda.stream) == [8]


@pytest.mark.parametrize(
    ("vendor", "limit", "error"),
    [("cuda", 48, InternalError), ("hip", 64, InternalError), ("metal", 32, DeviceError)],
)
def test_static_shared_memory_has_a_limit(request, vendor, limit, error, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    driver = request.getfixturevalue(vendor).driver
    body = "SHARED char s[1024]; SHARED char t[{}]; a[0] = s[n] + t[n];"
    load(driver, source(vendor, body.format(1024 * (limit - 1))))
    with pytest.raises(error, match=str(1024 * limit + 1)):
        load(driver, source(vendor, body.format(1024 * (limit - 1) + 1)))


def test_dynamic_shared_memory_needs_the_opt_in(cuda, monkeypatch):
    large = source("cuda", DYNAMIC, dynamic_shared_bytes=100_000)
    a = put(cuda.driver, [0])
    run(*load(cuda.driver, large), a, cuda.stream, 24_999)
    assert get(cuda.driver, a, 1, cuda.stream) == [9]
    with pytest.raises(DeviceError, match="more shared memory than the GPU has"):
        load(cuda.driver, source("cuda", DYNAMIC, dynamic_shared_bytes=227 * 1024 + 1))
    monkeypatch.setattr(cuda.driver, "_allow_dynamic_shared", lambda function, size: None)
    with pytest.raises(DeviceError, match="too much dynamic shared memory"):
        run(*load(cuda.driver, large), a, cuda.stream)


def test_dynamic_shared_memory_must_be_asked_for(cuda):
    run(*load(cuda.driver, source("cuda", DYNAMIC)), cuda.a, cuda.stream)
    with pytest.raises(DeviceError, match="no dynamic shared memory"):
        cuda.driver.synchronize(cuda.stream)


def test_metal_refuses_bad_bindings(metal):
    device, buffer, one = metal.backend.devices()[0], metal.a.buffer, MTLSize(*ONE)
    queue = device.newCommandQueueWithMaxCommandBufferCount_(1)
    with pytest.raises(Misuse, match="there is no pool"):
        queue.commandBuffer()
    with autorelease_pool():
        commands = queue.commandBuffer()
        encoder = commands.computeCommandEncoder()
    encoder.setComputePipelineState_(metal.free.pipeline)
    encoder.setBuffer_offset_atIndex_(buffer, 0, 30)
    encoder.setBytes_length_atIndex_(bytes(4095), 4095, 29)
    foreign = metal.backend.open(1).allocate(4)
    for call, arguments, words in [
        (encoder.setBuffer_offset_atIndex_, (buffer, 0, 31), "no buffer 31"),
        (encoder.setBuffer_offset_atIndex_, (buffer, 8, 0), "past the end"),
        (encoder.setBuffer_offset_atIndex_, (foreign, 0, 0), "another device's"),
        (encoder.setBytes_length_atIndex_, (bytes(4096), 4096, 0), "4096 bytes"),
        (encoder.dispatchThreadgroups_threadsPerThreadgroup_, (one, one), "buffer 0 is missing"),
        (device.newBufferWithLength_options_, (0, 0), "cannot have 0 bytes"),
        (commands.commit, (), "has not been ended"),
    ]:
        with pytest.raises(Misuse, match=words):
            call(*arguments)
    encoder.setBuffer_offset_atIndex_(buffer, 0, 0)
    encoder.setBytes_length_atIndex_(bytes(3), 3, 1)
    with pytest.raises(Misuse, match="buffer 1 has 3 bytes, not 4"):
        encoder.dispatchThreadgroups_threadsPerThreadgroup_(one, one)
    encoder.endEncoding()
    with autorelease_pool(), pytest.raises(Misuse, match="fours"):
        blit = commands.blitCommandEncoder()
        blit.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(buffer, 0, buffer, 4, 3)


def test_metal_refuses_a_32nd_buffer_in_the_text(metal, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InternalError, match="from 0 to 30"):
        load(metal.driver, emitted("kernel void entry(device int* a [[buffer(31)]]) {}"))
