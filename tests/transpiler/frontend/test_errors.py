"""What does not compile says why, where, and what to write instead."""

import numpy as np
import pytest

import polykern as pk
from polykern.transpiler import pipeline
from tests.transpiler.frontend.harness import load

PROLOGUE = """
import functools
SET = {1, 2}
DATES = np.zeros(2, "datetime64[s]")
LONG = (0,) * 70_000
THING = object()

def forever(v): return forever(v - 1)
def sometimes(v):
    if v > 0:
        return v
def either(v):
    if v > 0:
        return v
    return v, v
def sized(n: pk.constexpr): return n
def matrix(m: pk.Array2D[pk.float32]): return m[0, 0]
def deeper(t): return deeper((t,))
def shifted(v, by): return v + by
@functools.cache
def cached(v): return v
"""

# The body (`; ` starts a line), the text that is underlined, and part of the message.
CASES = [
    ("x[i] = nowhere", "nowhere", "`nowhere` is not defined"),
    ("x[i] = v; v = 1", "v", "`v` is read before it is assigned"),
    ("for k in range(n): total += x[k]", "total", "`total` is read before it is assigned"),
    ("while n:;     x[0] = v;     v = nowhere", "nowhere", "`nowhere` is not defined"),
    ("x[i] = len(SET)", "SET", "`SET` is a set"),
    ("x[i] = DATES[0]", "DATES", "has the dtype datetime64"),
    ("x[i] = LONG[i]", "LONG", "at most 65536 numbers"),
    ("t = (0,) * 10**9", "(0,) * 10**9", "at most 65536 numbers"),
    ("x[i] = u[i] + 300", "u[i] + 300", "the constant 300 does not fit uint8"),
    ("u[i] = -1", "u[i] = -1", "the constant -1 does not fit uint8"),
    ("x[i] = np.int32(i) * 3_000_000_000", "np.int32(i) * 3_000_000_000", "does not fit int32"),
    ("x[i] = x[i] * 1e300", "x[i] * 1e300", "does not fit float32"),
    ("x[i] = 10**10**10", "10**10**10", "more than 4096 bits"),
    ("x[i] = 1 << 10**12", "1 << 10**12", "more than 4096 bits"),
    ("x[i] = 1 // 0", "1 // 0", "divides a constant by zero"),
    ("x[i] = i << -1", "i << -1", "cannot be negative"),
    ("x[i] = np.int8(i) + np.uint64(i)", "np.int8(i) + np.uint64(i)", "both int8 and uint64"),
    ("x[i] = x[i] & 1", "x[i] & 1", "`&` needs an integer, not a float32"),
    ("x[i] = math.sqrt(x)", "math.sqrt(x)", "needs a number, not a 1-D global array of float32"),
    ("x[i / 2] = 0", "x[i / 2]", "an array index needs an integer"),
    ("x[i > 0] = 0", "x[i > 0]", "an array index cannot be a bool"),
    ("x[i, 0, 0] = 0", "x[i, 0, 0]", "takes 1 index, not 3"),
    ("v = x[::0]", "x[::0]", "a step cannot be zero"),
    ("for k in range(0, n, 0): pass", "range(0, n, 0)", "a step cannot be zero"),
    ("for k in range(x[0]): pass", "range(x[0])", "range() needs an integer"),
    ("for k in n: pass", "for k in n", "cannot iterate over an int"),
    ("p = pk.private(4, int); p[4] = 0", "p[4]", "index 4 is outside an axis of length 4"),
    ("p = pk.private(n, int)", "pk.private(n, int)", "must be known when the kernel is compiled"),
    ("p = pk.private(0, int)", "pk.private(0, int)", "cannot have the shape (0,)"),
    ("p = pk.private(4, 4)", "pk.private(4, 4)", "needs a dtype, not an int"),
    ("p = pk.private(10**6, int)", "pk.private(10**6, int)", "and the limit is 65,536"),
    ("p = pk.shared(10**6, int)", "pk.shared(10**6, int)", "and the limit is 262,144"),
    ("p = pk.shared(4)", "pk.shared(4)", "missing a required argument: 'dtype'"),
    (
        "p = x; if n: p = pk.shared(4, x.dtype); p[0] = 0",
        "p = pk.shared(4, x.dtype)",
        "both a 1-D global",
    ),
    ("v = 1; if n: v = (1, 2); x[0] = v", "v = (1, 2)", "cannot be both an int and a tuple of 2"),
    ("f = min if n else max", "min if n else max", "both `min` and `max`"),
    ("t = (1, 2); t[0] = 1", "t[0]", "an item of a tuple of 2 cannot be assigned"),
    ("x.size = 1", "x.size", "assigns only to variables and array elements"),
    ("x[0] = (1, 2)[2]", "(1, 2)[2]", "this index is outside a tuple of 2"),
    ("v = (1, x)[n]", "(1, x)[n]", "needs a tuple whose items have one type"),
    ("x[0] = n[0]", "n[0]", "an int cannot be indexed this way"),
    ("a, b = 1, 2, 3", "a, b", "3 values cannot be unpacked into 2 names"),
    ("a, b = n", "a, b", "an int cannot be unpacked"),
    ("global g; g += 1", "global g", "global"),
    ("t = tuple(k for k in range(n))", "tuple(k for k in range(n))", "must be known"),
    ("t = tuple(k for k in range(10**9))", "tuple(k for k in range(10**9))", "at most 4096 items"),
    (
        "v = tuple(tuple(j for j in range(99)) for k in range(99))",
        "tuple(j for j in range(99))",
        "unroll at most",
    ),
    ("t = tuple(1 for x[0] in range(2))", "x[0]", "a generator assigns only to names"),
    ("g = (k for k in range(2))", "k for k in range(2)", "a generator must be the first"),
    ("z = zip(x, u)", "z = zip(x, u)", "cannot be kept in a variable"),
    (
        "for a, b in zip((1,), (1, 2), strict=True): pass",
        "zip((1,), (1, 2), strict=True)",
        "lengths differ",
    ),
    ("x[0] = len(n)", "len(n)", "an int has no len()"),
    ("x[0] = x.ptp()", "x.ptp", "has no attribute `ptp` in a kernel"),
    ("x[0] = math.sqr(2)", "math.sqr", "did you mean `sqrt`?"),
    ("x[0] = x(0)", "x(0)", "cannot be called"),
    ("v = np.zeros(300)", "np.zeros(300)", "use pk.private"),
    ("print(max)", "print(max)", "print() cannot show `max`"),
    ("x[0] = cached(n)", "cached(n)", "cached() is decorated"),
    ("x[0] = math.sin(1, n)", "math.sin(1, n)", "too many positional arguments"),
    ("x[0] = forever(n, n)", "forever(n, n)", "forever(): too many positional arguments"),
    ("x[0] = forever(n)", "forever", "`forever` calls itself"),
    ("def again(): again(); again()", "again", "`again` calls itself"),
    ("x[0] = deeper(n)", "deeper", "calls may nest at most 32 deep"),
    ("x[0] = x[: sometimes(n)][0]", "x[: sometimes(n)]", "not an int that may be None"),
    ("x[0] = either(n)", "return v, v", "the result of `either`"),
    ("x[0] = sized(n)", "sized(n)", "`n` is annotated pk.constexpr"),
    ("x[0] = matrix(x)", "matrix(x)", "`m` is annotated Array2D[float32], but is a 1-D"),
    ("return n", "return n", "a kernel returns nothing"),
    ("if x: pass", "x", "is neither true nor false"),
    ("x[0] = n is 1", "n is 1", "`is` compares only with None"),
    ("x[0] = THING is THING", "THING is THING", "`is` compares only with None"),
    ("x[0] = min(())", "min(())", "min() of an empty tuple"),
    ("x[0] = pow(n, -1, 7)", "pow(n, -1, 7)", "no negative exponent"),
    ("x[0] = math.dist((1,), (n, 2))", "math.dist((1,), (n, 2))", "two points of one length"),
    ("x[0] = np.iinfo(x.dtype).max", "np.iinfo(x.dtype)", "iinfo(): "),
    (
        "x[0] = pk.bitcast(u[0], np.float32)",
        "pk.bitcast(u[0], np.float32)",
        "read uint8 as float32",
    ),
    ("pk.atomic_add(x[0], 0, 1)", "pk.atomic_add(x[0], 0, 1)", "needs a global or shared array"),
    ("pk.atomic_add(u, 0, 1)", "pk.atomic_add(u, 0, 1)", "does not work on uint8"),
    ("pk.atomic_or(x, 0, 1)", "pk.atomic_or(x, 0, 1)", "does not work on float32"),
    ("x[0] = pk.global_id(6)", "pk.global_id(6)", "the launch has no axis 6"),
    ("x[0] = len({1})", "{1}", "sets"),
]


