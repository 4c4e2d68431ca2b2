"""A launch sees current values, and recompiles no more than it must."""

import gc
import importlib
import math
import sys
import types
import weakref

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.compile import compilations
from polykern.runtime.compile.fingerprints import fingerprint
from polykern.runtime.compile.variants import Variants
from tests.support.helpers import load_module

MODULE = """
    import types
    import numpy as np
    import polykern as pk

    SCALE = 2
    OFFSET = 0
    TABLE = np.array([0.0])
    config = types.ModuleType("config")
    config.BIAS = 0

    def helper(v, extra=0, *, more=0):
        return abs(v) + OFFSET + extra + more

    def negated(v):
        return -v

    @pk.kernel
    def compute(out):
        out[0] = helper(out[1] * SCALE) + config.BIAS + TABLE[0]
"""


def result(kernel, *args):
    """Launches twice, so that the launcher has a route for the next change to invalidate."""
    out = np.array([np.nan, 1.0])
    kernel(out.copy(), *args, ndrange=1)
    kernel(out, *args, ndrange=1)
    return out[0]


def test_every_kind_of_lookup_is_current(tmp_path, compiles):
    m = load_module(tmp_path, MODULE)
    assert result(m.compute) == 2
    changes = [
        (m, "SCALE", 3, 3),
        (m, "OFFSET", 10, 13),
        (m.config, "BIAS", 100, 113),
        (m.helper, "__defaults__", (1000,), 1113),
        (m.helper, "__kwdefaults__", {"more": 10000}, 11113),
        (m, "abs", m.negated, 11107),
        (m.negated, "__code__", m.helper.__code__, None),
        (m, "helper", math.floor, 103),
        (m, "TABLE", np.array([5, 6], "i2")[::-1], 109),
    ]
    for owner, name, value, expected in changes:
        setattr(owner, name, value)
        if expected is None:
            with pytest.raises(pk.CompileError):
                result(m.compute)
        else:
            assert result(m.compute) == expected, name

    compiles.clear()
    m.TABLE[0] = 7
    assert result(m.compute) == 110
    m.TABLE = np.array([0, 0, 8], "i2")[::-2]
    assert result(m.compute) == 111
    assert not compiles

    m.TABLE = np.ma.masked_less(m.TABLE, 0)
    with pytest.raises(pk.Error, match="masked"):
        result(m.compute)
    del m.SCALE
    with pytest.raises(pk.CompileError, match="SCALE"):
        result(m.compute)


def test_numbers_differ_by_type_and_bits():
    values = [
        1,
        1.0,
        True,
        np.float32(1),
        np.int32(1),
        0.0,
        -0.0,
        (1,),
        (1.0,),
        "1",
        None,
        10**5000,
    ]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint(float("nan")) == fingerprint(float("nan"))
    assert fingerprint(1, hidden=True) == fingerprint(2, hidden=True)
    assert fingerprint(1, hidden=True) != fingerprint(2**31, hidden=True)


def test_constants_that_compare_equal_are_told_apart():
    @pk.kernel
    def sign(out, values: pk.constexpr):
        out[0] = math.copysign(1.0, values[0])

    assert [result(sign, (zero,)) for zero in (0.0, -0.0, 0, -0.0)] == [1, -1, 1, -1]


def test_enclosing_numbers_are_hidden_arguments(compiles):
    step = 0

    @pk.kernel
    def store(out):
        out[0] = step

    for step in range(10):
        assert result(store) == step
    assert len(compiles) == 1
    for step in (2**40, 0.5, 3):
        assert result(store) == step
    step = 2**70
    with pytest.raises(pk.Error, match="step"):
        result(store)


def test_fresh_closures_neither_recompile_nor_leak(compiles):
    @pk.kernel
    def apply(out, f):
        out[0] = f(out[1])

    def make_function(table, k):
        return lambda v: v * k + table[0]

    def make_kernel(table, k):
        @pk.kernel
        def inner(out):
            out[0] = k + table[0]

        return inner

    tables = []
    for k in range(20):
        table = np.array([100.0 * k])
        tables.append(weakref.ref(table))
        assert result(apply, make_function(table, k)) == 101 * k
        assert result(make_kernel(table, k)) == 101 * k
    del table
    gc.collect()
    assert len(compiles) == 2
    assert not any(table() for table in tables)


def test_functions_that_were_one_may_part():
    @pk.kernel
    def both(out, pair):
        out[0] = pair[0](10) + pair[1](1)

    def with_cell(k):
        return lambda v: v * k

    def with_default(k):
        return lambda v, k=k: v * k

    for make in (with_cell, with_default):
        assert result(both, (make(2),) * 2) == 22
        assert result(both, (make(3), make(4))) == 34


def test_attributes_of_a_captured_object():
    settings = types.SimpleNamespace(gain=2.0, weights=(1.0, np.array([3.0])))

    @pk.kernel
    def weigh(out):
        out[0] = settings.gain * settings.weights[0] * settings.weights[1][0]

    assert result(weigh) == 6
    settings.gain = 4.0
    assert result(weigh) == 12
    settings = types.SimpleNamespace(gain=1.0, weights=(5.0, np.array([7.0])))
    assert result(weigh) == 35


def test_a_restless_name_gets_one_warning_and_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(compilations, "_loaded", Variants(limit=3))
    m = load_module(tmp_path, MODULE)
    with pytest.warns(UserWarning, match="`SCALE` keeps changing.*recompiles compute") as caught:
        for m.SCALE in range(8):
            assert result(m.compute) == m.SCALE
    assert len(caught) == 1
    assert sum(map(len, compilations._loaded.by_key.values())) == 3


def test_a_reloaded_module_runs_as_edited(tmp_path, monkeypatch):
    text = "import polykern as pk\n@pk.kernel\ndef third(a):\n x: pk.{} = a[1] / 3\n a[0] = x"
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited_kernel.py").write_text(text.format("float32"))
    module = importlib.import_module("edited_kernel")
    (tmp_path / "edited_kernel.py").write_text(text.format("float64"))
    assert result(module.third) == np.float32(1 / 3)
    assert result(importlib.reload(module).third) == 1 / 3
