"""The IR's vectors mean what NumPy's arrays do, on every target. The IR is built by hand, to reach
what the front end seldom writes."""

import math
from dataclasses import replace

import numpy as np
import pytest

import polykern as pk
from polykern.transpiler import pipeline
from polykern.transpiler.ir import builder, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar, vector_of
from tests.support.vendors import CHECKS
from tests.targets.support import GPU_CHECKS, RUNNERS, SPAN, assert_compiles

INT, FLOAT = Scalar.INT, Scalar.FLOAT32
ITEMS, WIDTH = 37, 128
X = np.random.default_rng(0).integers(-9, 9, (ITEMS, WIDTH)).astype(np.float32)


class Body:
    def __init__(self, x, out):
        self.x, self.out, self.statements, self.stored = x, out, [], 0
        self.i = self.let("i", ir.Id("global_id", 0, INT))

    def let(self, name, value):
        return self.assign(ir.Var(name, value.type, name), value)

    def assign(self, var, value):
        self.statements.append(ir.Assign(var, value, span=SPAN))
        return var

    def element(self, array, k):
        return ir.Element(array, (builder.op("add", builder.op("mul", self.i, WIDTH), k),))

    def load(self, name, start, *shape):
        elements = [self.element(self.x, start + k) for k in range(math.prod(shape))]
        return self.let(name, vectors.of_elements(elements, shape))

    def store(self, value):
        for each in vectors.elements(self.assign(builder.temporary("row", value.type), value)):
            place = self.element(self.out, self.stored)
            self.statements.append(ir.Store(place, builder.cast(each, FLOAT), span=SPAN))
            self.stored += 1

    def index(self, length):
        return builder.op("rem", self.i, length)


def built(body):
    a, b, m = body.load("a", 0, 3), body.load("b", 3, 3), body.load("m", 6, 3, 3)
    long, two = body.load("long", 15, 20), ir.Literal(2.0, FLOAT)
    j, k = body.let("j", body.index(2)), body.let("k", body.index(3))
    body.assign(a, vectors.itemwise("add", a, vectors.itemwise("mul", two, b)))
    body.store(vectors.itemwise("neg", vectors.itemwise("sub", a, vectors.cross(a, b))))
    body.store(vectors.matmul(vectors.transposed(m), vectors.itemwise("sub", m, b)))
    body.store(vectors.matmul(a, vectors.matmul(vectors.outer(a, b), b)))
    body.assign(m, ir.Replaced(m, (j, k), vectors.at(a, [k])))
    n = body.let("n", ir.Replaced(m, (k,), vectors.at(m, [j])))
    body.store(vectors.itemwise("fabs", vectors.itemwise("add", m, ir.Replaced(n, (j,), b))))
    body.assign(long, ir.Replaced(long, (body.index(20),), vectors.at(long, [k])))
    body.assign(long, vectors.itemwise("mul", long, vectors.at(long, [body.index(19)])))
    body.store(long)
    for type in (Scalar.INT8, Scalar.INT32, Scalar.FLOAT16, Scalar.BFLOAT16):
        narrow = body.let(f"b_{type}", vectors.cast(b, type))
        body.store(vectors.itemwise("mul", narrow, vectors.at(narrow, [k])))
    truth = body.let("truth", vectors.itemwise("lt", a, b))
    body.store(ir.Select(vectors.at(truth, [k]), a, b, vector_of(FLOAT, (3,))))


def expected(i):
    a, b, m, long = np.split(X[i, :35].copy(), [3, 6, 15])
    m, j, k = m.reshape(3, 3), i % 2, i % 3
    a += 2 * b
    results = [-(a - np.cross(a, b)), m.T @ (m - b), a @ (np.outer(a, b) @ b)]
    m[j, k] = a[k]
    n = m.copy()
    n[k] = m[j]
    n[j] = b
    long[i % 20] = long[k]
    results += [abs(m + n), long * long[i % 19], *[b * b[k]] * 4, a if a[k] < b[k] else b]
    return np.concatenate([np.ravel(result) for result in results])


@pytest.fixture
def kernel(monkeypatch):
    lower = pipeline.lower_kernel

    def with_built_body(*arguments):
        lowered = lower(*arguments)
        function = lowered.kernel.function
        body = Body(*(var for var in function.parameters if var.name in ("x", "out")))
        built(body)
        function = replace(function, body=tuple(body.statements))
        return lowered._replace(kernel=replace(lowered.kernel, function=function))

    monkeypatch.setattr(pipeline, "lower_kernel", with_built_body)

    @pk.kernel
    def whole_values(x, out):
        out[0] = x[0]

    return whole_values


@pytest.mark.parametrize("device", ["sim", *RUNNERS])
def test_they_mean_what_numpys_do(kernel, device):
    out = np.zeros_like(X)
    kernel(X.ravel(), out.ravel(), ndrange=ITEMS, device=device)
    wanted = np.array([expected(i) for i in range(ITEMS)])
    np.testing.assert_array_equal(out[:, : wanted.shape[1]], wanted)


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_every_compiler_takes_them(kernel, check):
    assert_compiles(check, {"vectors": kernel.source(CHECKS[check].target, X.ravel(), X.ravel())})


@pytest.mark.parametrize("target", ["cuda", "metal", "python"])
def test_they_read_as_written(kernel, target):
    text = kernel.source(target, X.ravel(), X.ravel())
    assert "m[j][k] = a[k]" in text
    assert ("a = a + 2.0 * b" if target == "python" else "a += 2.0f * b;") in text


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_a_variable_hides_no_function_of_vectors(check):
    @pk.kernel
    def namesakes(a, b):
        i = pk.global_id()
        cross = np.cross(a[i], b[i])
        dot = cross @ b[i]
        floor = np.floor(a[i])
        make_float3 = np.array([dot, 1, 2], np.float32)
        a[i] = floor + make_float3 + np.array([1, dot, 2], np.float32)

    rows = np.zeros((ITEMS, 3), np.float32)
    assert_compiles(check, {"namesakes": namesakes.source(CHECKS[check].target, rows, rows.copy())})
