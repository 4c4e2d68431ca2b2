"""The IR keeps its rules after each of the cpu target's passes."""

from dataclasses import replace
from unittest import mock

import pytest

from polykern.conformance._kernels import CASES
from polykern.targets.cpu import lower, writer
from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.ir.verify import Lowered, verify
from tests.support import covering
from tests.support.random_kernels.styles import LANES
from tests.support.random_kernels.writer import numbered


def lower_and_verify(kernel, optimise):
    passes = lower.Lowering.passes

    def verified(lowering):
        ids = lowering.ids

        def check(body):
            # A lane is given until the loops over it are made.
            counters = set(traversal.writes(body))
            lanes = [lane for lane in ids.lanes if lane not in counters]
            flags = (total.is_own for total in lowering.totals)
            given = (*ids.positions, *ids.extents, ids.count, ids.by_rows, *lanes, *flags)
            function = replace(kernel.function, body=body)
            verify(replace(kernel, function=function), lowered=Lowered(given))
            return body

        for each in passes(lowering):
            yield from (each, check)

    with mock.patch.object(lower.Lowering, "passes", verified):
        done = lower.lower(kernel, optimise)
    flags = (total.is_own for total in done.totals)
    rules = Lowered((*done.positions, *done.extents, done.length, done.by_rows, *flags))
    verify(replace(kernel, function=done.function), normalised=True, lowered=rules)
    assert not done.function.effects & Effect.WAITS
    return done


@pytest.fixture(autouse=True)
def verifying():
    with mock.patch.object(writer, "lower", side_effect=lower_and_verify) as lowering:
        yield
    assert lowering.called


@pytest.mark.parametrize("name", covering.cases("cpu"))
def test_the_corpus(name):
    CASES[name].source("cpu")


@pytest.mark.parametrize(
    "number", [*range(8), *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 100))]
)
def test_random_kernels(number):
    writer.emit(numbered(LANES, number).translated(), optimise=number % 4 != 3)


@pytest.mark.parametrize("name", ["matmul", "mandelbrot"])
def test_a_kernel_that_is_cut_into_functions(name, monkeypatch):
    monkeypatch.setattr(lower, "LARGE_WEIGHT", 0)
    assert "noinline" in CASES[name].source("cpu")


def without_constants(statement):
    return () if getattr(statement, "declares", None) == "const" else (statement,)


def widened_start(statement):
    if isinstance(statement, ir.For):
        statement = replace(statement, start=ir.Literal(0, Scalar.INT64))
    return (statement,)


@pytest.mark.parametrize(
    ("name", "fault", "problem"),
    [
        ("count_loops", without_constants, "is not in scope"),
        ("unroll_trees", widened_start, "int64 is given for int32"),
    ],
)
def test_a_faulty_pass_is_caught(name, fault, problem, monkeypatch):
    monkeypatch.setattr(lower, name, lambda body, **_: map_statements(body, fault))
    with pytest.raises(InternalError, match=problem):
        CASES["matmul"].source("cpu")
