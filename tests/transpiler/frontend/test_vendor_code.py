"""`pk.native`: its text, its arguments, its fallback, and the example that uses it."""

import runpy

import numpy as np
import pytest

import polykern as pk
from tests.support.helpers import ROOT
from tests.transpiler.frontend.harness import load

FORMS = r"""
from typing import NamedTuple

class Point(NamedTuple):
    x: pk.float32
    y: pk.float32

@pk.native(cpu="{x} + 100 // not the body's")
def expression(x: pk.int32) -> pk.int32:
    return x

@pk.native(cpu="int v[2] = {{x}, {y}}; if (v[0]) { return v[1]; } return 0")
def c_braces(x: pk.int32, y: pk.int32 = 7) -> pk.int32: ...

@pk.native(cpu="if ({x} > 0) {{ return {x} - {n}; }} return 0;")
def doubled(x: pk.int32, n: pk.constexpr) -> pk.int32: ...

@pk.native(cpu='strlen("{not_one}") + {p.y}', includes={"cpu": "string.h"})
def member(p: Point) -> float:
    raise NotImplementedError

@pk.native(cpu="{a}[({a.shape[0]} - 1) * {a.stride[0]}] = {a.size}")
def mark_last(a: pk.Array1D[pk.int32]): ...

@pk.native(cuda="no_such_function({x})")
def elsewhere(x: pk.int32) -> pk.int32:
    return x * 2

@pk.kernel
def k(out, f):
    out[0] = expression(1.9) * 2
    out[1] = c_braces(1)
    out[2] = doubled(5, -3)
    out[3] = member(Point(1, 2))
    out[4] = elsewhere(4) + f(0)
    mark_last(out[::3])
"""


def test_the_forms_of_vendor_code(tmp_path):
    module = load(tmp_path, FORMS)
    out = np.zeros(7, np.int32)
    module.k(out, module.expression, ndrange=1)
    assert out.tolist() == [202, 7, 8, 11, 108, 0, 3]
    assert (module.elsewhere(4), module.elsewhere.__name__) == (8, "elsewhere")


def test_a_launch_sees_new_text_for_the_same_function(tmp_path):
    module = load(
        tmp_path,
        """
        def body(x: pk.int32) -> pk.int32:
            return x

        @pk.kernel
        def k(out, passed):
            out[0], out[1] = captured(1), passed(1)
        """,
    )
    two, three = (pk.native(cpu=f"{{x}} * {n}")(module.body) for n in (2, 3))
    out = np.zeros(2, np.int32)
    for captured, passed, expected in [
        (two, two, [2, 2]),
        (three, two, [3, 2]),
        (three, three, [3, 3]),
        (module.body, three, [1, 3]),
    ]:
        module.captured = captured
        module.k(out, passed, ndrange=1)
        assert out.tolist() == expected


def native_kernel(tmp_path, code, signature, body, use):
    return load(
        tmp_path,
        f"@pk.native({code})\ndef f{signature}: {body}\n"
        f"@pk.kernel(group_size=32)\ndef k(a: pk.Array1D[pk.float32]):\n    {use}",
    ).k


@pytest.mark.parametrize(("body", "writes"), [("return a[0]", False), ("...", True)])
def test_the_body_says_what_is_written(tmp_path, body, writes):
    signature = "(a: pk.Array1D[pk.float32]) -> pk.float32"
    kernel = native_kernel(tmp_path, 'cuda="__ldg({a})"', signature, body, "print(f(a))")
    assert ("const float*" not in kernel.source("cuda")) == writes


@pytest.mark.parametrize("body", ["return pk.lane_id()", "..."])
def test_the_body_says_whether_the_result_varies(tmp_path, body):
    use = "if f(): pk.barrier()"
    assert native_kernel(tmp_path, 'cuda="1"', "() -> int", "return 1", use).source("cuda")
    with pytest.raises(pk.CompileError, match="must reach this barrier"):
        native_kernel(tmp_path, 'cuda="threadIdx.x"', "() -> int", body, use).source("cuda")


def test_code_with_no_result_is_kept_though_its_body_does_nothing(tmp_path):
    kernel = native_kernel(tmp_path, 'cuda="__nanosleep(9)"', "()", "pass", "f()")
    assert "__nanosleep(9);" in kernel.source("cuda")
    assert "__nanosleep" not in kernel.source("opencl")


@pytest.mark.needs("nvrtc")
def test_several_results_in_cuda(tmp_path):
    code = 'cuda="float s, c; __sincosf({x}, &s, &c); return {s, c};"'
    signature = "(x: pk.float32) -> tuple[pk.float32, pk.float32]"
    kernel = native_kernel(
        tmp_path, code, signature, "return pk.sin(x), pk.cos(x)", "a[0], a[1] = f(a[2])"
    )
    assert "MUFU.COS" in kernel.compile("cuda", arch="sm_80").assembly


SCALAR, ARRAY = "(x: float) -> float", "(x: pk.Array1D) -> float"
MISTAKES = [
    ('cdua="{x}"', SCALAR, "return x", "f(1)", "unknown target `cdua`"),
    ('"{x}"', SCALAR, "return x", "f(1)", "takes code by the name of its target"),
    ("cuda=1", SCALAR, "return x", "f(1)", "must be a string"),
    ('hip="{y}"', SCALAR, "return x", "f(1)", "`y` is not a parameter"),
    ('cuda="{x.size}"', SCALAR, "return x", "f(1)", "{x.size} means nothing for a float"),
    ('cuda="{x}"', "(x) -> float", "return x", "f(1)", "`x` of the native function `f` has no"),
    ('cuda="{x}"', "(x: float)", "return x", "f(1)", "result of the native function `f` has no"),
    ('hip="{x}"', "(x: float)", "return x", "f(1)", "result of the native function `f` has no"),
    ('cuda="{x}"', "(x: float) -> list", "...", "f(1)", "type of the result of `f` is not known"),
    ('cuda="1"', "(*x: float)", "pass", "f(1)", "cannot take `*x`"),
    ('cuda="g({x});"', SCALAR, "return x", "f(1)", "none returns its result"),
    ('cuda="{x}", includes=[1]', SCALAR, "return x", "f(1)", "takes the names of headers"),
    ('cuda="{x}", includes={"hip": "a.h"}', SCALAR, "return x", "f(1)", "but no code"),
    ('hip="{x}"', SCALAR, "...", "f(1)", "no code for cuda, and its Python body is a stub"),
    ('cuda="{x}[1]"', ARRAY, "return x[1]", "f(a[::2])", "takes `x` to be contiguous"),
]


@pytest.mark.parametrize(("code", "signature", "body", "use", "message"), MISTAKES)
def test_mistake(tmp_path, code, signature, body, use, message):
    with pytest.raises(pk.CompileError) as caught:
        native_kernel(tmp_path, code, signature, body, use).source("cuda")
    assert message in caught.value.message
    assert caught.value.hint


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples/tensor_cores.py"))


def test_the_tensor_core_example_falls_back_to_a_right_product(example):
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype(np.float16) for shape in [(37, 21), (21, 50)])
    np.testing.assert_array_equal(example["product"](a, b), a.astype(int) @ b.astype(int))


@pytest.mark.needs("nvrtc")
@pytest.mark.needs("nvdisasm")
def test_the_tensor_core_example_uses_them(example):
    assert "HMMA" in example["matmul"].compile("cuda", arch="sm_80").assembly
