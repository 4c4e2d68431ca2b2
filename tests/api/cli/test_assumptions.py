"""Text to ship states its conditions, and an exported launcher tests them. They are planted."""

import ctypes
import dataclasses
import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polykern as pk
from polykern.transpiler import conditions, pipeline
from polykern.transpiler.conditions import Applied, Given
from polykern.transpiler.specialisation import Reference

A, B = Given("value", Reference("a")), Given("value", Reference("b"))
LENGTH, RANGE = Given("shape", Reference("x")), Given("global_size")
ROWS, COLUMNS = (Given("shape", Reference("m"), axis) for axis in range(2))
KERNEL = """
def fill(x: pk.Array1D[pk.int64], m: pk.Array2D[pk.int64], a: pk.int64, b: int):
    m[0, 0] = a + b
"""
fill = pk.kernel_from_source(KERNEL, "fill")


def add(*terms):
    return Applied("add", terms)


def mul(*terms):
    return Applied("mul", terms)


@pytest.fixture
def plant(monkeypatch):
    transpile = pipeline.transpile

    def planting(*planted):
        def transpiled(function, specialisation, profile):
            made = transpile(function, specialisation, profile)
            kept = tuple(c for c in planted if c not in specialisation.doubted)
            return made._replace(kernel=dataclasses.replace(made.kernel, conditions=kept))

        monkeypatch.setattr(pipeline, "transpile", transpiled)

    return planting


def assumed(*arguments, target="cuda", **launch):
    found = re.search(r"Assumes (.*)\.", fill.source(target, *arguments, **launch))
    return found and found[1]


@pytest.mark.parametrize(
    ("planted", "text"),
    [
        ([], None),
        ([add(LENGTH, mul(-1, RANGE))], "ndrange <= len(x)"),
        ([add(2**31 - 1, mul(-1, ROWS, COLUMNS)), A], "m.shape[0] * m.shape[1] < 2**31 and a >= 0"),
        ([add(A, 2**31), add(mul(A, -1), 2**31 - 257)], "-2**31 <= a < 2**31 - 256"),
        (
            [add(A, mul(-2, B), -1), add(B, -1), add(A, 3, mul(-1, B))],
            "2 * b < a and 1 <= b <= a + 3",
        ),
        ([add(mul(-1, Applied("floor_div", (add(A, -1), 4))), 7)], "(a - 1) // 4 <= 7"),
        ([add(A, mul(-1, B), 2**31 - 1)], "b - a < 2**31"),
        (
            [add(A, 2**30 - 1), add(Applied("min", (mul(-1, B), A)), 9)],
            "a > -2**30 and min(-b, a) >= -9",
        ),
    ],
)
def test_the_opening_comment_is_in_python(plant, planted, text):
    plant(*planted)
    assert assumed() == assumed(target="python") == text


def test_values_that_fail_get_the_careful_text(plant):
    plant(add(LENGTH, mul(-1, RANGE), mul(-1, B)), A)
    x, m = np.zeros(4, np.int64), pk.Array2D[pk.int64]
    both = "ndrange + b <= len(x) and a >= 0"
    assert assumed(x, m, 0, 1, ndrange=3) == assumed(x, m, 0, 1) == assumed(ndrange=9) == both
    assert assumed(x, m, 0, 1, ndrange=4) == assumed(x, m, 0, 4) == "a >= 0"
    assert assumed(x, m, -1, 4) is None


def test_a_launcher_agrees_with_a_launch(plant, polykern):
    pair = A, B
    planted = [
        add(LENGTH, mul(-1, RANGE)),
        add(mul(ROWS, COLUMNS), mul(-1, B)),
        ROWS,
        add(mul(A, B), 2**62),
        Applied("max", (Applied("floor_div", pair), add(Applied("min", pair), 7))),
        add(Applied("shl", (A, Applied("max", (B, 0)))), 100),
    ]
    plant(*planted)
    Path("fill.py").write_text("import polykern as pk\n@pk.kernel" + KERNEL)
    polykern("export fill.py -t cpu -o out")
    assert "// - ndrange <= len(x).\n" in Path("out/fill.h").read_text()
    flags = "-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas", "-shared", "-fPIC", "-ftrapv"
    subprocess.run(["cc", *flags, "-o", "fill.so", *Path("out").glob("*.c")], check=True)
    launch, m, statuses = ctypes.CDLL("./fill.so").fill_launch, np.zeros((8, 8), np.int64), set()
    values = [-(2**62), -101, -8, -7, -1, 0, 1, 2**40, 2**63 - 2**30], [-9, -1, 0, 2, 40, 64, 65]
    for a, b, length in itertools.product(*values, (0, 1)):
        given = {A: a, B: b, LENGTH: length, RANGE: 1, ROWS: 8, COLUMNS: 8}
        m[0, 0] = 99
        status = launch(
            *map(ctypes.c_int64, (m.ctypes.data, 8, 8, a)), b, *map(ctypes.c_int64, (length, 1))
        )
        holds = all(conditions.holds(condition, given.get) for condition in planted)
        assert (status, m[0, 0]) == ((0, a + b) if holds else (6, 99)), given
        statuses.add(status)
    assert statuses == {0, 6}


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("x[i] = 1", 8),
        ("x[-9] = 1", 9),
        ("for k in range(3): x[3 * i + k] = 1", 24),
        ("if i < 5: x[i + 1] = 1", 6),
        ("if i == 0 or i >= 7: return\n    x[i - 1] = 1", 6),
        # These are right for a shorter array than the analysis can tell, so they are not tested.
        ("if i % 8 < 2: x[i] = 1", None),
        ("if x[0] > 0: return\n    x[i] = 1", None),
    ],
)
def test_a_launcher_refuses_a_range_that_is_surely_out_of_bounds(line, needed, polykern):
    head = "import polykern as pk\n@pk.kernel\ndef fill(x: pk.Array1D[pk.int64]):"
    Path("fill.py").write_text(f"{head}\n    i = pk.global_id()\n    {line}\n")
    polykern("export fill.py -t cpu -o out")
    sources = Path("out").glob("*.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", f"{id(line)}.so", *sources], check=True)
    launch, x = ctypes.CDLL(f"./{id(line)}.so").fill_launch, np.ones(32, np.int64)

    def status(length):
        return launch(*map(ctypes.c_int64, (x.ctypes.data, length, 8)))

    assert status(needed or 2) == 0
    assert not needed or status(needed - 1) == 6
