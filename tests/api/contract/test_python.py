"""The rules of which Python compiles, and what it means."""

import cmath
import inspect
import linecache
import math
import warnings
from math import tau as turn
from typing import NamedTuple

import numpy as np
import pytest
from numpy import hypot as length

import polykern as pk
from tests.api.contract.support import (
    floats,
    ints,
    kernel_of,
    on_both,
    put,
    refusal,
    same_as_python,
)
from tests.support.helpers import load_module

WEIGHTS = (0.5, 1.5, 4.0)
SCALE = 3
SMALL = np.int8


@on_both
def test_every_form_of_assignment(device):
    def assign(x, out):
        a = b = x[0]
        c: int = x[1]
        a += 5
        (d, e), f = (a, b), c
        d, e = e, d
        x[0], x[1] = x[1], x[0]
        x[2] <<= 2
        first, *rest = d, e, f
        put(out, a, b, c, first, *rest)

    same_as_python(assign, np.array([1, 2, 3]), ints(6), device=device)


@on_both
def test_branches_loops_and_jumps(device):
    def walk(x, out):
        """A docstring is fine."""
        for k in range(len(x) - 1, -1, -x[1]):
            if x[k] == 8:
                continue
            elif x[k] < 3:
                break
            else:
                pass
            out[0] = out[0] * 10 + x[k]
        for k, (weight, value) in enumerate(zip(WEIGHTS, reversed(x)), 1):  # noqa: B905
            out[k] = weight * value
        n = x[-1]
        while True:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            out[4] += 1
            if n == 1:
                return

    same_as_python(walk, np.arange(1, 11), ints(5), device=device)


