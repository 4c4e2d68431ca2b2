"""Metal's buffers may not overlap, so a kernel takes the arrays that share one as one parameter.

The emulator refuses a buffer that is bound twice. Here it also optimises, with `restrict` buffers.
"""

import types
from dataclasses import replace

import numpy as np
import pytest

import polykern as pk
from polykern.conformance import _suite
from polykern.runtime.compile import compilations
from polykern.runtime.compile.variants import Variants
from polykern.runtime.devices import backends
from polykern.runtime.kernel import Kernel
from polykern.runtime.launch import preparing
from tests.emulators import metal_stand_in
from tests.emulators.backends import MetalEmulator
from tests.emulators.optimising import OptimisingMetalEmulator
from tests.emulators.support import emitted, get, load, put, run, source
from tests.runtime.devices.variants import forget_afterwards
from tests.support import covering
from tests.support.vendors import complaints

pytestmark = pytest.mark.needs("clang")

ONE = (1, 1, 1)


@pytest.fixture(scope="module")
def device():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(backends._registered, "metal-o2", OptimisingMetalEmulator())
        forget_afterwards(patch)
        yield pk.device("metal-o2")


@pk.kernel
def relay(first, second, out):
    """If `second[0]` is `first[1]`, the store changes what is read."""
    before = second[0]
    first[1] = before + 10
    out[0] = second[0] + before


def relayed(*arrays):
    relay.__wrapped__(*arrays)
    return [array.tolist() for array in arrays]


def test_the_emulator_refuses_a_buffer_that_is_bound_twice(device, monkeypatch):
    monkeypatch.setattr(preparing, "joins_arrays", lambda target: False)
    x, out = pk.zeros(3, np.int16, device=device), pk.zeros(1, np.int16, device=device)
    with pytest.raises(metal_stand_in.Misuse, match="buffer 1 aliases another"):
        relay(x, x[1:], out, ndrange=1)


@pytest.mark.parametrize(("backend", "seen"), [(MetalEmulator, 2), (OptimisingMetalEmulator, 1)])
def test_an_optimised_run_takes_buffers_to_be_apart(backend, seen):
    text = """kernel void entry(device int* a [[buffer(0)]], device int* b [[buffer(1)]])
    { a[0] = 1; b[0] = 2; a[1] = a[0]; }"""
    driver = backend().open(0)
    (program,) = load(driver, emitted(text, [("pointer", "int32")] * 2))
    a, stream = put(driver, [0, 0]), driver.create_stream(0)
    twin = put(driver, [0, 0])
    twin.buffer._pages = a.buffer._pages  # as two buffers of one heap may be
    program.launch([a, twin], ONE, ONE, stream)
    assert get(driver, a, 2, stream)[1] == seen


@pytest.mark.parametrize("backend", [MetalEmulator, OptimisingMetalEmulator])
def test_the_emulator_has_no_remainder_of_a_negative_number(backend):
    driver = backend().open(0)
    (program,) = load(driver, source("metal", "a[i] = i % 2 ? (long)a[i] % n : a[i] % n;"))
    a, stream = put(driver, [7, 8, -7, -8]), driver.create_stream(0)
    run(program, a, stream, 3, items=4)
    results = get(driver, a, 4, stream)
    assert results[:2] == [1, 2] and min(results[2:]) > 3


@pytest.mark.parametrize("part", covering.PARTS)
def test_the_corpus_is_right_when_optimised(device, part, monkeypatch):
    monkeypatch.setattr(_suite, "CASES", {name: _suite.CASES[name] for name in part("metal")})
    results = list(_suite.run(device, ["corpus", "views"]))
    assert [result for result in results if result.status != "passed"] == []
    assert len(results) > len(_suite.CASES) > 0


VIEWS = {
    "apart": lambda x, y, z: (x, y, z),
    "the same": lambda x, y, z: (x, x, z),
    "shifted": lambda x, y, z: (x, x[1:], z),
    "shifted back": lambda x, y, z: (x[2:], x[3:], z[1:]),
    "another pair": lambda x, y, z: (x, y[1:], y[1:]),
    "all three": lambda x, y, z: (x[1:], x[2:], x[4:]),
    "side by side": lambda x, y, z: (x[:2], x[2:], z),
}


@pytest.mark.parametrize("on_device", [False, True])
def test_launches_whose_overlap_changes(device, on_device, monkeypatch):
    for warm in (False, True):
        if warm and on_device:
            monkeypatch.setattr(Kernel, "_launch", lambda *call: pytest.fail("it was not repeated"))
        for views in VIEWS.values():
            hosts = [np.arange(k, k + 6, dtype=np.int32) for k in (1, 20, 300)]
            arrays = [pk.asarray(a, device=device) if on_device else a.copy() for a in hosts]
            relay(*views(*arrays), ndrange=1, device=device)
            relayed(*views(*hosts))
            assert [a.tolist() for a in arrays] == [a.tolist() for a in hosts]


