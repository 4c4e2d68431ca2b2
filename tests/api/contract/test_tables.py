"""Captured lists, dicts and partials are read as they are at each launch. Also `super()`."""

import functools
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import agrees_with_python, floats, kernel_of, on_both, refusal
from tests.support.helpers import load_module

TABLES = """
import enum

class Mode(enum.Enum):
    FAST = "fast"

WEIGHTS = [0.5, 1.5, 4.0, 8.0]
STEPS = [[0, 1], [1, 0], [-1, 2]]
CUBE = [[[1, 2, 7], [3, 4.5, 7]], [[5, 6, 7], [-1, 8, 7]]]
AROUND = range(-1, 2)
EDGES = [[], [(3, 0)], [(0, 1), (2, 3)], [(1, 2)]]
DENSE = {2: 20.0, 1: 10.0, 0: 5.0, 3: 7.0}
SPARSE = {1: (1, 2), 70000: (3, 4), -1: (5, 6), "other": (7, 8)}
GAPS = {3 * k: k * k for k in range(12)}
PAIRS = {(0, 1): 3.0, (2, 1): 4.0}
OPTIONS = {"scale": 2.0, "f": math.sqrt, Mode.FAST: 3, np.dtype("f4"): 4, "unused": {1}}
"""


@on_both
@pytest.mark.parametrize(
    "body",
    [
        "put(out, WEIGHTS[n], STEPS[n % 3][1], len(STEPS), sum(WEIGHTS), n in STEPS[2])",
        "for k, (a, b) in enumerate(STEPS): out[k] = a * n + b * WEIGHTS[-k]",
        "put(out, DENSE[n], DENSE.get(n + 2, -1), n + 2 in DENSE, *SPARSE.get(n - 1, (0, 0)))",
        "put(out, GAPS[3 * n], GAPS.get(n * 11, -1), PAIRS.get((n, 1), 0), PAIRS[0, 1], len(GAPS))",
        "put(out, OPTIONS['f'](x[0]), OPTIONS[Mode.FAST], OPTIONS[x.dtype], OPTIONS.get('no', 1))",
        "put(out, sum(k * v for k, v in DENSE.items()), max(DENSE), *DENSE.values(), *DENSE)",
        "put(out, CUBE[n % 2][n // 2][n - 2], CUBE[1][n % 2][-n], CUBE[n // 2][0][n % 3])",
        "put(out, sum(k * n for k in AROUND), *AROUND, len(AROUND))",
        "for k, (a, b) in enumerate(EDGES[n]): out[k] = a * 10 + b",
        "put(out, len(EDGES[n]), sum(a for a, _ in EDGES[-n]), EDGES[n][-1][0] if EDGES[n] else 9)",
        "row = EDGES[n]\nfor a, b in reversed(row): out[a] = b + len(row)",
        "for k in DENSE: out[k] = DENSE[k] + n",
    ],
)
def test_a_table_is_read_as_in_python(body, device):
    agrees_with_python(body, [0], [1], [2], [3], device=device, prologue=TABLES)


@on_both
@pytest.mark.parametrize("read", ["DENSE[n]", "SPARSE[n][0]", "GAPS[n]", "PAIRS[n, 1]"])
def test_a_missing_key_is_an_error(read, device):
    kernel = kernel_of(f"n = int(x[0]); x[0] = {read}", prologue=TABLES)
    with pytest.raises(pk.KernelError, match="not a key of"):
        kernel(floats(1) + 4, ndrange=1, device=device)


def test_rows_of_constants_are_one_table():
    kernel = kernel_of("i = pk.global_id(); x[i] = STEPS[i % 3][i % 2]", prologue=TABLES)
    text = kernel.source("cuda", floats(8))
    assert "{0.0f, 1.0f, 1.0f, 0.0f, -1.0f, 2.0f}" in text and "?" not in text


@on_both
def test_a_short_row_has_no_padding_to_read(device):
    with pytest.raises(IndexError):
        kernel_of("x[0] = EDGES[int(x[0])][1][0]", prologue=TABLES)(
            floats(1) + 1, ndrange=1, device=device
        )


def test_a_missing_constant_key_is_refused():
    assert "'size' is not a key" in refusal("x[0] = OPTIONS['size']", prologue=TABLES).message


CHANGES = [
    "T[0] = 7",
    "T[1] = -0.0",
    "T[1] = 0.0",
    "T.append(9)",
    "T.reverse()",
    "N[1][0] = 5",
    "N[0] = [8, 9]",
    "P[0][1] = 2.5",
    "D['a'] = 4",
    "D['rows'][1] = 6",
    "D['b'] = 1",
    "del D['b']",
    "K[1] = 3.5",
    "K[5] = K.pop(0)",
    "K[1] = K.pop(1)",
    "F.keywords['b'] = 4",
]
READS = """
T, N, P = [1, 2, 3], [[1, 2], [3, 4]], ([1, 2],)
D, K = {"a": 1, "rows": [1, 2]}, {0: 1.5, 1: 2.5}
F = functools.partial(lambda a, b: a * b, b=2)

def read(out, k):
    out[0] = T[k] + T[-1] + len(T)
    out[1] = math.copysign(1, T[1])
    out[2] = N[k][0] + N[0][k] + P[0][k]
    out[3] = D["a"] + D["rows"][k] + D.get("b", 100)
    out[4] = K[k] + K.get(k - 1, 10) + tuple(K)[0] + F(k)
"""


