"""Checks of `pk.capture`. Each takes a device, and raises if the device is wrong."""

from __future__ import annotations

import gc

import numpy as np
from numpy.testing import assert_array_equal

import polykern as pk
from polykern.conformance._kernels.devices import look_up, step, stepped
from polykern.conformance._operations import raising
from polykern.runtime import settings
from polykern.runtime.devices import Device

SIZE = 1003
LAUNCHES = 40  # more than Metal's driver puts in an ordinary command buffer
VALUES = np.arange(SIZE, dtype=np.int32)


def replays_in_order(device: Device) -> None:
    values = VALUES.astype(np.uint32)  # which may wrap
    array = pk.asarray(values, device=device)
    with pk.capture(device) as graph:
        for k in range(LAUNCHES):
            step(array, array, k % 2, ndrange=SIZE)
    assert_array_equal(array.numpy(), values)
    for stream in (None, pk.Stream(device)):
        graph.replay(stream)
        step(array, array, 5, ndrange=SIZE)
    ks = [*(k % 2 for k in range(LAUNCHES)), 5]
    assert_array_equal(array.numpy(), stepped(values, *ks, *ks))


def copies_zeros_and_temporaries(device: Device) -> None:
    source, result = np.zeros_like(VALUES), np.zeros_like(VALUES)
    with pk.capture(device) as graph:
        array, total = pk.asarray(source, device=device), pk.zeros(SIZE, np.int32, device=device)
        pk.copy(array[1:], array[:-1])
        pk.copy(total[::2], array[::-2])
        step(total, total, 1, ndrange=SIZE)
        pk.copy(result, total)
    del array, total
    gc.collect()
    successor = pk.asarray(VALUES, device=device)
    for start in (1, 2):
        source[:] = VALUES + start
        graph.replay()
        expected = np.zeros_like(VALUES)
        expected[::2] = np.concatenate([source[:1], source[:-1]])[::-2]
        assert_array_equal(result, stepped(expected, 1))
    assert_array_equal(successor.numpy(), VALUES)


def a_fault_in_a_replay(device: Device) -> None:
    table, index, found = (pk.asarray(VALUES, device=device) for _ in range(3))
    with pk.capture(device) as graph:
        look_up(table, index, found, ndrange=SIZE)
    if settings.check() != "0":
        for wild in (SIZE, 2 * SIZE):
            pk.copy(index, np.full_like(VALUES, wild))
            with raising(pk.KernelError, f"index {wild} is out of bounds"):
                graph.replay()
                pk.synchronize(device)
    pk.copy(index, VALUES[::-1])
    graph.replay()
    assert_array_equal(found.numpy(), VALUES[::-1])
