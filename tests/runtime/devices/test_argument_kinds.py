"""Dataclasses, enum members, buffers, 0-D arrays, and other libraries' dtypes and devices."""

import array
import ctypes
import dataclasses
import enum
import importlib
import re

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)

needs = pytest.mark.needs
DEVICES = ["cpu", "sim", pytest.param("cuda-emu", marks=needs("clang"))]


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pk.kernel
def fill(out, value):
    out[pk.global_id()] = value


@pk.kernel
def copy(source, target):
    i = pk.global_id()
    target[i] = source[i]


class Mode(enum.Enum):
    DRIFT = 2
    REST = 0.5


@dataclasses.dataclass(frozen=True, slots=True)
class Medium:
    drag: float
    name: str = "air"


@dataclasses.dataclass
class Particles:
    x: np.ndarray
    v: np.ndarray
    medium: Medium
    mode: Mode = Mode.DRIFT

    def push(self, i, dt):
        self.x[i] += dt * self.v[i] * (1 - self.medium.drag) * self.mode.value


@pk.kernel
def advance(particles, dt):
    i = pk.global_id()
    particles.push(i, dt)
    particles.v[i] = particles.x[i]


@pytest.mark.parametrize("device", DEVICES)
def test_a_dataclass_is_seen_as_it_is_at_each_launch(device, slow_launches):
    def on_device(*values):
        return pk.asarray(np.float32(values), device=device)

    particles = Particles(on_device(0, 0), on_device(1, 2), Medium(0.5))
    advance(particles, 1.0, ndrange=2)
    particles.x, particles.medium = on_device(10, 20), Medium(0.75, "oil")
    slow_launches.clear()
    advance(particles, 2.0, ndrange=2)
    assert len(slow_launches) == (device == "sim")
    assert particles.x.tolist() == [11, 22]
    particles.mode = Mode.REST
    advance(particles, 8.0, ndrange=2)
    assert particles.x.tolist() == [22, 44]


def test_a_method_shares_its_arrays_with_the_kernel():
    particles = Particles(np.zeros(2), np.zeros(2), Medium(0.5))
    text = advance.source("cuda", particles, 1.0)
    assert re.findall(r"double\* __restrict__ (\w+)", text) == ["particles_x", "particles_v"]


def test_a_captured_dataclass_and_a_ring_of_them():
    @dataclasses.dataclass
    class Node:
        weight: float
        others: tuple = ()

    first = Node(1.0, (Node(2.0),))
    first.others[0].others = (first,)

    @pk.kernel
    def total(out, node):
        out[0] = first.weight + node.others[0].others[0].weight * node.others[0].weight

    out = np.zeros(1)
    for first.weight in (1.0, 5.0):
        total(out, first, ndrange=1)
        assert out[0] == 3 * first.weight


@needs("torch")
def test_a_dataclass_of_tensors(torch):
    particles = Particles(torch.zeros(2), torch.tensor([1.0, 2.0]), Medium(0.5))
    for _ in range(2):
        before = particles.x._version
        advance(particles, 1.0, ndrange=2)
        assert particles.x._version > before
    assert particles.x.tolist() == [2, 4] and isinstance(particles.v, torch.Tensor)


def test_each_enum_member_has_its_kernel(slow_launches):
    @pk.kernel
    def choose(out, mode):
        out[0] = mode.value if mode is Mode.DRIFT else -mode.value * Mode.DRIFT.value

    out = np.zeros(1)
    for mode, expected in 2 * [(Mode.DRIFT, 2), (Mode.REST, -1)]:
        choose(out, mode, ndrange=1)
        assert out[0] == expected
    assert len(slow_launches) == 2
    assert "mode=Mode.REST" in choose.source("cuda", out, Mode.REST)


@pytest.mark.parametrize("device", DEVICES)
def test_a_buffer_is_written_in_place(device):
    targets = [array.array("f", [0, 0, 0]), bytearray(3), (ctypes.c_int16 * 3)()]
    targets.append(memoryview(array.array("q", [0] * 6))[::2])
    for target in targets if device == "cpu" else targets[:1]:
        copy(b"\1\2\3", target, ndrange=3, device=device)
        assert list(target) == [1, 2, 3]