@on_both
def test_operators_chain_and_short_circuit(device):
    def noted(log, value):
        log[0] = log[0] * 10 + value
        return value

    def operate(x, log, out):
        a, b = x[0], x[1]
        put(out, a + b, a - b, a * b, a // b, a % b, a**2, -a, +a, ~a, a & b, a | b, a ^ b)
        put(out[12:], a << 2, a >> 1, not a, a or b, a and b, a if a < b else b)
        out[18] = noted(log, 1) < noted(log, 2) < noted(log, 1) < noted(log, 9)
        out[19] = (noted(log, 0) and noted(log, 9)) or noted(log, 3) or noted(log, 9)

    same_as_python(operate, np.array([-7, 3]), ints(1), ints(20), device=device)


@on_both
def test_the_builtins(device):
    def call(x, out):
        a, b = x[0], x[1]
        put(out, min(a, b, 0), max(a, b), abs(a), round(a), round(b), pow(b, 2), *divmod(a, b))
        put(out[8:], len(x), int(a), float(len(x)) / 4, bool(a), round(b / 3, 2), pow(3, len(x), 5))

    same_as_python(call, np.array([-2.5, 3.5]), np.zeros(14), device=device)


@on_both
def test_arrays_have_attributes_rows_and_clamped_slices(device):
    def look(a, n, out):
        put(out, *a.shape, a.size, a.ndim, a.dtype == np.int64, a[1, 2], a[1][2], a[2].size)
        put(out[8:], len(a[1, n:100]), len(a[1, 3:n]), len(a[0, -n:]), len(a[0, -100:n]))
        a[2, 1:n][0] = -1
        out[12] = a[:, n][1] + a[1:, ::-2][1, 0]

    same_as_python(look, np.arange(15).reshape(3, 5), 2, ints(13), device=device)


@on_both
def test_tuples_take_a_run_time_index_and_come_from_generators(device):
    def pick(a, b, out):
        for q in range(3):
            squares = tuple(a[k] * a[k] for k in range(3))
            out[q] = WEIGHTS[q] * squares[2 - q] + (a, b)[q % 2][q]

    same_as_python(pick, np.arange(3.0), np.arange(3.0) + 7, np.zeros(3), device=device)


def test_a_run_time_index_needs_items_of_one_type():
    assert "index" in str(refusal("x[0] = (x, 1.0)[pk.global_id()]"))


@on_both
def test_complex_numbers(device):
    def rotate(z, out):
        w = complex(z[0].imag, 2) * 1j + z[1].conjugate()
        put(out, w, w.real, w.imag, w / z[0], abs(w), cmath.exp(w))

    same_as_python(rotate, np.array([1 + 2j, 3 - 1j]), np.zeros(6, complex), device=device)


@on_both
def test_generic_code_takes_tuples_and_none(device):
    def weigh(a, b):
        return 10 * a + b

    def generic(a, place, pair, bias, out):
        out[0] = a[place] + weigh(*pair) + (100 if bias is None else bias)
        put(out[1:], np.iinfo(a.dtype).max, np.finfo(out.dtype).eps, a.dtype.itemsize, a.itemsize)
        put(out[5:], np.issubdtype(a.dtype, np.integer), np.issubdtype(a.dtype, np.floating))

    a = np.arange(6, dtype=np.int16).reshape(2, 3)
    same_as_python(generic, a, (1, 2), (3, 4.5), None, floats(7), device=device)


class Point(NamedTuple):
    x: pk.float32
    y: pk.int16

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def area(self):
        return self.x * self.y


class Segment(NamedTuple):
    visible: bool
    start: Point
    end: Point


@on_both
def test_typeof_is_a_dtype_for_numbers_tuples_and_structs(device):
    @pk.kernel
    def keep(x, out):
        for value in (x[0], (x[0], 2), Point(x[0], 3)):
            kept = pk.private(2, pk.typeof(value))
            kept[1] = value
            out[0] += kept[1] == value

    out = ints(1)
    keep(floats(1) + 0.5, out, ndrange=1, device=device)
    assert out[0] == 3


@on_both
def test_arrays_may_be_rebound_and_swapped(device):
    def ping_pong(a, b):
        for _ in range(3):
            b[0] = a[0] + len(a)
            a, b = b, a

    same_as_python(ping_pong, ints(2), ints(5), device=device)


@pytest.mark.parametrize("space", ["shared", "private"])
def test_a_variable_cannot_join_two_kinds_of_memory(space):
    error = refusal(f"t = pk.{space}(8, x.dtype)\nif x[0]:\n    t = x\nt[0] = 1")
    assert space in str(error) and "global" in str(error)


@on_both
def test_scope_order_and_loop_variables_are_pythons(device):
    def bump(x):
        x[0] += 1
        return x[0]

    def ordered(x, out):
        n = 3
        for k in range(n):
            n, k = 10, k * 2
        if n:
            inner = k
        out[bump(x)] = x[0] * 100 + bump(x) * 10 + x[0]
        put(out[3:], inner, n, sum(k for k in range(3)), k)

    same_as_python(ordered, ints(1), ints(7), device=device)


def test_a_read_that_no_assignment_reaches_is_refused():
    assert "`late`" in str(refusal("x[0] = late; late = 1"))


def scalar_functions(module):
    skipped = {"fsum", "prod", "dist", "sumprod", "isclose"}
    return [
        name for name, f in vars(module).items() if inspect.isbuiltin(f) and name not in skipped
    ]


def fitting_arguments(function):
    for arguments in [(0.625,), (1.625,), (5,), (2.75, 0.5), (6, 4), (0.5, 3), (2.0, 0.5, 1.0)]:
        try:
            return arguments, function(*arguments)
        except (TypeError, ValueError):
            continue
    raise AssertionError(function)


@pytest.mark.parametrize("name", scalar_functions(math))
def test_every_scalar_function_of_math(name):
    arguments, expected = fitting_arguments(getattr(math, name))
    stored = "x[0], x[1]" if isinstance(expected, tuple) else "x[0] = x[1]"
    out = np.zeros(2)
    kernel_of(f"{stored} = math.{name}(*t)", "x, t")(out, arguments, ndrange=1, device="sim")
    np.testing.assert_allclose(out, expected, rtol=1e-13)


UFUNCS = {
    f.__name__: f
    for f in vars(np).values()
    if isinstance(f, np.ufunc) and not f.signature and f is not np.isnat
}


@pytest.mark.parametrize("name", UFUNCS)
def test_every_scalar_ufunc_of_numpy(name):
    ufunc = UFUNCS[name]
    codes = next(
        t for t in ("d", "dd", "dl", "l", "ll") if any(s.startswith(f"{t}-") for s in ufunc.types)
    )
    values = {"d": (1.625 if name == "arccosh" else 0.625, -2.5), "l": (12, 3)}
    operands = tuple(np.dtype(code).type(values[code][k]) for k, code in enumerate(codes))
    stored = "x[0], x[1]" if ufunc.nout == 2 else "x[0] = x[1]"
    out = np.zeros(2)
    kernel_of(f"{stored} = np.{name}(*t)", "x, t")(out, operands, ndrange=1, device="sim")
    np.testing.assert_allclose(out, ufunc(*operands), rtol=1e-13)


@on_both
def test_functions_work_however_they_are_imported(device):
    root = pk.sqrt

    def call(x, out):
        put(out, length(x[0], x[1]), root(x[0]), turn, math.e, -math.inf, math.nan, np.pi)
        put(out[7:], np.clip(x[0], 0, 2), np.where(x[0] > x[1], x[0], 9), pk.arctan2(x[0], x[1]))

    same_as_python(call, np.array([3.0, 4.0]), np.zeros(10), device=device)


@on_both
def test_each_function_keeps_its_meaning_and_no_domain_error_raises(device):
    @pk.kernel
    def call(x, out):
        put(out, pk.typeof(math.floor(x[0])) == np.int64, pk.typeof(np.floor(x[0])) == np.float32)
        put(out[2:], math.sqrt(x[0]), math.log(x[0] * 0), math.acos(x[0]), math.exp(x[0] * -999))

    out = floats(6)
    call(floats(1) - 1.5, out, ndrange=1, device=device)
    np.testing.assert_array_equal(out, [1, 1, np.nan, -np.inf, np.nan, np.inf])


@on_both
def test_polykerns_own_functions_and_casts(device):
    @pk.kernel
    def call(x, n, out):
        put(out, pk.fma(x[0], 2, 1), pk.rsqrt(x[0]), pk.popcount(n[0]), pk.clz(n[0]), pk.clz(n[1]))
        put(out[5:], pk.bitcast(x[0], pk.uint32), pk.cdiv(n[0], 4), pk.cdiv(-n[0], 4))
        put(out[8:], np.uint32(-n[0]), n.dtype.type(x[0] + 0.75))

    out = np.zeros(10)
    call(floats(1) + 4, np.array([13, 0], np.int32), out, ndrange=1, device=device)
    assert out.tolist() == [9, 0.5, 3, 28, 32, 0x40800000, 4, -3, 2**32 - 13, 4]


def split(value, by=2, *, offset=0):
    return value // by + offset, value % by


@on_both
def test_plain_functions_compile_for_each_type_and_keep_their_names(device):
    def call(f, x, n, out):
        put(out, *split(x[0]), *split(n[0], offset=1, by=4), f(x[0]), (lambda v: -v)(n[0]))

    arguments = same_as_python(
        call, lambda v: v * v, floats(1) + 7.5, ints(1) + 7, floats(6), device=device
    )
    assert "split_" in pk.kernel(call).source("cuda", *arguments)


def test_kernels_work_in_classes():
    class Filler:
        def __init__(self, value):
            self.value = value

        @pk.kernel
        def fill(self, a):
            a[0] = self.value

        @staticmethod
        @pk.kernel
        def double(a):
            a[0] *= 2

    a = ints(1)
    Filler(21).fill(a, ndrange=1, device="sim")
    Filler.double(a, ndrange=1, device="sim")
    assert a[0] == 42


def test_kernels_work_in_cells_that_are_no_files(monkeypatch):
    text, name = "@pk.kernel\ndef k(a):\n    a[0] = 5\n", "<ipython-input-1-0123456789ab>"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    cell, a = {"pk": pk}, ints(1)
    exec(compile(text, name, "exec"), cell)
    cell["k"](a, ndrange=1, device="sim")
    assert a[0] == 5


def test_a_kernel_can_be_made_from_text():
    a = ints(1)
    pk.kernel_from_source("def fill(a):\n    a[0] = 5", "fill")(a, ndrange=1, device="sim")
    assert a[0] == 5


def test_module_level_values_are_named_constants():
    @pk.kernel
    def scale(a):
        a[0] = WEIGHTS[pk.global_id()] * SCALE + len(pk.private(SCALE, SMALL))

    text = scale.source("cuda", floats(1))
    assert "SCALE = 3" in text and "WEIGHTS[3] = {" in text


def test_numbers_of_closures_and_passed_functions_are_hidden_arguments(monkeypatch):
    def text(amount):
        monkeypatch.setitem(globals(), "SCALE", amount)

        @pk.kernel
        def add(f, a):
            a[0] = f(a[0]) + amount

        return add.source("cuda", lambda v: v * SCALE, ints(1))

    assert text(4711) == text(4712)


def test_a_hidden_number_becomes_a_constant_where_one_is_needed():
    @pk.kernel
    def measure(a):
        a[0] = len(pk.private(n, pk.int8))

    a = ints(1)
    for n in (3, 5):
        measure(a, ndrange=1, device="sim")
        assert a[0] == n


@on_both
def test_a_launch_sees_the_current_value_of_every_captured_name(device, monkeypatch):
    @pk.kernel
    def read(out):
        put(out, SCALE, amount, table[1], *pair)

    out = ints(5)
    for amount in (1, 2, 2):
        table, pair = np.arange(2) * amount, (amount, -amount)
        monkeypatch.setitem(globals(), "SCALE", 10 * amount)
        read(out, ndrange=1, device=device)
        assert out.tolist() == [10 * amount, amount, amount, amount, -amount]


def test_a_name_that_keeps_recompiling_warns_once(monkeypatch):
    @pk.kernel
    def read(out):
        out[0] = SCALE

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for value in range(24):
            monkeypatch.setitem(globals(), "SCALE", value)
            read(ints(1), ndrange=1, device="sim")
    assert ["SCALE" in str(warning.message) for warning in caught] == [True]


def test_an_edited_file_never_runs_in_place_of_the_imported_one(tmp_path):
    text = "import polykern as pk\n@pk.kernel\ndef k(a):\n    a[0] = 1\n"
    module, a = load_module(tmp_path, text), ints(1)
    with open(module.__file__, "w") as file:
        file.write(text.replace("= 1", "= 22"))
    try:
        module.k(a, ndrange=1, device="sim")
    except pk.CompileError as error:
        assert "changed" in str(error) or "edited" in str(error)
    else:
        assert a[0] == 1


def test_what_is_a_constant():
    @pk.kernel(group_size=2)
    def sizes(out, f, dtype, TILE: pk.constexpr = 16):
        tile = pk.shared((TILE, SCALE), dtype)
        twice = 2 * tile.shape[1]
        lengths = (5, pk.group_size(), out.ndim, out.dtype.itemsize, twice, f(TILE), len(tile))
        for k in pk.unroll(range(7)):
            out[k] = len(pk.private(lengths[k], dtype))

    out = ints(7)
    sizes(out, lambda n: max(n // 4, 1), np.int8, groups=1, device="sim")
    assert out.tolist() == [5, 2, 1, 4, 6, 4, 16]


def test_a_constant_condition_compiles_only_its_live_branch():
    either = kernel_of("if x.ndim == 1:\n    x[0] = 1\nelse:\n    x[0, 0] = 2")
    for a in (ints(1), ints(1, 1)):
        either(a, ndrange=1, device="sim")
        assert a.sum() == a.ndim


@on_both
def test_a_named_tuple_is_a_value_whose_constructor_converts(device):
    @pk.kernel
    def use(p, x, out):
        line = Segment(x[0], p, Point(y=x[0], x=1) + p)
        moved = line._replace(start=line.end._replace(x=0))
        put(out, line.visible, *line.end, line.end.area(), *moved.start, *line.start)

    out = floats(8)
    use(Point(0.5, 3), floats(1) + 2.75, out, ndrange=1, device=device)
    assert out.tolist() == [1, 1.5, 5, 7.5, 0, 5, 0.5, 3]


@on_both
@pytest.mark.parametrize("align", [False, True])
def test_a_structured_array_is_an_array_of_structs(device, align):
    @pk.kernel
    def edit(p):
        q = p[0]
        p[0].x = p[1]["y"]
        p[1] = Point(q.x, p[0].x + 1)

    p = np.array([(1.5, 2), (3.5, 4)], np.dtype([("x", "f4"), ("y", "i2")], align=align))
    edit(p.view(np.recarray), ndrange=1, device=device)
    assert p.tolist() == [(4, 2), (1.5, 5)]


def test_a_struct_has_a_dtype():
    dtype = pk.dtype(Segment)
    assert dtype.names == Segment._fields
    assert (dtype["end"]["x"], dtype["end"]["y"]) == (np.float32, np.int16)


@pk.native(cuda="__expf({x})", cpu="{x} + 1")
def marked(x: pk.float32) -> pk.float32:
    return x + 2


@pk.native(cpu="{a}[{i}] = abs({i} - 10);", includes=["stdlib.h"])
def mark(a: pk.Array1D[pk.float32], i: pk.int32) -> None:
    a[i] = i


@pytest.mark.parametrize(("device", "expected"), [("cpu", [1, 9]), ("sim", [2, 1])])
def test_vendor_code_serves_its_target_and_python_the_others(device, expected):
    @pk.kernel
    def call(a):
        a[0] = marked(a[0])
        mark(a, 1)

    a = floats(2)
    call(a, ndrange=1, device=device)
    assert a.tolist() == expected
    assert "__expf(x)" in call.source("cuda", a) and "x + 2" in call.source("metal", a)


@pytest.mark.parametrize(
    "line",
    [
        "x[0] = forever(x[0])",
        "t = np.zeros(400)",
        "raise ValueError",
        "t = {1, 2}",
        "t = {1: 2}",
        "t = {1, 2}",
        "import os",
        "del x",
        "with x: pass",
        "x[0] = x.ptp()",
        "x[0] = 'text'",
        "yield 1",
    ],
)
def test_anything_else_is_refused_at_its_place_with_advice(line):
    message = str(refusal(line, prologue="def forever(v): return forever(v - 1) if v else 0"))
    assert "^" in message and "hint: " in message
    assert any(f":{row}:" in message for row in (2, 4))
