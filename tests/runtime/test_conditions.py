"""A launch tests its kernel's conditions, and one that fails some takes a more careful variant.

The conditions here are planted, so that each kind of term is tried whatever the compiler derives.
"""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.compile import compilations, variants
from polykern.runtime.launch.preparing import MAX_DOUBTS
from polykern.transpiler.conditions import OPERATIONS, Applied, Given
from polykern.transpiler.specialisation import Reference, Step
from tests.runtime.devices.variants import install


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.needs("clang"))])
def device(request, monkeypatch):
    install(monkeypatch)
    return request.param


@pytest.fixture
def plant(monkeypatch, tmp_path):
    """Gives `mark` these conditions. It then writes how many its variant doubts, or -1 for all."""
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compilations, "_loaded", variants.Variants())
    transpile = compilations._transpile

    def planting(*planted, function=mark):
        def transpiled(request, device):
            if request.lookups.function is not function:
                return transpile(request, device)
            doubted = request.specialisation.doubted
            number = request.specialisation.arguments[1]
            stamp = dataclasses.replace(number, value=-1 if doubted is None else len(doubted))
            arguments = tuple(stamp if a is number else a for a in request.specialisation.arguments)
            stamped = dataclasses.replace(request.specialisation, arguments=arguments)
            manifest, kernel = transpile(request._replace(specialisation=stamped), device)
            kept = () if doubted is None else tuple(c for c in planted if c not in doubted)
            return manifest, dataclasses.replace(kernel, conditions=kept)

        monkeypatch.setattr(compilations, "_transpile", transpiled)
        return Marker(pk.kernel(function, group_size=None if function is mark else 4))

    return planting


def mark(out, stamp: pk.constexpr, a=0, b=0):
    out[0] = stamp


def mark_in_groups(out, stamp: pk.constexpr, a=0, b=0):
    if pk.local_id() == 0:
        out[0] = stamp


class Marker(NamedTuple):
    kernel: pk.Kernel

    def __call__(self, device, *arguments, **extent):
        out = pk.asarray(np.array([99], np.int32), device=device)
        self.kernel(out, 0, *arguments, **(extent or {"ndrange": 1}))
        return int(out.numpy()[0])


A, B = Given("value", Reference("a")), Given("value", Reference("b"))


def at_most(term, limit):
    return Applied("add", (Applied("mul", (-1, term)), limit))


def test_each_launch_takes_the_least_careful_variant_and_stays_warm(plant, device, slow_launches):
    launch = plant(A, B)
    cases = [(-1, -1, 2), (1, -1, 1), (1, 1, 0), (-5, 0, 1), (-2, -2, 2), (0, 0, 0), (7, -7, 1)]
    for a, b, doubted in cases * 2:
        assert launch(device, a, b) == doubted
    assert len(slow_launches) == 4


EDGES = [-(2**63), -(2**62), -7, -1, 0, 2, 62, 63, 64, 2**62, 2**63 - 1]


@pytest.mark.parametrize("name", OPERATIONS)
def test_arithmetic_is_pythons_and_fails_past_64_bits(plant, name, slow_launches):
    """The condition is that the result equals a third number."""
    exact = {"shl": lambda a, b: a << b if b < 64 else 2**64}.get(name, OPERATIONS[name])
    pair, wanted = Reference("a"), B
    result = Applied(name, tuple(Given("value", pair.then(Step("item", k))) for k in range(2)))
    launch = plant(Applied("min", (at_most(result, wanted), at_most(wanted, result))))
    for a, b in itertools.product(EDGES, repeat=2):
        try:
            value = exact(a, b)
        except (ZeroDivisionError, ValueError):
            value = 2**64
        operands = np.int64(a), np.int64(b)
        if -(2**63) < value < 2**63:
            assert launch("cpu", operands, np.int64(value)) == 0
            assert launch("cpu", operands, np.int64(value - 1)) == 1
        else:
            wrapped = (value + 2**63) % 2**64 - 2**63
            assert launch("cpu", operands, np.int64(wrapped)) == 1
    assert len(slow_launches) == 2


def test_a_term_with_no_value_fails(plant, device, slow_launches):
    launch = plant(Applied("max", (0, Applied("shl", (Applied("floor_div", (8, A)), B)))))
    for a, b, doubted in [(1, 1, 0), (0, 1, 1), (1, -1, 1), (1, 2**30, 1), (-3, 4, 0)] * 2:
        assert launch(device, a, b) == doubted
    assert len(slow_launches) == 2


class Pair(NamedTuple):
    first: pk.int32
    second: pk.int32


def test_values_that_the_kernel_is_not_passed(plant, device):
    launch = plant(Given("value", Reference("a").then(Step("item", 1))), at_most(B, 5))
    for _ in range(2):
        assert launch(device, Pair(-1, 0), np.uint64(5)) == 0
        assert launch(device, Pair(0, -1), np.uint64(5)) == 1
        assert launch(device, Pair(0, 0), np.uint64(6)) == 1
        assert launch(device, Pair(0, -1), np.uint64(2**64 - 1)) == 2


def test_shapes_and_strides_of_an_array_that_it_does_not_use(plant, device, slow_launches):
    shape, stride = Given("shape", Reference("a"), 1), Given("stride", Reference("a"), 0)
    launch = plant(at_most(shape, 3), at_most(stride, 16))
    whole = pk.zeros((9, 8), np.int16, device=device)
    views = [(whole[::2, :6:2], 0), (whole[::2, ::2], 1), (whole[::3, ::2], 2)]
    slow_launches.clear()
    for view, doubted in [*views, (whole[::9, :6:2], 0)] * 2:
        assert launch(device, view) == doubted
    assert len(slow_launches) == 3


@pytest.mark.needs("clang")
def test_a_stride_is_that_of_the_copy_on_the_device(plant, monkeypatch):
    install(monkeypatch)
    kernel = plant(Given("stride", Reference("out"))).kernel
    for device, doubted in [("cpu", 1), ("gpu", 0)]:
        out = np.full(4, 99, np.int32)[::-1]
        kernel(out, 0, ndrange=1, device=device)
        assert out[0] == doubted


def test_the_range(plant, device):
    launch = plant(at_most(Given("global_size"), 5))
    assert [launch(device, ndrange=n) for n in (5, 6, 1, 7)] == [0, 1, 0, 1]
    launch = plant(at_most(Given("num_groups"), 2), function=mark_in_groups)
    assert [launch(device, groups=n) for n in (2, 3, 1, 4)] == [0, 1, 0, 1]
    assert [launch(device, ndrange=n) for n in (8, 12, 4, 16)] == [0, 1, 0, 1]


def test_sizes_that_drift_compile_only_a_few_variants(plant, compiles):
    launch = plant(*(at_most(A, limit) for limit in range(20)))
    doubted = [launch("cpu", a) for a in range(20)]
    assert doubted == [*range(MAX_DOUBTS + 1), *[-1] * (19 - MAX_DOUBTS)]
    assert len(compiles) == MAX_DOUBTS + 2
    assert [launch("cpu", a) for a in range(20)] == doubted


def test_only_what_runs_is_compiled_and_the_disk_has_it(plant, compiles, monkeypatch):
    compiler = type(pk.device("cpu")._context.driver.compiler)
    built, compile = [], compiler.compile
    monkeypatch.setattr(compiler, "compile", lambda *args: built.append(1) or compile(*args))
    assert plant(A, B)("cpu", -1, -1) == 2
    monkeypatch.setattr(compilations, "_loaded", variants.Variants())
    assert plant(A, B)("cpu", -1, -1) == 2
    assert (len(compiles), len(built)) == (2, 1)