def kernel_with(tmp_path, body):
    lines = "".join(f"    {line}\n" for line in ["i = pk.global_id(0)", *body.split("; ")])
    return load(tmp_path, f"{PROLOGUE}\n@pk.kernel\ndef kernel(x, u, n):\n{lines}").kernel


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize(("body", "underlined", "message"), CASES)
def test_error(tmp_path, body, underlined, message):
    kernel = kernel_with(tmp_path, body)
    with pytest.raises(pk.CompileError) as raised:
        kernel.source("cuda", np.zeros(4, np.float32), np.zeros(4, np.uint8), 3, ndrange=4)
    error = raised.value
    assert isinstance(error, pk.LaunchError) == (
        "this launch" in str(error) or "262,144" in message
    )
    assert message in str(error)
    assert error.hint
    assert error.span.file == kernel.__wrapped__.__code__.co_filename
    assert underlined in error.span.text[error.span.column : error.span.end_column]


def test_an_error_in_a_helper_shows_each_call(tmp_path):
    module = load(
        tmp_path,
        """
        def inner(v):
            return v & 1

        def outer(v):
            return inner(v)

        @pk.kernel
        def kernel(x):
            x[0] = outer(x[0])
        """,
    )
    with pytest.raises(pk.CompileError) as raised:
        module.kernel(np.zeros(1, np.float32), ndrange=1)
    assert str(raised.value).replace(module.__file__, "FILE").splitlines() == [
        "`&` needs an integer, not a float32",
        "  FILE:6:12",
        "    return v & 1",
        "           ^^^^^",
        "in `inner`, called here:",
        "  FILE:9:12",
        "    return inner(v)",
        "           ^^^^^^^^",
        "in `outer`, called here:",
        "  FILE:13:12",
        "    x[0] = outer(x[0])",
        "           ^^^^^^^^^^^",
        "hint: divide with // rather than /, or convert with int(...)",
    ]


