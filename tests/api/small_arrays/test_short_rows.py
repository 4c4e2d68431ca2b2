"""On `cpu`, the short last axes of an array are constants, and nothing but the speed shows it."""

import re
import warnings

import numpy as np
import pytest

import polykern as pk
from polykern import targets
from polykern.runtime.compile import compilations
from tests.api.small_arrays import test_lengths
from tests.runtime import conftest

compiles, slow_launches = conftest.compiles, conftest.slow_launches
empty_caches = test_lengths.empty_caches


def ends(a, out):
    i = pk.global_id()
    out[i] = a[i, 0] + a[i, -1] * a.shape[1]


def corner(a, out):
    out[pk.global_id()] = a[(pk.global_id(), *[0] * (a.ndim - 1))]


def fixed(function, a, target="cpu", ndrange=2):
    text = pk.kernel(function).source(target, a, np.zeros(2), ndrange=ndrange)
    return {int(axis): int(n) for axis, n in re.findall(r"a\.shape\[(\d)\] == (\d+)", text)}


def launch(kernel, columns, rows=5, dtype=np.float64):
    a, out = np.arange(rows * columns, dtype=dtype).reshape(rows, columns), np.zeros(rows)
    kernel(a, out, ndrange=rows)
    np.testing.assert_array_equal(out, a[:, 0] + a[:, -1] * columns)


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [
        ((2,), {}),
        ((2, 3), {1: 3}),
        ((2, 8), {1: 8}),
        ((2, 9), {}),
        ((2, 4, 4), {1: 4, 2: 4}),
        ((2, 5, 4), {2: 4}),
        ((2, 3, 100), {}),
    ],
)
def test_which_axes_are_short(shape, lengths):
    assert fixed(corner, np.zeros(shape)) == lengths


def test_the_text_has_no_such_length_left():
    def third(row):
        return row[2]

    def total(a, out):
        i = pk.global_id()
        for d in range(a.shape[1]):
            out[i] += a[i, d] * third(a[i + d])

    assert "shape1" not in pk.kernel(total).source("cpu", np.zeros((9, 3)), np.zeros(2), ndrange=2)


def test_other_targets_types_and_views_stay_general():
    assert not fixed(ends, np.zeros((2, 3)), "cuda")
    assert not fixed(ends, pk.Array2D[pk.float64])
    assert not fixed(ends, np.zeros((2, 6))[:, :3])


def test_an_axis_that_an_id_indexes_stays_general_unless_it_holds_channels():
    def beside(row, j):
        return row[(j + 1) % len(row)]

    def shifted(a, out):
        i, j = pk.global_id()
        out[i] += beside(a[i], j)

    def red(a, out):
        i, j = pk.global_id()
        out[i] += a[i, j, 0]

    assert not fixed(shifted, np.zeros((2, 7)), ndrange=(2, 7))
    assert fixed(shifted, np.zeros((2, 3)), ndrange=(2, 3)) == {1: 3}
    assert fixed(red, np.zeros((2, 3, 4)), ndrange=(2, 3)) == {2: 4}


def test_each_length_has_its_own_warm_launch(slow_launches):
    kernel = pk.kernel(ends)
    for columns in (20, 3, 2, 3, 9, 2, 300):
        launch(kernel, columns)
    assert len(slow_launches) == 3


def test_a_captured_array_may_change_its_rows():
    @pk.kernel
    def second_row(out):
        out[0] = table[1, 0]

    out = np.zeros(1)
    for columns in (2, 2, 3, 2, 30):
        table = np.arange(2.0 * columns).reshape(2, columns)
        second_row(out, ndrange=1)
        assert out[0] == columns


def test_a_sweep_compiles_few_variants_and_gives_no_warning(compiles):
    kernel = pk.kernel(ends)
    with warnings.catch_warnings(action="error"):
        for dtype in (np.float32, np.float64):
            for columns in range(1, 40):
                launch(kernel, columns, dtype=dtype)
    assert len(compiles) == 2 * (compilations.MAX_SHAPES + 1)


def test_the_array_library_is_not_compiled_again(compiles):
    counts = []
    for columns in (3, 2, 4):
        a = pk.asarray(np.ones((50, columns)))
        assert pk.cumsum(a, axis=1).sum(axis=1).numpy()[0] == sum(range(columns + 1))
        assert (a[np.array([1, 2])] @ a.T).numpy()[0, 0] == columns
        counts.append(len(compiles))
    assert counts == [counts[0]] * 3


@pytest.mark.parametrize(
    "line",
    [
        "out[i] = a[i, 3]",
        "out[i] = a[i, 3] if i > 7 else a[i, -3]",
        "out[i] = 7 // (a.shape[1] - 3)",
        "out[i] = 7 % (a.shape[1] - 3) if i > 7 else 1 << a.shape[1] * 11",
        "out[i] = 1 << (2 - a.shape[1])",
        "assert a.shape[1] == 2; out[i] = 1",
        "out[i] = np.int8(100) + a.shape[1] * 50",
        "a = a[:, i:]; out[i] = a.shape[1]",
    ],
)
def test_a_short_length_means_what_any_other_does(line, monkeypatch):
    source = f"import numpy as np, polykern as pk\ndef f(a, out):\n i = pk.global_id()\n {line}\n"

    def outcome():
        out = np.zeros(2)
        try:
            pk.kernel_from_source(source, "f")(np.ones((2, 3)), out, ndrange=1)
        except pk.Error as error:
            return type(error), str(error)
        return out.tolist()

    short, profile = outcome(), targets.profile
    monkeypatch.setattr(targets, "profile", lambda *given: profile(*given)._replace(short_rows=0))
    monkeypatch.setattr(compilations, "_loaded", type(compilations._loaded)())
    monkeypatch.setattr(compilations.variants, "read", lambda *_: None)
    assert short == outcome()