def test_a_buffer_takes_the_warm_path_and_is_let_go(slow_launches):
    @pk.kernel
    def fill_all(targets, value):
        for target in targets:
            target[pk.global_id()] = value

    a, b = array.array("i"), array.array("i")
    for n in range(1, 4):
        a.append(0), b.append(0)  # which a buffer that is still exported refuses
        fill_all((a, b), n, ndrange=n)
    assert a.tolist() == b.tolist() == [3] * 3 and len(slow_launches) == 1
    other = array.array("d", [0])
    fill_all((a, other), 7, ndrange=1)
    assert other[0] == 7


@pytest.mark.parametrize("frozen", [b"ab", memoryview(bytearray(2)).toreadonly()])
def test_a_read_only_buffer_is_not_written(frozen):
    fill(memoryview(bytearray(2)), 1, ndrange=2)
    with pytest.raises(pk.LaunchError, match="`out` is read-only, but the kernel writes to it"):
        fill(frozen, 1, ndrange=2)


TABLE = array.array("h", [5, 6])


def first_of_table():
    return TABLE[0]


def test_a_captured_buffer(monkeypatch, slow_launches):
    @pk.kernel
    def look_up(out):
        out[0] = TABLE[1] * first_of_table()

    out = np.zeros(1)
    for items, expected in [([2, 3], 6), ([4, 5, 6], 20)]:
        monkeypatch.setitem(globals(), "TABLE", array.array("h", items))
        look_up(out, ndrange=1)
        assert out[0] == expected
    assert len(slow_launches) == 1


@pytest.mark.parametrize("device", DEVICES)
def test_0d_arrays_for_annotated_numbers_and_ranges(device, slow_launches):
    @pk.kernel
    def scaled(out, gain: pk.float32, N: pk.constexpr):
        out[pk.global_id()] = gain * N

    out = pk.zeros(3, device=device)
    for gain, count in [(1.5, 3), (2.5, 2)]:
        held = pk.asarray(np.array(gain), device=device)
        slow_launches.clear()
        scaled(out, held, np.array(2), ndrange=np.array(count))
    assert len(slow_launches) == (device == "sim")
    assert out.tolist() == [5, 5, 3]
    with pytest.raises(pk.LaunchError, match="`ndrange` must be an int"):
        scaled(out, pk.asarray(np.array(1.0), device=device), np.array(2), ndrange=np.array(2.0))


@pytest.mark.parametrize(
    "library", [pytest.param(m, marks=needs(m.partition(".")[0])) for m in ("torch", "jax.numpy")]
)
def test_another_librarys_dtypes(library, slow_launches):
    other = importlib.import_module(library)

    @pk.kernel
    def rounded(out, value: other.float32, dtype):
        held = pk.private(1, dtype, fill=value)
        out[0] = held[0] if out.dtype == other.float32 else other.int32(value)

    out = np.zeros(1, np.float32)
    for name in 2 * ["float16", "bfloat16"]:
        rounded(out, 1.001, getattr(other, name), ndrange=1)
        assert out[0] == getattr(pk, name)(1.001)
    assert len(slow_launches) == 2
    assert pk.zeros(1, other.int16).astype(other.bfloat16).dtype == pk.bfloat16
    assert pk.device("cpu").supports(other.float8_e5m2)
    with pytest.raises(pk.LaunchError, match="dtype float8_e4m3fnuz, which kernels do not have"):
        rounded(out, 1.0, other.float8_e4m3fnuz, ndrange=1)


@needs("torch")
def test_pytorchs_devices(torch, monkeypatch):
    x = torch.zeros(2)
    fill(x, 3, ndrange=2, device=x.device)
    assert x.tolist() == [3, 3] and pk.zeros(1, device=x.device).device == pk.device("cpu")
    with pytest.raises(pk.DeviceError, match="shares no memory with the device 'mps'"):
        fill(x, 3, ndrange=2, device=torch.device("mps"))
    with pytest.raises(pk.DeviceError, match="'cuda:99'"):
        pk.device(torch.device("cuda", 99))
    monkeypatch.setattr(torch.version, "hip", "7.0")
    with pytest.raises(pk.DeviceError, match="'hip:99'"):
        pk.device(torch.device("cuda", 99))


@needs("jax")
def test_jaxs_devices_and_tracers():
    jax = importlib.import_module("jax")
    x = jax.numpy.arange(2.0)

    def copied(x):
        out = np.zeros(2, np.float32)
        copy(x, out, ndrange=2, device=jax.devices("cpu")[0])
        return out

    with pytest.raises(pk.LaunchError, match=r"`source`.* tracer of jax.jit.*@pk.op"):
        jax.jit(copied)(x)
    assert jax.jit(lambda x: jax.pure_callback(copied, x, x))(x).tolist() == [0, 1]
