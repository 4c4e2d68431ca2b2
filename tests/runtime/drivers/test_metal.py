"""The Metal driver, over the emulator's stand-in for pyobjc."""

import sys
import threading

import numpy as np
import pytest

from polykern.runtime.devices.contract import Address
from polykern.runtime.devices.metal import backend as metal
from polykern.runtime.devices.metal import queue as metal_queue
from polykern.transpiler.errors import DeviceError
from tests.emulators import metal_stand_in
from tests.emulators.backends import MetalEmulator
from tests.emulators.support import emitted, get, load, put, run, source

pytestmark = pytest.mark.needs("clang")

ONE = (1, 1, 1)
TYPES = {"bool": "bool", "int8": "char", "int16": "short", "int64": "long", "float32": "float"}


@pytest.fixture
def backend():
    return MetalEmulator()


@pytest.fixture
def driver(backend):
    return backend.open(0)


@pytest.fixture
def stream(driver):
    return driver.create_stream(0)


def add(driver):
    return load(driver, source("metal", "a[i] += n;"))[0]


@pytest.mark.parametrize(
    "types",
    [
        ["int8", "int64", "bool", "float32", "int16", "int8"],  # padded within, and at the end
        ["int64"] * 511,
        ["int64"] * 512,  # too long for setBytes
    ],
    ids=["padded", "longest inline", "in a buffer"],
)
def test_packs_scalars_as_the_text_lays_them_out(driver, stream, types):
    fields = "".join(f"{TYPES[type]} f{k}; " for k, type in enumerate(types))
    stores = "".join(f"out[{k}] = args.f{k}; " for k in range(len(types)))
    text = f"""struct entry_args {{ {fields} }};
kernel void entry(device long* out [[buffer(0)]], constant entry_args& args [[buffer(1)]])
{{ {stores} }}"""
    values = [np.dtype(type).type(-k - 2) for k, type in enumerate(types)]
    parts = [("value", type) for type in types]
    parts.insert(2, ("pointer", "int64"))
    out = put(driver, [0] * len(types), np.int64)
    (program,) = load(driver, emitted(text, parts))
    program.launch([*values[:2], out, *values[2:]], ONE, ONE, stream)
    assert get(driver, out, len(types), stream, np.int64) == [int(value) for value in values]


def test_binds_31_buffers_at_their_offsets(driver, stream):
    parameters = ", ".join(f"device int* a{k} [[buffer({k})]]" for k in range(31))
    stores = "".join(f"*a{k} = {k}; " for k in range(31))
    text = f"kernel void entry({parameters}) {{ {stores} }}"
    (program,) = load(driver, emitted(text, [("pointer", "int32")] * 31))
    buffers = [put(driver, [-1] * 31) for _ in range(31)]
    program.launch([a._replace(offset=4 * k) for k, a in enumerate(buffers)], ONE, ONE, stream)
    for k, a in enumerate(buffers):
        assert get(driver, a, 31, stream) == [k if j == k else -1 for j in range(31)]


@pytest.mark.parametrize("apple_silicon", [False, True])
@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize(("macos", "version"), [(13, 0x30000), (14, 0x30001), (26, 0x30002)])
def test_no_math_mode_assumes_finite_numbers(macos, version, fast_math, apple_silicon):
    backend = MetalEmulator(macos)
    backend.devices()[0].apple_silicon = apple_silicon
    load(backend.open(0), source("metal", "a[i] += n;", fast_math=fast_math))
    options = backend.devices()[0].last_options
    relaxed = fast_math and apple_silicon and macos >= 15
    assert (options.mode, options.fast_functions) == ("Relaxed" if relaxed else "Safe", relaxed)
    assert options.version == version


def test_an_older_macos_is_told_what_it_lacks():
    driver = MetalEmulator(macos=14).open(0)
    text = "// entry()\n// Needs Metal 3.2.\n\nkernel void entry() {}"
    with pytest.raises(DeviceError, match="update to macOS 15"):
        load(driver, emitted(text, []))
    assert "bfloat16" in driver.properties.dtypes
    assert "bfloat16" not in MetalEmulator(macos=13).open(0).properties.dtypes


def test_a_fence_needs_apple_silicon(backend, driver):
    backend.devices()[0].apple_silicon = False
    with pytest.raises(DeviceError, match="fence needs Apple silicon"):
        load(driver, emitted("// Needs Metal 3.2.\nkernel void entry() {}", []))


@pytest.mark.parametrize(
    ("core", "package", "refused"),
    [
        ("12.2.2", "12.2.2", "12.2.2"),
        ("13.0", None, "13.0"),  # frozen, with no metadata
        ("13.1", "11.1", "11.1"),
        ("13.1", "13.1", None),
        ("13.10", "100.0b1", None),
    ],
)
def test_a_pyobjc_that_frees_no_buffer_is_refused(
    core, package, refused, backend, monkeypatch, tmp_path
):
    backend.binding().objc.__version__ = core
    if package:
        folder = tmp_path / f"pyobjc_framework_metal-{package}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: pyobjc-framework-Metal\nVersion: {package}\n")
    monkeypatch.syspath_prepend(tmp_path)
    if refused:
        with pytest.raises(DeviceError, match=rf"pyobjc {refused} never frees .*Metal>=13\.1"):
            backend.count()
    else:
        assert backend.count() == 2


def test_a_pipeline_has_its_own_limit(backend, driver):
    backend.devices()[0].thread_limit = 384
    assert add(driver).max_group_size == 384
    assert driver.properties.max_group_size == 1024
    assert "float64" not in driver.properties.dtypes


