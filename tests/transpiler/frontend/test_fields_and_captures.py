"""Atomics on the fields of structs, and tuples, structs and records that a kernel captures."""

from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, put, refusal


class Cell(NamedTuple):
    mass: pk.float32
    count: pk.int32
    heat: pk.float16


@pk.kernel(group_size=8)
def deposit(cells, z):
    tile, i = pk.shared(2, Cell), pk.local_id()
    if i < 2:
        tile[i] = Cell(0, 0, 2)
    pk.barrier()
    pk.atomic_add(tile.mass, i % 2, 1.5)
    pk.atomic_max(tile["count"], i % 2, i)
    pk.barrier()
    pk.atomic_add(cells["mass"], i % 2, tile[i % 2].mass)
    pk.atomic_sub(cells.count, i % 2, tile[0].count)
    pk.atomic_min(cells[1:].mass, 1, -i)
    pk.atomic_cas(cells.count, 2, 1, 5)
    pk.atomic_add(z.imag, 0, pk.atomic_load(tile.count, 1))


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        "sim",
        pytest.param("opencl", marks=pytest.mark.needs("opencl")),
        *(pytest.param(f"{n}-emu", marks=pytest.mark.needs("clang")) for n in ("hip", "metal")),
    ],
)
def test_atomics_update_one_field(device):
    import tests.emulators  # noqa: F401

    cells, z = np.ones(3, pk.dtype(Cell)), np.zeros(1, np.complex64)
    deposit(cells, z, groups=3, device=device)
    assert (cells.tolist(), z[0]) == ([(73, -71, 1), (73, -71, 1), (-7, 5, 1)], 168j)


@pytest.mark.parametrize(
    ("array", "dtype", "advice"),
    [
        ("x['f1']", "i1, f4", "align=True"),
        ("x['f1']['f0']", [("f0", "i1"), ("f1", "f4, f4")], "align=True"),
        ("x", "f4, f4", r"a.f0"),
    ],
)
def test_atomics_refuse_a_packed_field_and_a_whole_struct(array, dtype, advice):
    assert advice in refusal(f"pk.atomic_add({array}, 0, 1)", np.zeros(1, dtype)).hint


class Step(NamedTuple):
    size: float
    cell: Cell


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_captured_tuples_and_structs_are_hidden_arguments(device):
    @pk.kernel
    def read(out):
        put(out, step.size, *step.cell, weights[pk.global_id() + 1], nested[1][0], record["f1"])
        out[7] = pk.private(shape, pk.int8).size

    out, texts, records = np.zeros(8), set(), np.zeros(1, "i1, f4")
    record, shape = records[0], (2, 3)
    for n in range(3):
        step, weights, nested = Step(0.1 * n, Cell(n, 2.5, 0.1)), (0.5, 0.3 * n), (1, (-n, 2))
        records["f1"] = n
        read(out, ndrange=1, device=device)
        assert out.tolist() == [0.1 * n, n, 2, np.float16(0.1), 0.3 * n, -n, n, 6]
        texts.add(str(read.source("cuda", out)))
    assert len(texts) == 1
    shape = (4, 5)
    read(out, ndrange=1, device=device)
    assert out[7] == 20


SHIFTS = (40, 38)


def test_a_modules_tuple_is_a_constant_in_a_passed_function_too():
    @pk.kernel
    def call(f, out):
        out[0] = f(out[0])

    out = floats(1)
    call(lambda v: v + (1 << SHIFTS[0]) // (1 << SHIFTS[1]), out, ndrange=1, device="sim")
    assert out[0] == 4


def test_a_long_captured_tuple_is_a_table():
    squares = tuple(k * k for k in range(17))

    @pk.kernel
    def read(out):
        out[0] = squares[pk.global_id()]

    assert "squares[17]" in read.source("cuda", floats(1))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("x[0] = pk.random.rand(4)", "pk.random.Generator"),
        ("t = pk.zeros(4)", "use np.zeros"),
        ("x[0] = pk.sum(x)", "use np.sum"),
        ("pk.synchronize()", "before the launch"),
        ("print('x is %d' % x[0])", 'f"'),
        ("print('x is {}'.format(x[0]))", 'f"'),
        ("print(str(x[0]))", 'f"'),
    ],
)
def test_what_only_the_host_can_do_is_refused_at_its_call(line, advice):
    error = refusal(line)
    assert advice in error.hint and error.span.text.strip() == line
