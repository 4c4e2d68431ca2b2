"""Halves, complex numbers and structs on their way into a kernel and between memories."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)

DEVICES = ["cpu", "sim", pytest.param("cuda-emu", marks=pytest.mark.needs("clang"))]
PACKED = np.dtype([("tag", "u1"), ("z", "c8"), ("w", "f8")])


class Point(NamedTuple):
    x: pk.float32
    y: pk.int16

    def total(self):
        return self.x + self.y


@pk.kernel
def fill(out, value):
    out[pk.global_id()] = value


@pk.kernel
def double(a):
    a[pk.global_id()] *= 2


@pytest.mark.parametrize("device", DEVICES)
def test_scalars(device):
    record = np.array((7, 1 - 2j, 0.1), PACKED)[()]
    for value, dtype in [
        (np.float16(0.1), np.float16),
        (ml_dtypes.bfloat16(0.1), ml_dtypes.bfloat16),
        (0.1 - 2j, np.complex128),
        (np.complex64(3j), np.complex64),
        (Point(0.5, -3), pk.dtype(Point)),
        (record, PACKED),
    ]:
        for _ in range(2):
            out = np.zeros(3, dtype)
            fill(out, value, ndrange=3, device=device)
            assert out[2] == np.array(value, dtype)


def test_annotations_convert():
    @pk.kernel
    def annotated(out, z: pk.complex64, h: pk.float16, p: Point):
        out[0], out[1], out[2] = z, h, p.total()

    out = np.zeros(3, np.complex128)
    annotated(out, 0.1, 0.1, (1, 2), ndrange=1)
    assert out.tolist() == [float(np.float32(0.1)), float(np.float16(0.1)), 3]
    for arguments, message in [
        ((1, 65520.0, (1, 2)), "`h` is 65520.0, which does not fit float16"),
        ((1, 1j, (1, 2)), "`h` is 1j, which is not a real number"),
        ((1e300j, 1, (1, 2)), "`z` is 1e.300, which does not fit float32"),
        ((1, 1, (1, 2, 3)), "`p` must be a Point, with the fields x, y"),
        ((1, 1, (1, 2.5)), "`p.y` is 2.5, which does not fit"),
        ((1, 1, Point(1, 40000)), "is 40000, which does not fit int16"),
    ]:
        with pytest.raises(pk.LaunchError, match=message):
            annotated(out, *arguments, ndrange=1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_field_that_is_not_a_whole_number_of_elements_apart(device):
    records = np.ones(5, np.dtype([("z", "c8"), ("w", "f4")]))
    double(records["z"], ndrange=5, device=device)
    assert records.tolist() == [(2, 1)] * 5


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [PACKED, pk.dtype(Point), np.complex128, ml_dtypes.bfloat16])
def test_views_on_a_device(device, dtype):
    host = np.arange(12).astype(dtype).reshape(3, 4)
    array = pk.asarray(host, device=device)
    pk.copy(array[::-1, ::2], array[:, 1::2])
    host[::-1, ::2] = host[:, 1::2]
    assert array.T[::2].numpy().tolist() == host.T[::2].tolist()
    assert array.dtype == host.dtype and array.dtype.metadata == host.dtype.metadata


def test_structs_of_one_size_are_not_one_dtype():
    with pytest.raises(ValueError, match="the dtypes and the shapes must be the same"):
        pk.copy(pk.zeros(2, Point), np.zeros(2, [("x", "i4"), ("y", "f4")]))


@pytest.mark.needs("torch")
@pytest.mark.parametrize("name", ["float16", "bfloat16", "complex64"])
def test_pytorch_both_ways(name):
    import torch

    tensor = torch.tensor([1.5, -2], dtype=getattr(torch, name))
    double(tensor, ndrange=2)
    assert tensor.tolist() == [3, -4]
    back = torch.from_dlpack(pk.asarray(tensor))
    assert back.dtype == tensor.dtype and back.tolist() == [3, -4]