@pytest.mark.parametrize(
    ("body", "ndrange", "message"),
    [
        (
            "i, j = pk.global_id()",
            4,
            "has 1 axis, and with these arguments the kernel needs 2 axes",
        ),
        (
            "x[pk.global_id()] = 0",
            (2, 2),
            "has 2 axes, and with these arguments the kernel needs 1",
        ),
        ("pk.barrier()", (1, 1, 1, 1), "at most 3 axes"),
    ],
)
def test_a_launch_with_other_axes_than_the_kernel(tmp_path, body, ndrange, message):
    with pytest.raises(pk.LaunchError, match=message):
        kernel_with(tmp_path, body)(np.zeros(4), np.zeros(4), 3, ndrange=ndrange)


@pytest.mark.parametrize("body", ["u[i] = n", "m = n; u[i] += m", "u[i] = shifted(u[i], n)"])
def test_an_argument_that_does_not_fit_is_refused(tmp_path, body):
    u = np.zeros(1, np.uint8)
    with pytest.raises(pk.LaunchError, match="uint8"):
        kernel_with(tmp_path, body)(np.zeros(1), u, 300, ndrange=1)
    assert u[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2.0, np.zeros(1), 1), "`x` is float\n"),
        ((np.zeros(1), np.zeros(1), None), "`n` is None"),
        ((np.zeros(1), np.zeros(()), 1), "`u` is float64[()]"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(tmp_path, arguments, message):
    with pytest.raises(pk.LaunchError) as raised:
        kernel_with(tmp_path, "x[i] = n * u[i]")(*arguments, ndrange=1)
    assert message in str(raised.value)


def test_too_many_versions_of_helpers(tmp_path):
    kernel = kernel_with(tmp_path, "x[0] = max(sized(k) for k in range(3000))")
    with pytest.raises(pk.CompileError, match="at most 2048 versions of helpers"):
        kernel.source("cuda", np.zeros(1), np.zeros(1), 3, ndrange=1)


def test_types_that_take_too_long_to_settle(tmp_path):
    names = [f"v{k}" for k in range(120)]
    shifts = "".join(f";     {a} = {b}" for a, b in zip(names, [*names[1:], "x[0]"], strict=True))
    kernel = kernel_with(tmp_path, f"{' = '.join(names)} = 0; while n:{shifts}")
    with pytest.raises(pk.CompileError, match="have not settled after 100 passes"):
        kernel.source("cuda", np.zeros(1), np.zeros(1), 3, ndrange=1)


def test_the_underline_allows_for_wide_characters(tmp_path):
    kernel = kernel_with(tmp_path, "x[0] = ('日本', nowhere)")
    with pytest.raises(pk.CompileError) as raised:
        kernel.source("cuda", np.zeros(1), np.zeros(1), 3, ndrange=1)
    assert f"\n    {' ' * len('x[0] = (.WWWW., ')}^^^^^^^\n" in str(raised.value)


def test_running_out_of_stack_is_an_error_with_advice():
    def forever():
        forever()

    with pytest.raises(pk.CompileError, match="nested too deeply"), pipeline.room_to_recurse():
        forever()


def test_kernel_functions_refuse_to_run_outside_a_kernel():
    with pytest.raises(pk.Error, match=r"pk\.barrier\(\) works only inside a kernel"):
        pk.barrier()
