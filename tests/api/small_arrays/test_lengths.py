"""A kernel is specialised on the lengths that it needs, and on short ones, and on no others."""

import warnings

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.compile import compilations, variants
from tests.api.contract.support import kernel_of, same_as_python
from tests.runtime import conftest
from tests.runtime.devices.variants import install

compiles, slow_launches = conftest.compiles, conftest.slow_launches


@pytest.fixture(autouse=True)
def empty_caches(monkeypatch, tmp_path):
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compilations, "_loaded", variants.Variants())


def summed(a, out):
    i = pk.global_id()
    out[i] = (a[i] * a[i]).sum()


def kept(a, out):
    i = pk.global_id()
    squares = a[i] * a[i]
    out[i] = squares.sum()


def launch(kernel, rows, columns, device="cpu"):
    a, out = (pk.asarray(np.ones(shape), device=device) for shape in ((rows, columns), rows))
    kernel(a, out, ndrange=rows)
    assert out.numpy().tolist() == [columns] * rows


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.needs("clang"))])
@pytest.mark.parametrize("function", [summed, kept])
def test_each_length_has_its_own_warm_launch(function, device, monkeypatch, slow_launches):
    install(monkeypatch)
    kernel = pk.kernel(function)
    for columns in (20, 3, 2):
        launch(kernel, 4, columns, device)
    assert len(slow_launches) == 3
    for columns in (3, 20, 2, 3):
        launch(kernel, 7, columns, device)
    assert len(slow_launches) == 3


def test_long_axes_share_a_variant(compiles):
    kernel = pk.kernel(summed)
    for columns in (17, 1000, 40):
        launch(kernel, 2, columns)
    assert len(compiles) == 1


def test_lengths_that_drift_have_few_variants(compiles):
    kernel = pk.kernel(summed)
    with warnings.catch_warnings(action="error"):
        for columns in (*range(30, -1, -1), *range(30)):
            launch(kernel, 2, columns)
    assert len(compiles) <= 2 * compilations.MAX_SHAPES + 1


def test_a_length_that_is_needed_and_drifts_is_warned_of():
    kernel = pk.kernel(kept)
    with pytest.warns(UserWarning, match=r"`a.shape\[1\]` keeps changing.*reduce"):
        for columns in range(1, 15):
            launch(kernel, 2, columns, "sim")


def test_the_disk_keeps_lengths_apart(monkeypatch, compiles):
    for _ in range(2):
        monkeypatch.setattr(compilations, "_loaded", variants.Variants())
        for columns in (2, 3):
            launch(pk.kernel(kept), 2, columns)
    assert len(compiles) == 2


def test_a_captured_array_may_change_its_length():
    @pk.kernel
    def total(out):
        doubled = 2 * table
        out[0] = doubled.sum()

    out = np.zeros(1)
    for length in (2, 2, 3, 2):
        table = np.ones(length)
        total(out, ndrange=1)
        assert out[0] == 2 * length


def test_a_short_axis_makes_no_error_of_a_line_that_is_skipped():
    @pk.kernel
    def lift(x, dimensions):
        p = pk.global_id()
        x[p] += 1
        if dimensions > 2:
            x[p, 2] = 0

    for dimensions in (2, 3, 2):
        x = np.zeros((1, dimensions))
        lift(x, dimensions, ndrange=1)
        assert x.tolist() == [[1, 1, 0][:dimensions]]


def test_source_states_the_length():
    kernel, out = pk.kernel(kept), pk.Array1D[pk.float32]
    for a in (np.zeros((5, 3), np.float32), pk.Array2D[pk.float32][:, 3]):
        text = kernel.source("cuda", a, out)
        assert "a: float32[:, 3]" in text and "a.shape[1] == 3" in text and "a_shape1" not in text
    with pytest.raises(pk.CompileError, match=r"`a` has none for axis 1(.|\n)*float32\[:, 3\]"):
        kernel.source("cuda", pk.Array2D[pk.float32], out)


def test_a_launch_must_have_the_length_that_is_annotated():
    @pk.kernel
    def first(a: pk.Array2D[pk.float64][:, 3]):
        a[0] = 1

    first(np.zeros((2, 3)), ndrange=1)
    with pytest.raises(pk.LaunchError, match=r"\[:, 3\], and its shape is \(2, 4\)"):
        first(np.zeros((2, 4)), ndrange=1)


def test_source_takes_an_id_for_each_axis_unless_it_is_told_otherwise():
    @pk.kernel
    def double(x):
        x[pk.global_id()] *= 2

    assert "for (" not in double.source("cuda", pk.Array2D[pk.float32])
    assert "for (" in double.source("cuda", pk.Array2D[pk.float32], ndrange=1)


@pytest.mark.parametrize(
    "items",
    [
        "[-v for v in x[0]]",
        "[x[0, k] * k for k in range(x.shape[1])]",
        "sorted(abs(v) + k for k, v in enumerate(x[0, :30]))",
        "[sum(a * b for a, b in zip(x[0], row)) for row in x][:1] * len(x[0])",
    ],
)
def test_a_comprehension_is_compiled_for_the_length_of_its_row(items):
    kernel = kernel_of(f"x[1] = {items}", "x")
    for length in (3, 20):
        x = np.linspace(-9, 4, 2 * length, dtype=np.float32).reshape(2, length)
        same_as_python(kernel.__wrapped__, x)
