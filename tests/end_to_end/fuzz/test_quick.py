"""The seeded run, and planted miscompiles that it must catch."""

import dataclasses
import functools
import itertools
import os
import signal
from unittest import mock

import pytest

from polykern.targets.metal import writer as metal
from polykern.transpiler import passes
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.narrowing import plain_forms
from tests.end_to_end.fuzz import campaign, oracles
from tests.end_to_end.fuzz.differential import Tally, compare
from tests.end_to_end.fuzz.illformed import examine, suspects
from tests.support.random_kernels.writer import examples, programs

SEED = 1


@functools.cache
def quick():
    return examples(programs(), SEED, 48)


def assert_clean(tally: Tally) -> None:
    reports = [
        failure.program.dumps(f"{failure.oracle}\n{failure.report}") for failure in tally.failures
    ]
    assert not reports, "\n".join(reports[:3])


def first_failure(oracle: str, plain: bool = True):
    """In the quick run's plain or cooperative kernels, a few at a time."""
    chosen = [program for program in quick() if program.is_plain == plain]
    for start in range(0, len(chosen), 4):
        if failures := compare(chosen[start : start + 4], {oracle: 1}).failures:
            return failures[0]
    pytest.fail("the fault was not caught")


def test_sim_python_and_the_cpu_agree():
    tally = compare(quick(), {"python": 1, "cpu": 1, "cpu-plain": 1, "cpu-checked": 16})
    assert_clean(tally)
    assert tally.counts["cpu"] >= 0.9 * len(quick()) > 30
    assert tally.counts["python"] and tally.counts["python, cast"]


@pytest.mark.needs("clang", "nvrtc")
@pytest.mark.filterwarnings("ignore:NVRTC warns")  # as of a random comparison that cannot fail
def test_the_emulators_agree():
    names = ("cuda-ptx:0", "cuda-ptx:1", "hip-emu", "metal-emu")
    tally = compare(quick()[::2], dict.fromkeys(names, 2))
    assert_clean(tally)
    assert all(tally.counts[name] > 3 for name in names)


@pytest.mark.needs("opencl")
def test_opencl_agrees():
    tally = compare(quick()[1::4], {"opencl:0": 1})
    assert_clean(tally)
    assert tally.counts["opencl:0"] > 5


def test_ill_formed_kernels_get_a_compile_error():
    tally = examine(examples(suspects(), SEED, 50), ["cpu-plain"])
    assert_clean(tally)
    assert 0 < tally.counts["ill-formed, accepted"] < tally.counts["ill-formed"] / 2


def test_the_remainder_of_c_is_caught():
    on_bits = plain_forms._on_bits

    def truncating(op):
        # An index is taken modulo a small literal. A negative one would overrun its array.
        is_index = isinstance(size := op.operands[1], ir.Literal) and 0 < size.value <= 96
        if op.name == "floor_mod" and not is_index:
            return ir.Op("rem", op.operands, op.type)
        return on_bits(op)

    with mock.patch.object(plain_forms, "_on_bits", truncating):
        failure = first_failure("cpu")
    assert failure.oracle == "cpu" and "differ" in failure.report


def test_a_dropped_barrier_is_caught():
    normalise = passes.normalise

    def without_one(function):
        barriers = [statement for statement in function.body if isinstance(statement, ir.Barrier)]
        body = tuple(s for s in function.body if not (barriers and s is barriers[-1]))
        return dataclasses.replace(function, body=body)

    with mock.patch.object(
        passes, "normalise", lambda *a: map_functions(normalise(*a), without_one)
    ):
        failure = first_failure("cpu", plain=False)
    assert failure.oracle == "cpu" and "differ" in failure.report


def test_a_wrong_promotion_is_caught_and_shrunk(tmp_path):
    """Every compiled oracle shares the fault, so only Python can tell."""
    promoted = numbers._promoted

    def as_in_c(a, b, widths):
        scalar, strength = promoted(a, b, widths)
        return Scalar.INT32 if scalar.is_integer and scalar.bits < 32 else scalar, strength

    with mock.patch.object(numbers, "_promoted", as_in_c):
        failure = first_failure("python")
        assert failure.oracle == "python" and "differ" in failure.report
        campaign.save(campaign.shrunk(failure), tmp_path / "saved.txt")
        small = campaign.load(tmp_path / "saved.txt")
        assert campaign.replayed(small.oracle, small.program).failures
    assert small.program.text.count("\n") < 0.7 * failure.program.text.count("\n")
    assert not campaign.replayed(small.oracle, small.program).failures


def test_an_internal_exception_on_one_target_is_caught():
    with mock.patch.object(metal, "emit", side_effect=KeyError("planted")):
        [failure] = examine(quick()[:1], []).failures
    assert failure.oracle == "source:metal" and "planted" in failure.report


def test_a_hang_is_caught():
    with mock.patch.object(oracles, "PATIENCE", 0.2):
        outcome = oracles.attempt(
            "sim", quick()[0], lambda: [None for _ in itertools.count() if False]
        )
    assert isinstance(outcome, oracles.Hang)


def crash(program):
    oracles.attempt("cpu", program, lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_a_crash_is_blamed_on_its_kernel(tmp_path):
    failure = campaign.apart(tmp_path, crash, quick()[0])
    assert (failure.oracle, failure.program.text) == ("cpu", quick()[0].text)
    assert "crashed" in failure.report