@pytest.mark.filterwarnings("ignore:.*keeps changing")
@pytest.mark.parametrize("where", ["module", "closure"])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("hip-emu", marks=pytest.mark.needs("clang"))]
)
def test_a_launch_sees_the_current_contents(where, device, tmp_path):
    """Launches that are alike follow a route: in C on `cpu`, and elsewhere in Python."""
    import tests.emulators  # noqa: F401

    text = READS if where == "module" else READS.replace("\n", "\n    ")
    if where == "closure":
        text = f"def make():{text}return locals()\nglobals().update(make())"
    module = load_module(tmp_path, f"import functools, math\n{text}")
    kernel, out, expected = (
        pk.kernel(module.read),
        pk.zeros(5, np.float32, device=device),
        floats(5),
    )
    for change in ["", *(CHANGES if device == "cpu" else CHANGES[::3])]:
        exec(change, vars(module))
        module.read(expected, 1)
        for _ in range(3):
            kernel(out, 1, ndrange=1)
            assert np.asarray(out).tolist() == expected.tolist(), change


def test_the_disk_cache_sees_the_current_contents(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import functools, math, sys\nimport numpy as np\nimport polykern as pk\n"
        f"{READS}\nexec(sys.argv[1])\na, b = np.zeros((2, 5), np.float32)\n"
        "read(a, 1)\npk.kernel(read)(b, 1, ndrange=1)\nassert (a == b).all()\n"
    )
    for change in ("pass", "N[1][0] = 5", "D['rows'][1] = 6"):
        subprocess.run([sys.executable, script, change], check=True)


def axpy(a, x, y=0.0, *, sign=1):
    return a * x + sign * y


@on_both
def test_partials(device):
    body = """
        f = functools.partial(axpy, x[1], sign=-1)
        x[1] = 100
        g = functools.partial(f, y=n)
        add = functools.partial(lambda a, b: a + b + n, 1)
        n += 1
        put(out, f(2), g(3), g(3, y=5, sign=2), add(2), DOUBLE(n), twice(g, 1.0), CLAMP(x[0]))
    """
    prologue = """
        from tests.api.contract.test_tables import axpy
        DOUBLE, CLAMP = functools.partial(axpy, 2, y=0.5), functools.partial(min, 1.5)
        def twice(f, v): return f(f(v))
    """
    agrees_with_python(body, [1, 3], [2, -1], device=device, prologue=prologue)


def test_a_partial_is_an_argument():
    @pk.kernel
    def apply(f, x):
        x[0] = f(x[0])

    x = floats(1) + 1
    for f in [functools.partial(axpy, a, y=1.0) for a in (2.0, 2.0, 3.0)] + [
        functools.partial(axpy, 2.0, sign=5),
        functools.partial(max, 100.0),
    ]:
        expected = f(x[0])
        apply(f, x, ndrange=1)
        assert x[0] == expected
    assert pk.map(functools.partial(axpy, 2.0, y=1.0), pk.asarray(x)).tolist() == [201]


class Base:
    def __init__(self, k):
        self.k = k

    def force(self, v):
        return self.k * v

    @property
    def mass(self):
        return self.k + 1

    @classmethod
    def offset(cls):
        return cls.OFFSET


class Damped(Base):
    def force(self, v):
        return super().force(v) - 1


class Shifted(Base):
    def force(self, v):
        return super().force(v + super().mass)


class Both(Damped, Shifted):
    OFFSET = 5

    def force(self, v):
        return super().force(v) * super(Damped, self).force(v)

    @classmethod
    def offset(cls):
        return super().offset() * 2

    def run(self, x):
        x[0] = self.force(x[0]) + self.offset() + Long(x[0], 2.0).size()


class Pair(NamedTuple):
    a: float
    b: float

    def size(self):
        return self.a + self.b


class Long(Pair):
    def size(self):
        return 2 * super().size()


@on_both
def test_super_follows_the_order_of_the_instances_class(device, monkeypatch):
    kernel = kernel_of("f(x)", "f, x")
    for k in (2.0, 3.0, 3.0, 3.0, 4.0):
        if k == 4:
            monkeypatch.delattr(Shifted, "force")
        got, expected = floats(1) + 1, floats(1) + 1
        kernel(Both(k).run, got, ndrange=1, device=device)
        Both(k).run(expected)
        assert got == expected