@pytest.mark.parametrize(("target", "start", "size"), [(4, 8, 4), (1, 8, 4), (0, 9, 4), (0, 8, 3)])
def test_copies_are_in_order_at_any_alignment(driver, stream, target, start, size):
    a = put(driver, [0] * 16, np.uint8)
    run(add(driver), a._replace(offset=8), stream, 0x04030201, items=2)
    driver.copy(a._replace(offset=target), a._replace(offset=start), size, stream)
    expected = [0] * 8 + [1, 2, 3, 4] * 2
    expected[target : target + size] = expected[start : start + size]
    assert get(driver, a, 16, stream, np.uint8) == expected


def test_an_upload_follows_queued_work_and_waits(driver, stream):
    a, other = put(driver, [0]), driver.create_stream(0)
    run(add(driver), a, other, 5)
    driver.wait(stream, driver.record(other))
    driver.upload(a, np.int32([1]).view(np.uint8), stream)
    assert get(driver, a, 1, other) == [1]


@pytest.fixture
def commits(driver, monkeypatch):
    """The pieces of work in each command buffer that is committed."""
    counts, commit = [], metal_stand_in.CommandBuffer.commit

    def counting(commands):
        if commands._device is driver._device:  # an earlier test's work may be committed late
            counts.append(len(commands._steps))
        commit(commands)

    monkeypatch.setattr(metal_stand_in.CommandBuffer, "commit", counting)
    return counts


def test_launches_and_copies_share_command_buffers(driver, stream, commits):
    program, a = add(driver), put(driver, [0, 0])
    with stream._lock:  # or a slow machine would seem quiet
        for _ in range(20):
            run(program, a, stream, 1)
            driver.copy(a._replace(offset=4), a, 4, stream)
        assert get(driver, a, 2, stream) == [20, 20]
    assert commits == [32, 8]


def test_a_graph_is_one_command_buffer(driver, stream, commits):
    program, a = add(driver), put(driver, [0])
    driver.capture(lambda stream: [run(program, a, stream, 1) for _ in range(100)])(stream)
    assert commits == [100]
    assert get(driver, a, 1, stream) == [100]


def test_work_starts_though_nothing_waits_for_it(driver, stream, commits):
    program, a = add(driver), put(driver, [0])
    before = set(threading.enumerate())
    run(program, a, stream, 1)
    for watcher in set(threading.enumerate()) - before:
        watcher.join()
    assert commits == [1]


def test_each_command_buffer_repeats_a_wait_until_it_is_over(driver, monkeypatch):
    monkeypatch.setattr(metal_queue, "_MAX_PIECES", 1)
    waits, stream, other = [], driver.create_stream(0), driver.create_stream(0)
    monkeypatch.setattr(
        metal_stand_in.CommandBuffer,
        "encodeWaitForEvent_value_",
        lambda commands, event, value: waits.append(commands),
    )
    program, a = add(driver), put(driver, [0])
    driver.wait(stream, driver.record(other))
    run(program, a, stream)
    run(program, a, stream)
    driver.synchronize(other)
    run(program, a, stream)
    assert len(set(waits)) == 3


def test_queued_work_keeps_its_buffers_and_finished_work_does_not(backend, driver, stream):
    gpu = backend.gpus[0]
    program, before = add(driver), gpu.memory_used
    run(program, Address(driver.allocate(1000)), stream)
    assert gpu.memory_used == before + 1000
    driver.synchronize(stream)
    assert gpu.memory_used == before


def test_a_failure_outlasts_later_work(driver, monkeypatch):
    monkeypatch.setattr(metal_queue, "_MAX_IN_FLIGHT", 2)
    monkeypatch.setattr(metal_queue, "_MAX_PIECES", 1)
    stream, a, program = driver.create_stream(0), put(driver, [0]), add(driver)
    run(*load(driver, source("metal", "__builtin_trap();")), a, stream)
    for _ in range(5):
        run(program, a, stream, 1)
    with pytest.raises(DeviceError, match="work on Emulated Apple GPU failed: entry: the kernel"):
        driver.wait_for(driver.record(stream))
    assert get(driver, a, 1, stream) == [5]


def test_a_buffer_past_the_longest_is_a_memory_error(driver):
    with pytest.raises(MemoryError):
        driver.allocate(1 << 40)


def test_a_queue_that_cannot_be_made(driver, monkeypatch):
    monkeypatch.setattr(metal_stand_in.Device, "newEvent", lambda device: None)
    with pytest.raises(DeviceError, match="cannot make another stream"):
        driver.create_stream(0)


def test_the_default_device_is_first(backend):
    metal = backend.binding().metal
    for default in metal.MTLCopyAllDevices():
        metal.MTLCreateSystemDefaultDevice = lambda default=default: default
        assert backend.devices()[0] is default


def test_the_real_back_end_opens_a_device(backend, monkeypatch):
    monkeypatch.setattr(metal.BACKEND, "binding", backend.binding)
    driver = metal.BACKEND.open(1)
    a, stream = put(driver, [1]), driver.create_stream(0)
    run(add(driver), a, stream, 2)
    assert get(driver, a, 1, stream) == [3]
    assert backend.gpus[1].memory_used > backend.gpus[0].memory_used == 0


def test_says_what_is_missing(backend, monkeypatch):
    with pytest.raises(DeviceError, match="macOS 13 or later"):
        MetalEmulator(macos=12).count()
    backend.binding().metal.MTLCopyAllDevices = list
    with pytest.raises(DeviceError, match="finds no GPU"):
        backend.count()
    with pytest.raises(DeviceError, match="Metal needs macOS"):
        metal.BACKEND.count()
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(DeviceError, match=r"does not load .*pip install 'polykern\[metal\]'"):
        metal.BACKEND.count()
