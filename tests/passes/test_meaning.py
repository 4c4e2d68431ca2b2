"""No pass changes what a kernel computes, and each leaves IR that verifies."""

import contextlib
import copy

import pytest

from polykern.conformance._kernels import CASES
from polykern.transpiler import traversal
from polykern.transpiler.passes.declare import declare
from polykern.transpiler.passes.rebindings import merge_rebindings
from polykern.transpiler.verify import verify
from tests.passes import interpreter
from tests.passes.programs import Program, launches


def result(kernel, arguments, global_id):
    arguments = copy.deepcopy(arguments)
    interpreter.run(kernel, arguments, global_id)
    return arguments


@pytest.mark.parametrize("seed", range(16))
def test_random_kernels_keep_their_meaning(seed, normalised, stages):
    merged = merge_rebindings(normalised(Program(seed).text))
    verify(merged, normalised=True)
    raw, *later = stages
    compared = 0
    for arguments, global_id in launches(seed):
        with contextlib.suppress(interpreter.Unspecified):
            expected = result(raw, arguments, global_id)
            for kernel in (*later, merged):
                assert result(kernel, arguments, global_id) == expected
            compared += 1
    assert compared


@pytest.mark.parametrize("name", CASES)
def test_the_corpus_verifies_after_each_pass(name, stages):
    compile(CASES[name].source("python"), name, "exec")
    kernel = stages[-1]
    verify(kernel, normalised=True)
    verify(merge_rebindings(kernel), normalised=True)
    for function in traversal.functions(kernel.function):
        assert repr(declare(function).body) == repr(function.body)