def test_each_way_to_share_is_cached_apart(device, monkeypatch):
    def launch_each():
        kernel = pk.kernel(relay.__wrapped__)
        for views in (VIEWS["shifted"], VIEWS["another pair"]):
            hosts = [np.arange(k, k + 6, dtype=np.uint32) for k in (1, 20, 300)]
            arrays = [a.copy() for a in hosts]
            kernel(*views(*arrays), ndrange=1, device=device)
            assert [a.tolist() for a in views(*arrays)] == relayed(*views(*hosts))

    launch_each()
    monkeypatch.setattr(compilations, "_loaded", Variants())
    monkeypatch.setattr(compilations, "_translate", lambda *_: pytest.fail("it was not on disk"))
    launch_each()


@pytest.mark.parametrize("check", ["0", "1"])
@pytest.mark.parametrize("on_device", [False, True])
def test_captured_arrays_and_those_in_tuples(device, on_device, check, monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", check)
    x, y = np.arange(4, dtype=np.float32), np.arange(4, dtype=np.int64)
    if on_device:
        x, y = pk.asarray(x, device=device), pk.asarray(y, device=device)
    held, tail = types.SimpleNamespace(x=x[1:]), y[::-1]

    @pk.kernel
    def scatter(pair):
        before = held.x[0] + pk.float32(tail[0])
        pair[0][1] = 10
        pair[1][3] = 20
        pair[0][0] = before + held.x[0] + pk.float32(tail[0])

    scatter((x, y), ndrange=1, device=device)
    assert (x.tolist(), y.tolist()) == ([34, 10, 2, 3], [0, 1, 2, 20])


@pk.kernel
def sum_fields(records, counts, out):
    i = pk.global_id()
    out[i] = records[i].mass + counts[i]


def test_fields_of_other_dtypes_in_one_buffer(device):
    dtype = np.dtype([("mass", "f4"), ("count", "i2")], align=True)
    records = pk.asarray(np.array([(1.5, 2), (3.5, 4), (0, 0), (0, 0)], dtype), device=device)
    sum_fields(records[:2], records["count"][:2], records["mass"][2:], ndrange=2)
    assert np.asarray(records)["mass"].tolist() == [1.5, 3.5, 3.5, 7.5]


def test_arrays_that_overlap_by_part_of_an_element(device):
    floats, out = np.arange(8, dtype=np.float32), np.zeros(1, np.complex64)
    expected = floats.copy()
    relay(floats.view("c8"), floats[1:7].view("c8"), out, ndrange=1, device=device)
    _, _, total = relayed(expected.view("c8"), expected[1:7].view("c8"), out.copy())
    assert (floats.tolist(), out.tolist()) == (expected.tolist(), total)


def test_the_array_library(device):
    x = np.arange(3000, dtype=np.int32) % 7
    a = pk.asarray(x, device=device)
    square = a[:64].reshape(8, 8)
    np.testing.assert_array_equal(square @ square.T, x[:64].reshape(8, 8) @ x[:64].reshape(8, 8).T)
    np.testing.assert_array_equal(a[1:] * a[:-1], x[1:] * x[:-1])
    pk.cumsum(a, out=a)
    np.testing.assert_array_equal(a, np.cumsum(x))


def test_source_is_what_a_launch_would_compile(device):
    x, y, z = (np.zeros(4, np.int32) for _ in range(3))
    usual, shared = relay.source("metal", x, y, z), relay.source("metal", x, x[1:], z)
    assert "device const int* second [[buffer(1)]]" in usual
    assert "device uchar* storage [[buffer(0)]],\n    device int* out [[buffer(1)]]," in shared
    assert "device const int* second = (device const int*)&storage[args.second_offset];" in shared
    a, b = (pk.asarray(array, device=device) for array in (x, z))
    assert relay.source("metal", a[:2], a[2:], b) == shared
    assert "storage" not in relay.source("cuda", x, x[1:], z)
    assert not complaints("metal", {"shared": shared})


def test_a_launch_in_pieces(monkeypatch):
    @pk.kernel
    def double_twice(a, b):
        i = pk.global_id()
        a[i] *= 2
        b[i] *= 2

    driver = pk.device("metal-emu")._context.driver
    monkeypatch.setattr(driver, "properties", replace(driver.properties, max_groups=(2, 1, 1)))
    x = np.arange(2000, dtype=np.int32)
    launched = {"ndrange": len(x), "device": "metal-emu"}
    double_twice(x, x, **launched)
    assert x.tolist() == list(range(0, 8000, 4))
    assert double_twice._prepare((x, x), launched).compilation.plan.split


def test_a_shared_buffer_is_coherent_for_a_fence():
    @pk.kernel
    def publish(data, flags):
        data[1] = 5
        pk.fence()
        pk.atomic_add(flags, 0, 1)

    x = np.zeros(2, np.int32)
    publish(x, x[1:], ndrange=1, device="metal-emu")
    assert x.tolist() == [0, 6]
    assert not complaints("metal", {"publish": publish.source("metal", x, x[1:])})
